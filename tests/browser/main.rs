//! index.html in real headless Chromium.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod driver;

use std::process::Command;

use driver::Browser;
use serde_json::{Value, json};

const MARKUP: &str = "</script><img src=x onerror=\"document.title='ran'\"> a/b #%";
const VERSIONS: [&str; 3] = ["1.21.2", "1.22.4", "1.24.3"];
const SHOWN: &str =
    "[...document.querySelectorAll('section tbody tr:not([hidden]) th span')].map(name => name.textContent)";
const DIALOG: &str = "document.querySelector('dialog[open]')?.innerText";
const ESCAPE: &str = "\u{e00c}";
const ENTER: &str = "\u{e007}";
const LEFT: &str = "\u{e012}";
const DOWN: &str = "\u{e015}";

fn page(folder: &std::path::Path) -> String {
    let rows = [("steady", ["passed"; 3]), (MARKUP, ["passed", "failed", "failed"]), ("never", ["known-failure"; 3])];
    let cell = |test: &str, version: &str, status: &str| {
        let step = json!({"file": "a.yaml", "line": 7, "request": "GET /a", "answer": MARKUP,
            "differences": [{"path": "spec.a", "expected": "1", "actual": "2"}]});
        json!({"suite": "s", "test": test, "version": version, "provider": "native", "status": status,
            "step": (status == "failed").then_some(step), "reason": (status == "known-failure").then_some("it was removed"),
            "rerun": format!("kubematrix run --versions {version}")})
    };
    let cells = rows.iter().flat_map(|(test, statuses)| {
        VERSIONS.iter().zip(statuses).map(|(version, status)| cell(test, version, status))
    });
    let clusters = VERSIONS.map(|version| json!({"version": version, "provider": "native"}));
    std::fs::write(
        folder.join("a.json"),
        json!({"format": 1, "clusters": clusters, "results": cells.collect::<Vec<_>>()}).to_string(),
    )
    .unwrap();
    let report = Command::new(env!("CARGO_BIN_EXE_kubematrix"))
        .args(["report", "a.json"])
        .current_dir(folder)
        .output();
    assert_eq!(report.unwrap().status.code(), Some(1));
    url::Url::from_file_path(folder.join("results/index.html")).unwrap().to_string()
}

#[track_caller]
fn assert_has(text: &Value, parts: &[&str]) {
    assert!(parts.iter().all(|part| text.as_str().unwrap_or_default().contains(part)), "{text}");
}

#[tokio::test]
async fn the_page_filters_opens_cells_follows_links_and_reads_without_its_script() {
    let folder = tempfile::tempdir().unwrap();
    let (url, browser) = (page(folder.path()), Browser::start().await);
    browser.open(&url).await;
    assert_eq!(browser.value(SHOWN).await, json!(["steady", MARKUP, "never"]));

    browser.click("[name=fails]").await;
    assert_eq!(browser.value(SHOWN).await, json!([MARKUP, "never"]));
    browser.click("[name=differs]").await;
    assert_eq!(browser.value(SHOWN).await, json!([MARKUP]));
    browser.click("[name=differs]").await;
    browser.click("[name=text]").await;
    browser.press("REMOVED").await;
    assert_eq!(browser.value(SHOWN).await, json!(["never"]));

    browser.open(&url).await;
    browser.click("section td.turn").await;
    let details =
        ["s on 1.22.4 (native)", "a.yaml:7", "- expected 1", "GET /a", MARKUP, "kubematrix run --versions 1.22.4"];
    assert_has(&browser.value(DIALOG).await, &details);
    let link = browser.value("document.getElementById('cell-link').href").await;
    browser.open(link.as_str().unwrap()).await;
    assert_has(&browser.value(DIALOG).await, &details);

    browser.press(&[ESCAPE, DOWN, LEFT, ENTER].concat()).await;
    assert_has(&browser.value(DIALOG).await, &["s on 1.21.2", "never", "it was removed"]);
    assert_eq!(browser.value("[document.title, document.images.length]").await, json!(["Kubernetes compatibility", 0]));

    browser
        .devtools(
            "Emulation.setDeviceMetricsOverride",
            json!({"width": 360, "height": 700, "deviceScaleFactor": 1, "mobile": false}),
        )
        .await;
    browser.devtools("Emulation.setScriptExecutionDisabled", json!({"value": true})).await;
    browser.open(&url).await;
    assert_eq!(
        browser
            .value("[document.getElementById('filters').hidden, document.body.scrollWidth <= 360]")
            .await,
        json!([true, true])
    );
    assert_has(
        &browser.value("document.querySelector('section').textContent").await,
        &["steady✓✓✓", "✓✗!✗!", "it was removed", "1.23"],
    );
}
