//! Reads the JUnit files of other test runners: nextest, pytest, gotestsum, Ginkgo, jest-junit and Surefire.

use std::time::Duration;

use console::strip_ansi_codes;
use itertools::Itertools;
use lazy_regex::{regex_is_match, regex_replace_all};
use roxmltree::{Document, Node, ParsingOptions};

/// How runners say in a `status` attribute that a case went wrong.
const FAILED: [&str; 8] = ["failed", "failure", "fail", "error", "panicked", "aborted", "interrupted", "timedout"];

#[derive(Default)]
pub(super) struct JunitFile {
    pub cases: Vec<Case>,
    /// Whether a suite counts more tests than it has, as after a crash.
    pub is_partial: bool,
}

#[derive(Debug, Clone, PartialEq)]
pub(super) struct Case {
    pub name: String,
    pub took: Duration,
    pub result: CaseResult,
}

#[derive(Debug, Clone, PartialEq)]
pub(super) enum CaseResult {
    Passed,
    /// Passed after failing.
    Flaky,
    Skipped(String),
    Failed {
        message: String,
        details: String,
    },
}

pub(super) fn read_junit(bytes: &[u8]) -> Result<JunitFile, String> {
    // The first event is the declaration, which names the encoding. A byte order mark outranks it.
    let mut prolog = quick_xml::Reader::from_reader(bytes);
    let _ = prolog.read_event();
    let (xml, ..) = prolog.decoder().encoding().output_encoding().decode(bytes);
    // Runners copy terminal escapes and control characters into their reports, and XML allows neither.
    let xml = regex_replace_all!("&#(?:27|x1[Bb]);", &xml, "\x1b");
    let xml = strip_ansi_codes(&xml).replace(|c: char| c.is_control() && !"\n\r\t".contains(c), "");
    let document = Document::parse_with_options(&xml, ParsingOptions { allow_dtd: true, ..ParsingOptions::default() })
        .map_err(|error| error.to_string())?;
    let root = document.root_element();
    if !is_suite(&root) {
        return Err(format!("it begins with <{}>, not <testsuites> or <testsuite>", root.tag_name().name()));
    }
    let suites = root.descendants().filter(is_suite);
    let lacks_tests = |suite| count(suite, "tests") > test_cases(suite).count().saturating_add(unlisted_skips(suite));
    let is_partial = suites.clone().any(lacks_tests);
    let mut cases: Vec<Case> = test_cases(root).filter_map(case).collect();
    cases.extend(suites.filter_map(failure_of_suite));
    Ok(JunitFile { cases, is_partial })
}

fn is_suite(node: &Node<'_, '_>) -> bool {
    node.has_tag_name("testsuite") || node.has_tag_name("testsuites")
}

fn test_cases<'a, 'xml>(suite: Node<'a, 'xml>) -> impl Iterator<Item = Node<'a, 'xml>> {
    suite.descendants().filter(|node| node.has_tag_name("testcase"))
}

fn count(suite: Node<'_, '_>, attribute: &str) -> usize {
    suite.attribute(attribute).and_then(|number| number.trim().parse().ok()).unwrap_or(0)
}

/// Some runners count the tests that they skipped, and leave them out.
fn unlisted_skips(suite: Node<'_, '_>) -> usize {
    let inner = suite.children().map(|child| count(child, "skipped")).fold(0, usize::saturating_add);
    let listed = suite.descendants().filter(|node| node.has_tag_name("skipped")).count();
    count(suite, "skipped").max(inner).saturating_sub(listed)
}

/// A case for the suite's own error, or for failures that it counts and that none of its tests shows.
fn failure_of_suite(suite: Node<'_, '_>) -> Option<Case> {
    let is_failure = |node: &Node<'_, '_>| ["failure", "error"].contains(&node.tag_name().name());
    let shows_failure = |node: &Node<'_, '_>| {
        let has_status = node.attribute("status").is_some_and(|status| FAILED.contains(&&*status.to_lowercase()));
        is_failure(node)
            || node.tag_name().name().starts_with("flaky")
            || (has_status && !node.children().any(|child| is_failure(&child)))
    };
    // gotestsum counts each line of standard error on the root.
    let is_innermost =
        suite.has_tag_name("testsuite") && !suite.children().any(|child| child.has_tag_name("testsuite"));
    let counted = count(suite, "errors").saturating_add(count(suite, "failures"));
    let unlisted = counted.saturating_sub(suite.descendants().filter(shows_failure).count());
    let (message, details) = match suite.children().find(is_failure) {
        Some(own) => {
            (own.attribute("message").unwrap_or("the suite has an error").to_owned(), own.text().unwrap_or_default())
        }
        None if is_innermost && unlisted > 0 => {
            (format!("the report counts {unlisted} more failures or errors than its tests show"), "")
        }
        None => return None,
    };
    let name = format!("{} (the suite)", suite.attribute("name").unwrap_or_default());
    let result = CaseResult::Failed { message, details: details.to_owned() };
    Some(Case { name: name.trim_start().to_owned(), took: Duration::ZERO, result })
}

