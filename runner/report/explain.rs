//! Everything needed to act on one cell.

use itertools::Itertools;

use super::{cause::plain_cause, counted, removed::RemovedApi, text::printable};
use crate::{
    host::is_cause_of_exit,
    results::{Cell, Difference, Exchange, Peer, Results, Status},
};

const LABEL_WIDTH: usize = 10;
/// The most lines in any one part of a brief explanation. A problem also keeps half as many from its start.
const BRIEF_LINES: usize = 6;
const BRIEF_DIFFERENCES: usize = 3;
/// A cause that is shorter than this may match the end of a line of output by chance.
const SHORTEST_CAUSE: usize = 20;

#[derive(Clone, Copy, PartialEq)]
pub enum Detail {
    /// A few lines for each failure.
    Brief,
    Full,
}

/// Labelled lines. Each begins with our own text, so that none of a user's can pass for a CI command.
pub(super) fn explain(results: &Results, cell: &Cell) -> String {
    describe(results, cell, Detail::Full) + &rerun(cell.rerun.as_ref())
}

pub(super) fn rerun(command: Option<&String>) -> String {
    labelled("rerun", command.map(String::as_str).unwrap_or_default())
}

/// The explanation without the rerun command.
pub(super) fn describe(results: &Results, cell: &Cell, detail: Detail) -> String {
    let mut text = String::new();
    let mut field = |label: &str, value: &str| text += &labelled(label, value);
    let message = cell.message.as_deref().unwrap_or_default();
    let cause = plain_cause(message).filter(|_| detail == Detail::Brief);
    // Gomega says what it expected after what it found, which may be long.
    field("problem", &detail.without_middle(cause.as_deref().unwrap_or(message), BRIEF_LINES / 2, BRIEF_LINES));
    for api in RemovedApi::explaining(cell).iter().take(BRIEF_DIFFERENCES) {
        field("hint", &api.to_string());
    }
    cell.hints.iter().for_each(|hint| field("hint", hint));
    field("reason", cell.reason.as_deref().unwrap_or_default());
    if let Some(step) = &cell.step {
        match step.line {
            0 => field("file", &step.file),
            line => field("step", &format!("{}:{line}", step.file)),
        }
        for (label, value) in step.exchange.iter().flat_map(|exchange| detail.parts_of(exchange, message)) {
            field(label, &value);
        }
        if detail == Detail::Full {
            for difference in &step.differences {
                field("field", &difference.path);
                field(" expected", &difference.expected);
                field(" actual", difference.actual.as_deref().unwrap_or("(missing)"));
            }
        } else {
            let all = step.differences.iter().map(Difference::to_string);
            field("field", &all.filter(|one| !message.contains(one)).take(BRIEF_DIFFERENCES).join("\n"));
        }
    }
    let attempt = |attempt: &Cell| format!("{}: {}", attempt.status, attempt.message.as_deref().unwrap_or_default());
    field("attempt", &detail.end_of(&cell.attempts.iter().map(attempt).join("\n")));
    field("denied", &detail.without_middle(&cell.denials.join("\n"), BRIEF_LINES, 0));
    field("writes", &cell.writes.iter().join("\n"));
    field("log", &detail.end_of(cell.log.as_deref().unwrap_or_default()));
    field("logs", results.logs(&cell.column).filter(|_| !cell.is_reused()).unwrap_or_default());
    text
}

impl Detail {
    fn without_middle(self, text: &str, first: usize, last: usize) -> String {
        let lines = Vec::from_iter(text.lines());
        let (start, rest) = lines.split_at(lines.len().min(first));
        match rest.split_at(rest.len().saturating_sub(last)) {
            (middle @ [_, _, ..], end) if self == Self::Brief => {
                let gap = format!("… {}", counted(middle.len(), "more line"));
                [start, &[&gap], end].concat().join("\n")
            }
            _ => text.to_owned(),
        }
    }

    fn end_of(self, text: &str) -> String {
        let lines = Vec::from_iter(text.lines().filter(|line| !line.trim().is_empty()));
        match lines.split_at(lines.len().saturating_sub(BRIEF_LINES)) {
            (rest @ [_, _, ..], shown) if self == Self::Brief => {
                let cause = rest.iter().rfind(|line| is_cause_of_exit(line)).copied();
                let noun = if cause.is_some() { "more line" } else { "earlier line" };
                let gap = format!("… {}", counted(rest.len() - usize::from(cause.is_some()), noun));
                cause.into_iter().chain([&*gap]).chain(shown.iter().copied()).join("\n")
            }
            _ => text.to_owned(),
        }
    }

