//! Where the keyboard's focus goes, and what a link that is out of date shows.

use serde_json::json;

use crate::{DIALOG, DOWN, ENTER, ESCAPE, IS_OPEN, SHOWN, assert_has, driver::Browser, page, text_of};

const FOCUSED_ROW: &str = "document.activeElement.closest('tr')?.querySelector('span').textContent";
const IS_FOCUS_SEEN: &str = "(box => document.activeElement !== document.body && document.activeElement.contains(
    document.elementFromPoint(box.x + box.width / 2, box.y + box.height / 2)))(document.activeElement.getBoundingClientRect())";

#[tokio::test]
async fn a_long_table_leads_with_its_failure_and_the_focus_stays_in_sight() {
    let names = Vec::from_iter((0..60).map(|index| format!("t{index}")));
    let mut rows = Vec::from_iter(names.iter().map(|name| (&**name, ["passed"; 3])));
    rows[40].1[1] = "failed";
    let dir = tempfile::tempdir().unwrap();
    let (url, browser) = (page::write(dir.path(), &page::results(&rows), None), Browser::start().await);
    browser.open(&url).await;
    assert_eq!(browser.value(SHOWN).await, json!(["t40"]));

    browser.value("document.querySelector('.overview .failed a').focus()").await;
    browser.press(ENTER).await;
    assert_eq!(browser.value(FOCUSED_ROW).await, "t40");
    assert_eq!(browser.value("document.activeElement.matches('.failed')").await, true);
    browser.click("#clear").await;
    browser.until(IS_FOCUS_SEEN).await;

    browser.click(".unfold").await;
    browser.press(&DOWN.repeat(80)).await;
    assert_eq!(browser.value(FOCUSED_ROW).await, "t59");
    browser.until(IS_FOCUS_SEEN).await;

    browser.open(&format!("{url}#s/t50/1.22.4")).await;
    browser.press(ESCAPE).await;
    browser.until(&format!("!{IS_OPEN} && {IS_FOCUS_SEEN}")).await;
    assert_eq!(browser.value(FOCUSED_ROW).await, "t50");
}

#[tokio::test]
async fn a_link_says_what_is_gone_or_was_put_in_its_place() {
    let dir = tempfile::tempdir().unwrap();
    let results = page::results(&[("a", ["passed", "failed", "passed"])]);
    let (url, browser) = (page::write(dir.path(), &results, None), Browser::start().await);
    let cases = [
        ("?version=1.19.0", "1.19.0 is not in these results, so"),
        ("?from=1.21.2&to=1.30.1", "1.30.1 is not in these results, so"),
        ("#s/b/1.22.4", "The row “b” of s is not in these results."),
        ("#s/a/1.22.0", "1.22.4 is shown in its place"),
    ];
    for (link, notice) in cases {
        browser.open(&format!("{url}{link}")).await;
        assert_has(&browser.value(&text_of("#stale")).await, &[notice]);
    }
    assert_has(&browser.value(DIALOG).await, &[cases[3].1]);
    browser.open(&format!("{url}?version=1.22.4#s/a/1.22.4")).await;
    assert_eq!(browser.value(&text_of("#stale")).await, "");
}