fn text(node: Node<'_, '_>) -> String {
    node.descendants().filter(Node::is_text).filter_map(|part| part.text()).collect()
}

fn case(node: Node<'_, '_>) -> Option<Case> {
    let child = |names: &[&str]| node.children().find(|child| names.contains(&child.tag_name().name()));
    let message_of = |node: Node<'_, '_>| {
        let message = match node.attribute("message").unwrap_or_default() {
            // gotestsum's is always "Failed" for a failure, and the test's whole output for a skip.
            "" | "Failed" => summary_line(&text(node)),
            output if output.starts_with("=== RUN") => summary_line(output),
            message => Some(message.to_owned()),
        };
        message.unwrap_or_else(|| node.tag_name().name().to_owned())
    };
    let status = &*node.attribute("status").unwrap_or_default().to_lowercase();
    // An `error` is the test's own, such as an exception, and so a failure of the thing tested.
    let result = if let Some(failure) = child(&["failure", "error"]) {
        let output = node
            .children()
            .filter(|child| ["system-out", "system-err"].contains(&child.tag_name().name()));
        let details = [failure].into_iter().chain(output).map(text).join("\n");
        CaseResult::Failed { message: message_of(failure), details }
    } else if FAILED.contains(&status) {
        CaseResult::Failed { message: format!("its status is `{status}`"), details: text(node) }
    } else if let Some(skipped) = child(&["skipped"]) {
        CaseResult::Skipped(message_of(skipped))
    } else if ["skipped", "pending", "disabled", "notrun"].contains(&status) {
        CaseResult::Skipped(status.to_owned())
    } else if child(&["flakyFailure", "flakyError"]).is_some() {
        CaseResult::Flaky
    } else {
        CaseResult::Passed
    };

    let name = node.attribute("name").unwrap_or_default();
    // Ginkgo lists its suite's own steps as cases. They would make a run of nothing but skips look tested.
    let is_scaffolding = regex_is_match!(r"^\[[^\]]*(Suite|\(Suite\))(\]|$)", name);
    if is_scaffolding && !matches!(result, CaseResult::Failed { .. }) {
        return None;
    }
    let class = node.attribute("classname").or_else(|| node.parent_element()?.attribute("name"));
    // jest-junit gives the whole name as the class too.
    let class = class.filter(|class| *class != name).unwrap_or_default();
    let parts = [class, name.trim_start_matches("[It] ").trim_start()];
    let seconds = node.attribute("time").and_then(|time| time.replace(',', "").parse().ok());
    let took = seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok()).unwrap_or_default();
    Some(Case { name: parts.iter().filter(|part| !part.is_empty()).join(" "), took, result })
}

