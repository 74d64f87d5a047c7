//! The status of one test, or of one row that an input or a command has found.

use super::{KnownFailure, Marks, Rule, Skip, Status};
use crate::model::Capabilities;

const USE_REAL_NODES: &str = "use --provider kind or k3s, or mark the test with `requires: pods`";

/// How a test or a row ended.
#[derive(Clone, Copy)]
pub enum Outcome<'a> {
    /// With the rule, where that is not the usual one.
    Passed(Option<Rule>),
    Failed {
        message: &'a str,
        evidence: &'a [Evidence],
    },
    Skipped(&'a Skip),
    /// The runner, the machine or a server failed.
    Fault,
}

/// What is known of a failure besides its message.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Evidence {
    /// A time limit ran out.
    TimedOut,
    /// The test waited for this object, whose Pod exists and has no node to go to.
    AwaitedPodWithoutNode(String),
    /// The step that failed did this, which takes a running container.
    NeededContainer(String),
    /// A stage of an install has failed the object by that rule.
    ViolatedRule(Rule),
}

#[derive(Debug, PartialEq, Eq)]
pub struct Ruling {
    pub rule: Rule,
    /// Replaces the outcome's own message.
    pub message: Option<String>,
    /// The known failure's reason.
    pub reason: Option<String>,
}

impl Ruling {
    fn by(rule: Rule) -> Self {
        Self { rule, message: None, reason: None }
    }

    fn saying(rule: Rule, message: String) -> Self {
        Self { message: Some(message), ..Self::by(rule) }
    }
}

pub fn judge(outcome: Outcome<'_>, capabilities: Capabilities, marks: &Marks<'_>) -> Ruling {
    match (outcome, &marks.skip) {
        (Outcome::Fault, _) => Ruling::by(Rule::Infrastructure),
        (Outcome::Skipped(skip), _) | (_, Some(skip)) => Ruling::saying(skip.rule, skip.reason.clone()),
        (Outcome::Passed(rule), None) => match marks.known_failures.first().filter(|_| !marks.may_pass) {
            None => Ruling::by(rule.unwrap_or(Rule::AsExpected)),
            Some(KnownFailure { reason, .. }) => {
                Ruling::saying(Rule::StaleMark, format!("passed, but is marked as a known failure here: {reason}"))
            }
        },
        (Outcome::Failed { message, evidence }, None) => {
            match evidence.iter().find_map(|one| by_kind_of_cluster(one, capabilities)) {
                Some((rule, cause)) => Ruling::saying(rule, format!("{message}: {cause}")),
                None => failure(message, evidence, marks),
            }
        }
    }
}

/// A failure that this kind of cluster causes on every version says nothing about any.
fn by_kind_of_cluster(evidence: &Evidence, capabilities: Capabilities) -> Option<(Rule, String)> {
    match evidence {
        Evidence::AwaitedPodWithoutNode(what) if !capabilities.simulates_nodes() => Some((
            Rule::NoNodes,
            format!(
                "it waits for {what}, and no node of this cluster runs Pods; pass --nodes 1 to simulate one, {USE_REAL_NODES}"
            ),
        )),
        Evidence::NeededContainer(cause) if capabilities.simulates_nodes() => {
            Some((Rule::NeedsContainer, format!("{cause}, and simulated nodes run no container; {USE_REAL_NODES}")))
        }
        _ => None,
    }
}

fn failure(message: &str, evidence: &[Evidence], marks: &Marks<'_>) -> Ruling {
    let known = marks.known_failures.iter().find(|known| known.explains(message));
    if let Some(reason) = known.map(|known| known.reason.clone()).or_else(|| marks.declared.clone()) {
        return Ruling { reason: Some(reason), ..Ruling::by(Rule::KnownFailure) };
    }
    let rule = evidence.iter().find_map(|one| match one {
        Evidence::ViolatedRule(rule) => Some(*rule),
        Evidence::TimedOut => Some(Rule::TimedOut),
        Evidence::AwaitedPodWithoutNode(_) | Evidence::NeededContainer(_) => None,
    });
    let pattern = marks.known_failures.first().and_then(|known| known.message.as_ref());
    Ruling {
        message: pattern.map(|pattern| format!("{message} (not the known failure, which matches `{pattern}`)")),
        ..Ruling::by(rule.unwrap_or(Rule::NotAsExpected))
    }
}

/// Judges the row of a command with a bad exit code, which any failed test causes. `tests` are the ones it reported, and
/// `missing` is how many more it reported on other versions. `None` if the row stays a failure like theirs.
pub fn judge_exit_code(mut tests: impl Iterator<Item = Status>, missing: usize) -> Option<Ruling> {
    if tests.any(|status| status == Status::Failed) {
        return None;
    }
    let lacks = format!("it failed, and its report lacks {missing} of the tests that it has on other versions");
    Some(match missing {
        0 => Ruling::saying(Rule::MarkedTestFailed, "its exit code says nothing, since a marked test fails".into()),
        _ => Ruling::saying(Rule::TestsMissing, lacks),
    })
}

