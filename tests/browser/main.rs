//! index.html in real headless Chromium.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod driver;
mod focus;
mod page;
mod words;

use driver::Browser;
use page::{DEPRECATED, MARKUP, results};
use serde_json::{Value, json};

const SHOWN: &str =
    "[...document.querySelectorAll('section tbody tr:not([hidden]) th span')].map(name => name.textContent)";
const DIALOG: &str = "document.querySelector('dialog[open]')?.innerText";
const IS_OPEN: &str = "document.querySelector('dialog').open";
const ESCAPE: &str = "\u{e00c}";
const ENTER: &str = "\u{e007}";
const LEFT: &str = "\u{e012}";
const DOWN: &str = "\u{e015}";
const ROWS: [(&str, [&str; 3]); 3] =
    [("steady", ["passed"; 3]), (MARKUP, ["passed", "failed", "failed"]), ("never", ["known-failure"; 3])];

#[track_caller]
fn assert_has(text: &Value, parts: &[&str]) {
    assert!(parts.iter().all(|part| text.as_str().unwrap_or_default().contains(part)), "{text}");
}

fn text_of(selector: &str) -> String {
    format!("[...document.querySelectorAll('{selector}')].map(one => one.textContent).join('|')")
}

fn style_of(selector: &str, property: &str) -> String {
    format!("getComputedStyle(document.querySelector('{selector}')).{property}")
}

#[tokio::test]
async fn the_page_filters_opens_cells_follows_links_and_reads_without_its_script() {
    let dir = tempfile::tempdir().unwrap();
    let (url, browser) = (page::write(dir.path(), &results(&ROWS), None), Browser::start().await);
    browser.open(&url).await;
    assert_eq!(browser.value(SHOWN).await, json!(["steady", MARKUP, "never"]));
    assert_eq!(browser.value(&text_of(".description")).await, "It is the first.");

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
    let rerun = "kubematrix run --versions 1.22.4";
    let details = ["s on 1.22.4 (native)", "a.yaml:7", "- expected 1", "GET /a", MARKUP, rerun];
    assert_has(&browser.value(DIALOG).await, &details);
    assert_eq!(browser.value(&text_of("dd li")).await, "spec.a: Required value|spec.b: Forbidden: a, b");
    browser.drag("#cell-title", (2, 2)).await;
    assert_eq!(browser.value(IS_OPEN).await, true, "selecting text closed it");
    assert_eq!(browser.copied_by("#copy-rerun").await, rerun);
    let link = browser.copied_by("#copy-link").await;
    browser.open(link.as_str().unwrap()).await;
    assert_has(&browser.value(DIALOG).await, &details);

    browser.press(&[ESCAPE, DOWN, LEFT, ENTER].concat()).await;
    assert_has(&browser.value(DIALOG).await, &["s on 1.21.2", "never", "it was removed", " | ....^"]);
    assert_has(&browser.value(&style_of("dd pre", "fontFamily")).await, &["monospace"]);
    assert_eq!(
        browser.value("[document.title, document.images.length]").await,
        json!(["s: Kubernetes compatibility", 0])
    );

    browser.devtools("Emulation.setScriptExecutionDisabled", json!({"value": true})).await;
    browser.open(&url).await;
    assert_eq!(browser.value("document.getElementById('filters').hidden").await, true);
    assert_has(&browser.value(&text_of("section")).await, &["✓✓✓", "✓✗!✗!", "it was removed", "1.23"]);
}

#[tokio::test]
async fn warnings_are_counted_and_found_and_a_filtered_view_survives_reload_and_back() {
    let dir = tempfile::tempdir().unwrap();
    let mut results = results(&[
        ("a", ["passed", "warns", "failed"]),
        ("b", ["warns", "warns", "passed"]),
        ("c", ["notes"; 3]),
        ("d", ["passed", "passed", "warns"]),
    ]);
    results["suites"][0]["install"] = json!(true);
    let (url, browser) = (page::write(dir.path(), &results, None), Browser::start().await);
    browser.open(&url).await;
    assert_eq!(browser.value(&text_of(".verdict")).await, "s installs on 1.21–1.22, with up to 2 warnings");
    assert_eq!(browser.value(&text_of("thead .name")).await, "input|object");
    assert_eq!(browser.value(&text_of("#warnings a")).await, "warnings|⚠ 1|⚠ 2|⚠ 1");

    browser.click("#warnings td:nth-of-type(2) a").await;
    assert_eq!(browser.value(SHOWN).await, json!(["a", "b"]));
    assert_eq!(browser.value(&text_of(".why")).await, [DEPRECATED; 2].join("|"));
    browser.click("[name=warns]").await;
    browser.click("[name=text]").await;
    browser.press("deprecated").await;
    assert_eq!(browser.value(SHOWN).await, json!(["a", "b"]));
    browser.click("[name=version] [value='']").await;
    assert_eq!(browser.value(SHOWN).await, json!(["a", "b", "d"]));

    browser.send("/refresh", json!({})).await;
    assert_eq!(browser.value(SHOWN).await, json!(["a", "b", "d"]));
    browser.send("/url", json!({"url": "about:blank"})).await;
    browser.send("/back", json!({})).await;
    assert_eq!(browser.value(SHOWN).await, json!(["a", "b", "d"]));
    browser.click("section td.failed").await;
    assert_has(&browser.value(DIALOG).await, &["does not install"]);
    browser.send("/back", json!({})).await;
    browser.until(&format!("!{IS_OPEN}")).await;
    browser.click("section td.failed").await;
    browser.press(ESCAPE).await;
    browser.until("location.hash === ''").await;
    browser.send("/back", json!({})).await;
    browser.until("document.querySelector('[name=version]').value === '1.22.4'").await;
    assert_eq!(browser.value(SHOWN).await, json!(["a", "b"]));
}

