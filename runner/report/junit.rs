//! `junit.xml`: flat, with one `testsuite` for each suite on each column.

use std::time::UNIX_EPOCH;

use junit_report::{Duration, Report, TestCase, TestCaseBuilder, TestSuiteBuilder};
use lazy_regex::{Captures, regex};

use super::{explain::explain, one_line};
use crate::{
    model::{Fault, FaultContext},
    results::{Cell, Results, Status},
};

pub(super) fn render(results: &Results) -> Result<String, Fault> {
    let started = results.started_at.as_deref().and_then(|text| humantime::parse_rfc3339(text).ok());
    let timestamp = started.unwrap_or(UNIX_EPOCH).into();
    let mut report = Report::new();
    for section in results.sections() {
        for (index, column) in results.columns().into_iter().enumerate() {
            // GitLab shows only the class name, and drops cases whose class and name repeat.
            let name = one_line(&format!("{} on {column}", section.name));
            let untested = section.untested(index).map(|cell| &cell.test);
            let cases = section.cells(index).map(|cell| case(results, cell, &name, untested == Some(&cell.test)));
            report.add_testsuite(TestSuiteBuilder::new(&name).set_timestamp(timestamp).add_testcases(cases).build());
        }
    }
    let mut xml = Vec::new();
    report.write_xml(&mut xml).doing("write junit.xml")?;

    // The crate prints times such as 1.1179999999999999, and Jenkins's schema allows three decimals.
    let times = regex!(r#"(<test(?:suite|case) [^<>]* time=")(\d+\.\d{4,})""#);
    let round = |found: &Captures<'_>| format!("{}{:.3}\"", &found[1], found[2].parse::<f64>().unwrap_or_default());
    Ok(times.replace_all(&String::from_utf8_lossy(&xml), round).into_owned() + "\n")
}

/// Any tool may write a junit.xml. Each suite of ours has the package `testsuite/SUITE on VERSION`.
pub(super) fn is_ours(bytes: &[u8]) -> bool {
    let text = String::from_utf8_lossy(bytes);
    let first_suite = text.split('<').find(|tag| tag.starts_with("testsuite "));
    text.contains("<testsuites")
        && first_suite.is_none_or(|tag| tag.contains(" package=\"testsuite/") && tag.contains(" on "))
}

fn case(results: &Results, cell: &Cell, class: &str, is_untested_input: bool) -> TestCase {
    let name = one_line(&cell.test);
    let time = Duration::milliseconds(cell.duration_ms.try_into().unwrap_or_default());
    let message = one_line(cell.message.as_deref().unwrap_or_default());
    let mut case = match cell.status {
        Status::Passed | Status::Flaky => TestCaseBuilder::success(&name, time),
        Status::Skipped if is_untested_input => TestCaseBuilder::error(&name, time, "not-tested", &message),
        Status::Skipped => TestCaseBuilder::skipped_with_cause(&name, "skipped", &message),
        Status::KnownFailure => {
            let reason = format!("known failure: {}", one_line(cell.reason.as_deref().unwrap_or_default()));
            TestCaseBuilder::skipped_with_cause(&name, "known-failure", &reason)
        }
        Status::Failed => TestCaseBuilder::failure(&name, time, "failed", &message),
        Status::UnexpectedPass => TestCaseBuilder::failure(&name, time, "unexpected-pass", &message),
        Status::Error => TestCaseBuilder::error(&name, time, "error", &message),
    };
    if !matches!(cell.status, Status::Passed | Status::Skipped) {
        case.set_trace(&in_cdata(&explain(results, cell)));
    }
    let reused = cell.reused_from.as_ref().map(|time| format!("reused from the run of {time}"));
    let writes = Vec::from_iter(cell.writes.iter().map(ToString::to_string));
    let remarks: Vec<_> = cell.remarks().chain(&writes).chain(&reused).map(|remark| one_line(remark)).collect();
    if !remarks.is_empty() {
        case.set_system_out(&in_cdata(&remarks.join("\n")));
    }
    TestCase { time, ..case.set_classname(class).build() }
}

/// The crate writes such text inside CDATA as it is.
fn in_cdata(text: &str) -> String {
    text.replace("]]>", "]]]]><![CDATA[>")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::report::{sample, text::printable};

    #[test]
    fn every_status_has_its_element() {
        insta::assert_snapshot!(render(&sample::results()).unwrap().replace("><test", ">\n<test"));
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn any_text_and_time_give_valid_xml(text in r"a(\]\]>|<a>|&|\x22|\x1b|\x00|\u{ffff}|\PC){0,8}z", millis in 0..99_999u64) {
            let xml = render(&sample::with_text(&text, millis)).unwrap();
            let document = roxmltree::Document::parse(&xml).unwrap();
            let failure = document.descendants().find(|node| node.has_tag_name("failure")).unwrap();
            prop_assert_eq!(failure.attribute("message").unwrap(), one_line(&text));
            prop_assert!(failure.text().unwrap().contains(&printable(&text)));
            for time in document.descendants().filter_map(|node| node.attribute("time")) {
                prop_assert!(time.split('.').nth(1).unwrap_or_default().len() <= 3, "{}", time);
            }
        }
    }
}