#[cfg(test)]
mod tests {
    use Capabilities::{ControlPlane, RealNodes, SimulatedNodes};

    use super::*;
    use crate::{input::Document, judge::RowMarks};

    fn failed(evidence: &[Evidence]) -> Outcome<'_> {
        Outcome::Failed { message: "got 404: too many open files", evidence }
    }

    fn ruling(outcome: Outcome<'_>, capabilities: Capabilities, marks: &str) -> Ruling {
        let marks: RowMarks = Document::new("marks", &format!("{{{marks}}}")).parse().unwrap().unwrap();
        let version = crate::model::Version::new(30, 0);
        let known_failures = marks.known_failure.0.iter().filter(|known| known.applies_to(version, None)).collect();
        let marks = Marks { skip: marks.skip(version, capabilities), known_failures, ..Marks::default() };
        judge(outcome, capabilities, &marks)
    }

    #[test]
    fn each_outcome_on_each_cluster_under_each_mark() {
        let passed = Outcome::Passed(None);
        let waits = [Evidence::TimedOut, Evidence::AwaitedPodWithoutNode("Pod a".into())];
        let reads_logs = [Evidence::NeededContainer("it asked for pods/log of a".into())];
        let refused = [Evidence::ViolatedRule(Rule::PodsRefused)];
        let shared = Rule::SharedCluster.skip("not ours");
        let known = "knownFailure: {reason: gone}";
        let table = [
            (passed, ControlPlane, "", Rule::AsExpected),
            (Outcome::Passed(Some(Rule::PassedOnRetry)), ControlPlane, "", Rule::PassedOnRetry),
            (failed(&[]), ControlPlane, "", Rule::NotAsExpected),
            (failed(&waits[..1]), ControlPlane, "", Rule::TimedOut),
            (failed(&refused), SimulatedNodes, "", Rule::PodsRefused),
            (failed(&waits), ControlPlane, "", Rule::NoNodes),
            (failed(&waits), ControlPlane, known, Rule::NoNodes),
            (failed(&waits), SimulatedNodes, "", Rule::TimedOut),
            (failed(&reads_logs), SimulatedNodes, known, Rule::NeedsContainer),
            (failed(&reads_logs), RealNodes, "", Rule::NotAsExpected),
            (failed(&reads_logs), SimulatedNodes, "requires: pods", Rule::Lacking),
            (failed(&[]), RealNodes, "requires: pods", Rule::NotAsExpected),
            (passed, ControlPlane, "requires: [controllers, nodes]", Rule::Lacking),
            (passed, SimulatedNodes, "requires: [controllers, nodes]", Rule::AsExpected),
            (passed, Capabilities::Bare, "requires: controllers", Rule::Lacking),
            (passed, Capabilities::Shared, "requires: restart", Rule::Lacking),
            (failed(&[]), ControlPlane, known, Rule::KnownFailure),
            (passed, ControlPlane, known, Rule::StaleMark),
            (failed(&[]), ControlPlane, "knownFailure: {reason: a, versions: '<1.30'}", Rule::NotAsExpected),
            (passed, ControlPlane, "knownFailure: {reason: a, versions: '<1.30'}", Rule::AsExpected),
            (failed(&[]), ControlPlane, "knownFailure: {reason: a, message: '422'}", Rule::NotAsExpected),
            (failed(&[]), ControlPlane, "versions: '<1.30'", Rule::Marked),
            (passed, ControlPlane, "skip: later", Rule::Marked),
            (Outcome::Skipped(&shared), Capabilities::Shared, known, Rule::SharedCluster),
            (Outcome::Fault, ControlPlane, known, Rule::Infrastructure),
            (Outcome::Fault, ControlPlane, "skip: later", Rule::Infrastructure),
        ];
        for (line, (outcome, capabilities, marks, rule)) in table.into_iter().enumerate() {
            assert_eq!(ruling(outcome, capabilities, marks).rule, rule, "line {line}");
        }
    }

    #[test]
    fn a_mark_explains_only_the_failure_that_it_describes() {
        let marks = |second| {
            format!("knownFailure: [{{reason: invalid, message: '422'}}, {{reason: gone, message: '{second}'}}]")
        };
        assert_eq!(ruling(failed(&[]), ControlPlane, &marks(404)).reason.as_deref(), Some("gone"));
        let message = ruling(failed(&[]), ControlPlane, &marks(500)).message.unwrap();
        assert!(message.ends_with("files (not the known failure, which matches `422`)"), "{message}");
    }

    #[test]
    fn marked_failures_explain_an_exit_code_only_if_no_test_is_missing() {
        let rule =
            |tests: &[Status], missing| judge_exit_code(tests.iter().copied(), missing).map(|ruling| ruling.rule);
        assert_eq!(rule(&[Status::KnownFailure, Status::Passed], 0), Some(Rule::MarkedTestFailed));
        assert_eq!(rule(&[Status::KnownFailure], 1), Some(Rule::TestsMissing));
        assert_eq!(rule(&[Status::KnownFailure, Status::Failed], 0), None);
    }
}
