//! What the stages of an install make of an object that the server has accepted.

use super::{Rule, Skip};
use crate::model::{Capabilities, Timeout};

/// A hook for these events is part of every release's life, though an install does not run it.
const LIFECYCLE_EVENTS: [&str; 3] = ["upgrade", "delete", "rollback"];

/// What one stage has found out about one object. Each text says what, in the cluster's own words.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum ObjectEvidence {
    /// The server refuses the object's Pods.
    PodsRefused(String),
    /// The object's Pods are admitted, and cannot start.
    PodsBlocked(String),
    /// The object's Pods were not ready when the wait ended.
    PodsPending { progress: String, end: WaitEnd },
    /// The object calls a Service that is not there.
    NoBackend(String),
    /// The object lacks something whose creator is in the input, or that `--assume-present` names.
    Assumed(String),
    /// The object depends on a named component, which does not run here.
    NeedsComponent(String),
    /// The server refused the object, which refers to something that the write policy has skipped.
    NeedsSkipped(String),
    /// A hook for those events that helm did not run, with the refusal that a dry run of it or its Pod got. `runs_now` is
    /// set if the hook is for this install or upgrade.
    DryRunHook { events: String, runs_now: bool, refusal: Option<String> },
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum WaitEnd {
    /// With the limit, and whether the write policy held back any object of the input.
    OutOfTime { limit: Timeout, has_skipped: bool },
    /// Nothing was changing, or another workload had failed.
    GivenUp,
}

/// What evidence does to the object's row.
#[derive(Debug, PartialEq, Eq)]
pub enum Effect {
    /// The row passes by that rule.
    Note(Rule, String),
    Warn(String),
    Fail(Rule, String),
    Skip(Skip),
}

/// `must_be_ready` is `--wait`.
pub fn judge_object(evidence: ObjectEvidence, capabilities: Capabilities, must_be_ready: bool) -> Effect {
    let not_ready = |text| if must_be_ready { Effect::Fail(Rule::NotReady, text) } else { Effect::Warn(text) };
    match evidence {
        ObjectEvidence::PodsRefused(why) => Effect::Fail(Rule::PodsRefused, format!("its Pods do not start: {why}")),
        ObjectEvidence::PodsBlocked(why) => not_ready(format!("its Pods do not start: {why}")),
        ObjectEvidence::NoBackend(why) => not_ready(why),
        ObjectEvidence::PodsPending { progress, .. } if !must_be_ready => {
            Effect::Warn(format!("whether its Pods start is not known: {progress}"))
        }
        ObjectEvidence::PodsPending { progress, end } => match end {
            WaitEnd::OutOfTime { has_skipped: true, .. } if capabilities.is_shared() => {
                Effect::Skip(Rule::SharedCluster.skip(format!("its Pods may need what was skipped: {progress}")))
            }
            WaitEnd::OutOfTime { limit, .. } => {
                Effect::Fail(Rule::TimedOut, format!("its Pods are not ready after {limit}: {progress}"))
            }
            WaitEnd::GivenUp => Effect::Skip(
                Rule::NotExercised.skip(format!("not waited for, since another workload cannot start: {progress}")),
            ),
        },
        ObjectEvidence::Assumed(what) => Effect::Note(Rule::AssumedPresent, format!("not exercised: {what}")),
        ObjectEvidence::NeedsComponent(what) => match format!("not exercised: {what}") {
            text if must_be_ready => Effect::Skip(Rule::NotExercised.skip(text)),
            text => Effect::Note(Rule::AssumedPresent, text),
        },
        ObjectEvidence::NeedsSkipped(what) => {
            Effect::Skip(Rule::SharedCluster.skip(format!("on an existing cluster, it needs {what}")))
        }
        ObjectEvidence::DryRunHook { runs_now: true, refusal: None, .. } if capabilities.is_shared() => {
            Effect::Warn("hooks are not run on an existing cluster: checked as a dry run only".to_owned())
        }
        ObjectEvidence::DryRunHook { events, refusal: None, .. } => {
            Effect::Note(Rule::AsExpected, format!("a {events} hook: checked as a dry run only"))
        }
        ObjectEvidence::DryRunHook { events, runs_now, refusal: Some(refusal) } => {
            let text = format!("this {events} hook would fail; as a dry run, it {refusal}");
            let is_lifecycle =
                |event: &str| LIFECYCLE_EVENTS.iter().any(|end| event.trim().to_lowercase().ends_with(end));
            if runs_now || events.split(',').any(is_lifecycle) {
                Effect::Fail(Rule::HookRefused, text)
            } else {
                Effect::Warn(text)
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use Capabilities::{RealNodes, Shared, SimulatedNodes};
    use ObjectEvidence::*;

    use super::*;

    #[test]
    fn each_evidence_with_and_without_the_wait() {
        let text = String::new;
        let late = |has_skipped| PodsPending {
            progress: text(),
            end: WaitEnd::OutOfTime { limit: Timeout(std::time::Duration::ZERO), has_skipped },
        };
        let hook = |events: &str, refusal| DryRunHook { events: events.into(), runs_now: events == "due", refusal };
        let (warning, by) = (None, Some);
        let table = [
            (PodsRefused(text()), SimulatedNodes, [by(Rule::PodsRefused); 2]),
            (PodsBlocked(text()), SimulatedNodes, [warning, by(Rule::NotReady)]),
            (NoBackend(text()), SimulatedNodes, [warning, by(Rule::NotReady)]),
            (late(false), Shared, [warning, by(Rule::TimedOut)]),
            (late(true), SimulatedNodes, [warning, by(Rule::TimedOut)]),
            (late(true), Shared, [warning, by(Rule::SharedCluster)]),
            (PodsPending { progress: text(), end: WaitEnd::GivenUp }, RealNodes, [warning, by(Rule::NotExercised)]),
            (Assumed(text()), SimulatedNodes, [by(Rule::AssumedPresent); 2]),
            (NeedsComponent(text()), SimulatedNodes, [by(Rule::AssumedPresent), by(Rule::NotExercised)]),
            (NeedsSkipped(text()), Shared, [by(Rule::SharedCluster); 2]),
            (hook("pre-delete", None), SimulatedNodes, [by(Rule::AsExpected); 2]),
            (hook("test, Post-Upgrade", Some(text())), SimulatedNodes, [by(Rule::HookRefused); 2]),
            (hook("pre-delete", Some(text())), SimulatedNodes, [by(Rule::HookRefused); 2]),
            (hook("due", Some(text())), Shared, [by(Rule::HookRefused); 2]),
            (hook("due", None), Shared, [warning; 2]),
            (hook("test", Some(text())), SimulatedNodes, [warning; 2]),
        ];
        for (evidence, capabilities, expected) in table {
            let rules = [false, true].map(|wait| match judge_object(evidence.clone(), capabilities, wait) {
                Effect::Note(rule, _) | Effect::Fail(rule, _) | Effect::Skip(Skip { rule, .. }) => Some(rule),
                Effect::Warn(_) => None,
            });
            assert_eq!(rules, expected, "{evidence:?}");
        }
    }
}