/// The first line of a test's output that is not the go command's own or, from a Ginkgo suite, the first failure.
fn summary_line(output: &str) -> Option<String> {
    let mut lines = output.lines().map(str::trim);
    let is_own = |line: &&str| !line.is_empty() && !line.starts_with("=== ") && !line.starts_with("--- ");
    let ginkgo_failure = lines.clone().find(|line| line.starts_with("[FAIL] ") || line.starts_with("[PANICKED!] "));
    ginkgo_failure.or_else(|| lines.find(is_own)).map(str::to_owned)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(cases: &str) -> Vec<String> {
        let shown = |case: Case| match case.result {
            CaseResult::Failed { message, .. } => format!("{}: failed: {message}", case.name),
            other => format!("{}: {other:?}", case.name),
        };
        let report = read_junit(format!("<testsuite name='s'>{cases}</testsuite>").as_bytes()).unwrap();
        report.cases.into_iter().map(shown).collect()
    }

    fn is_partial(xml: &str) -> bool {
        read_junit(xml.as_bytes()).unwrap().is_partial
    }

    #[test]
    fn nextest_and_surefire_retries() {
        let cases = "<testcase name='a' classname='crate::bin' time='1,200.5'><flakyFailure type='test failure'/></testcase>
            <testcase name='b' classname='org.T'><failure type='x'>\n\x1b[31mleft != right</failure><rerunFailure/></testcase>";
        assert_eq!(read(cases), ["crate::bin a: Flaky", "org.T b: failed: left != right"]);
    }

    #[test]
    fn terminal_escapes_and_control_characters_are_left_out() {
        let cases = "<testcase name='a\0\u{8}'><failure message='&#27;[1mno&#x1b;[0m&#x1B;[K'/></testcase>";
        assert_eq!(read(cases), ["s a: failed: no"]);
    }

    #[test]
    fn pytest_errors_and_expected_failures() {
        let cases = "<testcase classname='test_a' name='t[1]'><error message='failed on setup'>trace</error></testcase>
            <testcase classname='test_a' name='u'><skipped type='pytest.xfail' message='known'/></testcase>";
        assert_eq!(read(cases), ["test_a t[1]: failed: failed on setup", "test_a u: Skipped(\"known\")"]);
    }

    #[test]
    fn gotestsum_messages_come_from_the_output() {
        let cases = "<testcase classname='pkg' name='TestA/b'>
            <failure message='Failed' type=''>=== RUN   TestA/b&#xA;    a_test.go:9: want 1&#xA;--- FAIL</failure></testcase>";
        assert_eq!(read(cases), ["pkg TestA/b: failed: a_test.go:9: want 1"]);
    }

    #[test]
    fn gotestsum_skips_give_their_reason_and_jest_names_come_once() {
        let cases = "<testcase classname='pkg' name='TestA'>
            <skipped message='=== RUN   TestA&#xA;    a_test.go:9: needs a GPU&#xA;--- SKIP: TestA (0.00s)&#xA;'/></testcase>
            <testcase classname='client lists pods' name='client lists pods'/><testcase classname=' alone' name=' alone'/>";
        assert_eq!(
            read(cases),
            ["pkg TestA: Skipped(\"a_test.go:9: needs a GPU\")", "client lists pods: Passed", "alone: Passed"]
        );
    }

    #[test]
    fn ginkgo_scaffolding_counts_only_if_it_fails() {
        let cases = "<testcase name='[BeforeSuite]' classname='S' status='passed'/>
            <testcase name='[It] works' classname='S' status='pending'/>
            <testcase name='[AfterSuite]' classname='S' status='failed'><failure message='no'/></testcase>";
        assert_eq!(read(cases), ["S works: Skipped(\"pending\")", "S [AfterSuite]: failed: no"]);
    }

    #[test]
    fn a_file_is_read_in_the_encoding_that_it_declares_and_may_have_a_doctype() {
        let xml = |prolog: &str| format!("{prolog}<testsuite><testcase name='caf\u{e9}'/></testsuite>");
        let declared = |encoding: &str| xml(&format!("<?xml version='1.0' encoding='{encoding}'?>"));
        let utf16 =
            |text: String, unit: fn(u16) -> [u8; 2]| format!("\u{feff}{text}").encode_utf16().flat_map(unit).collect();
        let files: [Vec<u8>; 7] = [
            declared("ISO-8859-1").chars().map(|c| c as u8).collect(),
            utf16(declared("UTF-16"), u16::to_le_bytes),
            utf16(declared("UTF-8"), u16::to_be_bytes),
            declared("utf-16").into(),
            xml("\u{feff}").into(),
            xml("<!DOCTYPE testsuite SYSTEM 'junit.dtd'>").into(),
            xml("<!DOCTYPE testsuite [<!ENTITY e '\u{e9}'>]>").replace("caf\u{e9}", "caf&e;").into(),
        ];
        for (index, file) in files.iter().enumerate() {
            assert_eq!(read_junit(file).unwrap().cases[0].name, "caf\u{e9}", "file {index}");
        }
    }

    #[test]
    fn a_failure_counts_wherever_the_report_states_it() {
        assert_eq!(read("<testcase name='a' status='FAILED'/>"), ["s a: failed: its status is `failed`"]);
        let with_error = read("<testcase name='a'/><error message='no database'/>");
        assert_eq!(with_error, ["s a: Passed", "s (the suite): failed: no database"]);
        let counting = |case: &str| {
            read(&format!("<testsuite name='t' errors='1'><testcase name='a'>{case}</testcase></testsuite>"))
        };
        assert!(counting("")[1].starts_with("t (the suite): failed: the report counts 1"));
        assert_eq!(counting("<flakyFailure/>").len(), 1);
        let counts_two = "<testsuite errors='1' failures='1'><testcase name='a'><failure/></testcase></testsuite>";
        assert_eq!(read(counts_two).len(), 2);
        assert_eq!(counting("<error/>"), ["t a: failed: error"]);
        assert!(!is_partial("<testsuite tests='1'><testcase/></testsuite>"));
        assert!(is_partial("<testsuite tests='2'><testcase/></testsuite>"));
    }

    #[test]
    fn a_skipped_test_that_is_left_out_is_not_missing() {
        let in_suite = "<testsuites tests='2'><testsuite tests='2' skipped='1'><testcase/></testsuite></testsuites>";
        let in_root = "<testsuites tests='2' skipped='1'><testsuite tests='1'><testcase/></testsuite></testsuites>";
        assert!(!is_partial(in_suite) && !is_partial(in_root));
        assert!(is_partial("<testsuite tests='3' skipped='1'><testcase/></testsuite>"));
        assert!(is_partial("<testsuite tests='2' skipped='1'><testcase><skipped/></testcase></testsuite>"));
    }

    #[test]
    fn other_xml_and_a_cut_file_are_refused() {
        assert!(read_junit(b"<project/>").is_err() && read_junit(b"<testsuite><testcase name='a'/>").is_err());
    }
}