    /// In brief, no object is shown, and nothing that `message` has said.
    fn parts_of(self, Exchange { peer, request, answer }: &Exchange, message: &str) -> [(&'static str, String); 2] {
        let [asked, answered] = match peer {
            Peer::Server => ["request", "answer"],
            Peer::Command => ["command", "output"],
            Peer::Process => ["log file", "output"],
        };
        if self == Self::Full {
            return [(asked, request.clone()), (answered, answer.clone())];
        }
        let mut lines = request.lines();
        let first = lines.next().unwrap_or_default();
        let more = if *peer == Peer::Command && lines.next().is_some() { " …" } else { "" };
        let cause = message.split_once(": ").map(|(_, cause)| cause);
        let cause = cause.filter(|cause| cause.len() > SHORTEST_CAUSE);
        let is_new = |line: &&str| !message.contains(line.trim()) && cause.is_none_or(|cause| !line.ends_with(cause));
        let output = answer.lines().filter(|line| *peer != Peer::Server && is_new(line)).join("\n");
        [(asked, format!("{first}{more}")), (answered, self.end_of(&output))]
    }
}

fn labelled(label: &str, value: &str) -> String {
    let line = |(index, line)| format!("{:LABEL_WIDTH$}{line}\n", if index == 0 { label } else { "        |" });
    printable(value).lines().enumerate().map(line).join("")
}

/// One group for a step that fails on many columns, and one for a fault that hits many tests. Returns at most `most`
/// groups, and how many cells are left out.
pub(super) fn group_problems(results: &Results, most: usize) -> (Vec<Vec<&Cell>>, usize) {
    let line = |cell: &Cell| cell.step.as_ref().map(|step| step.line);
    let is_removal = |cell: &Cell| !RemovedApi::explaining(cell).is_empty();
    let alike = |a: &Cell, b: &Cell| match a.status {
        _ if a.status != b.status => false,
        Status::Error => a.column == b.column && a.message == b.message,
        _ if a.column.profile != b.column.profile && a.message != b.message => false,
        _ => (&a.suite, &a.test, line(a)) == (&b.suite, &b.test, line(b)) && is_removal(a) == is_removal(b),
    };
    let mut left: Vec<&Cell> = results.results.iter().filter(|cell| cell.status.needs_attention()).collect();
    // The first error says how to fix the infrastructure, so its group must not be left out.
    if let Some(error) = left.iter().position(|cell| cell.status == Status::Error) {
        left[..=error].rotate_right(1);
    }
    let mut groups = Vec::new();
    while let Some(&first) = left.first().filter(|_| groups.len() < most) {
        groups.push(left.extract_if(.., |cell| alike(first, cell)).collect());
    }
    (groups, left.len())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{report::sample, results::sample::grid};

    #[test]
    fn in_brief_a_crash_keeps_its_cause_also_in_results_that_name_no_peer() {
        let mut results = sample::with_text("./manager", 0);
        let exchange = results.results[0].step.as_mut().unwrap().exchange.as_mut().unwrap();
        exchange.answer = format!("panic: nil map\n{}", "a frame\n".repeat(14));
        let text = describe(&results, &results.results[0], Detail::Brief);
        assert!(text.contains("command   ./manager\noutput    panic: nil map\n        | … 8 more lines\n"), "{text}");
    }

    #[test]
    fn in_brief_a_long_problem_keeps_both_what_was_found_and_what_was_expected() {
        let mut results = grid(&["1.34.0"], &[("a", "F")]);
        results.results[0].message = Some(format!("Expected\nfound\n{}to equal\nwanted", "a field\n".repeat(20)));
        let text = describe(&results, &results.results[0], Detail::Brief);
        for part in ["| found\n", "| … 15 more lines\n", "| to equal\n        | wanted\n"] {
            assert!(text.contains(part), "{text}");
        }
    }

    #[test]
    fn one_profiles_refusal_does_not_stand_for_anothers() {
        let mut results = grid(&["1.32.0", "1.33.0", "1.34.0"], &[("a", "FFF")]);
        for (cell, name) in results.results.iter_mut().zip(["openshift", "restricted", "restricted"]) {
            cell.column.profile = Some(crate::model::ProfileId { name: name.into(), label: name.into() });
            cell.message = Some(format!("refused by {name} on {}", cell.column.version));
        }
        assert_eq!(Vec::from_iter(group_problems(&results, 10).0.iter().map(Vec::len)), [1, 2]);
    }

    #[test]
    fn a_removed_api_is_not_hidden_behind_an_older_versions_refusal() {
        let mut results = grid(&["1.21.0", "1.25.0", "1.34.0"], &[("a", "FFF")]);
        for cell in &mut results.results[1..] {
            cell.message = Some(r#"no matches for kind "CronJob" in version "batch/v1beta1""#.into());
        }
        assert_eq!(Vec::from_iter(group_problems(&results, 10).0.iter().map(Vec::len)), [1, 2]);
    }
}
