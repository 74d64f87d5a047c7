//! Each kind of row is told in its own words.

use serde_json::{Value, json};

use crate::{DIALOG, assert_has, driver::Browser, page, text_of};

/// One row, whose second cell has `word`. `suite` and `cell` are added to the suite and to each cell.
fn one_row(word: &str, suite: &Value, cell: &Value) -> Value {
    let mut results = page::results(&[("a", ["passed", word, "passed"])]);
    json_patch::merge(&mut results["suites"][0], suite);
    results["results"]
        .as_array_mut()
        .unwrap()
        .iter_mut()
        .for_each(|own| json_patch::merge(own, cell));
    results
}

#[tokio::test]
async fn upgrades_scenarios_faults_and_cells_with_no_plain_verdict_say_what_happened() {
    let (dir, browser, none) = (tempfile::tempdir().unwrap(), Browser::start().await, json!({}));
    let fault = json!({"suite": "s (faults)", "fault": {"kind": "crash", "verb": "create", "resource": "pods", "occurrence": 1}});
    let upgrade = json!({"name": "s (upgrade)", "install": true, "upgrade": true, "from": "git:v1"});
    let cases = [
        (
            one_row("failed", &upgrade, &json!({"suite": "s (upgrade)"})),
            "The upgrade from git:v1 to s fails on 1.22.",
            "does not upgrade",
        ),
        (one_row("failed", &none, &json!({"scenario": "reapply"})), "s fails some scenarios on 1.22.", "does not pass"),
        (
            one_row("failed", &json!({"name": "s (faults)", "faults": true}), &fault),
            "does not recover from some faults on 1.22.",
            "does not recover",
        ),
        (one_row("flaky", &none, &none), "Some results are flaky on 1.22.", "works, but not every time"),
        (one_row("error", &none, &none), "Some results are unknown on 1.22.", "the infrastructure failed"),
        (
            one_row("failed", &none, &json!({"reusedFrom": "2026-01-02T03:04:05Z"})),
            "Reused from the run of 2026-01-02T03:04:05Z: s.",
            "Reused from",
        ),
    ];
    for (results, header, status) in cases {
        browser.open(&page::write(dir.path(), &results, None)).await;
        assert_has(&browser.value(&text_of("header")).await, &[header]);
        browser.click("section tbody td:nth-of-type(2)").await;
        assert_has(&browser.value(DIALOG).await, &[status]);
        assert_eq!(browser.copied_by("#copy-rerun").await, "kubematrix run --versions 1.22.4");
    }

    let mut results = page::results(&[("a", ["error", "failed", "passed"])]);
    results["results"][1]["message"] = json!("the real cause");
    browser.open(&page::write(dir.path(), &results, None)).await;
    assert_eq!(browser.value(&text_of(".why")).await, "the real cause");

    let mut results = one_row("failed", &none, &none);
    let profile = json!({"version": "1.21.2", "profile": "gke", "profileLabel": "like GKE"});
    json_patch::merge(&mut results["clusters"][1], &profile);
    json_patch::merge(&mut results["results"][1], &profile);
    browser.open(&page::write(dir.path(), &results, None)).await;
    assert_has(&browser.value(&text_of("header")).await, &["Some tests fail on 1.21 (like GKE).", "Profiles imitate"]);
    assert_has(&browser.value(&text_of(".overview tr:has(.failed)")).await, &["s, like GKE", "✗ 1 fails"]);
}

#[tokio::test]
async fn the_cause_comes_first_fits_a_phone_and_a_search_shows_its_match() {
    let (dir, browser) = (tempfile::tempdir().unwrap(), Browser::start().await);
    let dump = format!("api.Rule{{Message:\"{}\"}}", "long ".repeat(100));
    let message = format!(
        "got 422: A is invalid: spec.rule: Invalid value: {dump}: compilation failed: ERROR: <input>:1:5: undefined field 'continue'\n | !has(self.continue)\n | ....^"
    );
    let mut results = one_row("failed", &json!({}), &json!({}));
    results["results"][1]["message"] = json!(message);
    let phone = json!({"width": 360, "height": 700, "deviceScaleFactor": 1, "mobile": false});
    browser.devtools("Emulation.setDeviceMetricsOverride", phone).await;
    let url = page::write(dir.path(), &results, None);
    browser.open(&url).await;
    assert_eq!(browser.value(&text_of(".why")).await, "undefined field 'continue', in spec.rule");
    browser.open(&format!("{url}?text=compilation")).await;
    assert_eq!(browser.value("document.querySelector('.why mark').previousSibling.length < 60").await, true);
    browser.click("section td.failed").await;
    assert_has(&browser.value(&text_of("dd:first-of-type")).await, &["undefined field 'continue', in spec.rule"]);
    assert_eq!(
        browser
            .value("[dialog, ...dialog.querySelectorAll('dd')].every(one => one.scrollWidth <= one.clientWidth)")
            .await,
        true
    );
}