#[tokio::test]
async fn a_regression_is_seen_and_two_versions_are_compared() {
    let dir = tempfile::tempdir().unwrap();
    let known = "known-failure";
    let steady = [
        ("old", ["passed", known, known]),
        ("new", [known, "passed", "passed"]),
        ("aging", ["passed", "warns", "warns"]),
    ];
    let [before, now] =
        ["passed", "failed"].map(|last| results(&[&steady[..], &[(MARKUP, ["passed", "passed", last])]].concat()));
    let (url, browser) = (page::write(dir.path(), &now, Some(&before)), Browser::start().await);
    browser.open(&url).await;
    assert_has(
        &browser.value(&text_of("header")).await,
        &["As expected on 2 of 3 versions", "Not as expected on 1.24"],
    );
    assert_has(&browser.value("document.getElementById('baseline').innerText").await, &["1 regression", MARKUP]);
    browser.click("#baseline a").await;
    assert_has(&browser.value(DIALOG).await, &["s on 1.24.3", "a regression since the baseline"]);
    browser.open(&url).await;
    browser.click("[name=changed]").await;
    assert_eq!(browser.value(SHOWN).await, json!([MARKUP]));

    assert_eq!(browser.value(&text_of(".overview .known-failure")).await, "1 fails|1 fails");
    browser.click(".overview .failed a").await;
    assert_eq!(browser.value(SHOWN).await, json!(["old", MARKUP]));

    browser.click("#turns summary a").await;
    assert_eq!(browser.value(SHOWN).await, json!(["old", "new", "aging"]));
    assert_eq!(browser.value(&text_of(".why > :first-child")).await, "stops working|starts working|gains a warning");
    browser.click("[name=from] [value='1.24.3']").await;
    assert_eq!(browser.value(SHOWN).await, json!([MARKUP]));
    assert_eq!(browser.value(&text_of("output")).await, "1 of 4 tests · starts working: 1");
    browser.click("[name=warns]").await;
    assert_eq!(browser.value(&text_of("output")).await, "0 of 4 tests · starts working: 1");
}

#[tokio::test]
async fn the_layout_follows_the_number_of_versions_and_a_failure_stands_out_in_print() {
    let dir = tempfile::tempdir().unwrap();
    let browser = Browser::start().await;
    let wide = |width: u32| json!({"width": width, "height": 700, "deviceScaleFactor": 1, "mobile": false});
    let mut results = results(&ROWS);
    browser.devtools("Emulation.setDeviceMetricsOverride", wide(1024)).await;
    browser.open(&page::write(dir.path(), &results, None)).await;
    assert_eq!(browser.value(&style_of("thead .range", "display")).await, "flex");

    browser.devtools("Emulation.setEmulatedMedia", json!({"media": "print"})).await;
    assert_ne!(browser.value(&style_of("section .failed", "color")).await, "rgb(255, 255, 255)");
    assert_ne!(browser.value(&style_of("section .failed", "boxShadow")).await, "none");
    browser.devtools("Emulation.setEmulatedMedia", json!({"media": "screen"})).await;

    let more = (25..=42).map(|minor| json!({"version": format!("1.{minor}.10"), "provider": "native"}));
    results["clusters"].as_array_mut().unwrap().extend(more);
    browser.devtools("Emulation.setDeviceMetricsOverride", wide(320)).await;
    browser.open(&page::write(dir.path(), &results, None)).await;
    assert_eq!(browser.value("document.documentElement.scrollWidth <= innerWidth").await, true);
}

#[tokio::test]
async fn released_results_render_whole() {
    let dir = tempfile::tempdir().unwrap();
    let browser = Browser::start().await;
    for text in
        [include_str!("../fixtures/format-1/results.json"), include_str!("../fixtures/format-1-later/results.json")]
    {
        assert_whole(&browser, dir.path(), &serde_json::from_str(text).unwrap()).await;
    }
}

async fn assert_whole(browser: &Browser, dir: &std::path::Path, stored: &Value) {
    browser.open(&page::write(dir, stored, None)).await;
    let open_all = "rows.flatMap(cellsOf).map(cell => (show(cell), dialog.textContent)).join()";
    let shown = browser.value(open_all).await;
    let cells = stored["results"].as_array().unwrap();
    assert_eq!(
        browser
            .value("rows.flatMap(cellsOf).filter(cell => cell.textContent !== '·').length")
            .await,
        cells.len()
    );
    for cell in cells {
        let texts = ["test", "message", "reason", "rerun"].into_iter().filter_map(|key| cell[key].as_str());
        assert_has(&shown, &Vec::from_iter(texts));
    }
}
