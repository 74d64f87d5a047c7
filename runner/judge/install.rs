//! What the stages of an install make of an object that the server has accepted.

use super::{Rule, Skip};
use crate::model::{Capabilities, Timeout};

/// A hook for these is part of every release's life, though an install does not run it.
const BINDING_EVENTS: [&str; 3] = ["upgrade", "delete", "rollback"];

/// What one stage has found out about one object. Each text says what, in the cluster's own words.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum ObjectEvidence {
    /// The server refuses its Pods.
    PodsRefused(String),
    /// Its Pods are admitted, and cannot start.
    PodsBlocked(String),
    /// Its Pods were not ready when the wait ended.
    PodsPending { progress: String, end: WaitEnd },
    /// It calls a Service that is not there.
    NoBackend(String),
    /// It lacks something whose maker the input names, or that the user has vouched for.
    Assumed(String),
    /// It depends on a named component, which does not run here.
    NeedsComponent(String),
    /// The server refused it, and it refers to this, which the write policy has held back.
    NeedsWithheld(String),
    /// A hook for those events that helm did not run, with the refusal that a dry run of it or its Pod got. It `is_due` if
    /// it is for this very install or upgrade.
    DryRunHook { events: String, is_due: bool, refusal: Option<String> },
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum WaitEnd {
    /// With the limit, and whether the write policy held back any object of the input.
    OutOfTime { limit: Timeout, has_withheld: bool },
    /// Nothing was changing, or another workload had failed.
    GivenUp,
}

/// On the object's row.
#[derive(Debug, PartialEq, Eq)]
pub enum Effect {
    /// It passes by that rule.
    Note(Rule, String),
    Warn(String),
    Fail(Rule, String),
    Skip(Skip),
}

/// `must_be_ready` is `--wait`.
pub fn judge_object(evidence: ObjectEvidence, capabilities: Capabilities, must_be_ready: bool) -> Effect {
    let not_ready = |text| if must_be_ready { Effect::Fail(Rule::NotReady, text) } else { Effect::Warn(text) };
    match evidence {
        ObjectEvidence::PodsRefused(cause) => {
            Effect::Fail(Rule::PodsRefused, format!("its Pods do not start: {cause}"))
        }
        ObjectEvidence::PodsBlocked(cause) => not_ready(format!("its Pods do not start: {cause}")),
        ObjectEvidence::NoBackend(cause) => not_ready(cause),
        ObjectEvidence::PodsPending { progress, .. } if !must_be_ready => {
            Effect::Warn(format!("whether its Pods start is not known: {progress}"))
        }
        ObjectEvidence::PodsPending { progress, end } => match end {
            WaitEnd::OutOfTime { has_withheld: true, .. } if capabilities.is_shared() => {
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
        ObjectEvidence::NeedsWithheld(what) => {
            Effect::Skip(Rule::SharedCluster.skip(format!("on an existing cluster, it needs {what}")))
        }
        ObjectEvidence::DryRunHook { is_due: true, refusal: None, .. } if capabilities.is_shared() => {
            Effect::Warn("hooks are not run on an existing cluster: checked as a dry run only".to_owned())
        }
        ObjectEvidence::DryRunHook { events, refusal: None, .. } => {
            Effect::Note(Rule::AsExpected, format!("a {events} hook: checked as a dry run only"))
        }
        ObjectEvidence::DryRunHook { events, is_due, refusal: Some(refusal) } => {
            let text = format!("this {events} hook would fail; as a dry run, it {refusal}");
            let is_binding = |event: &str| BINDING_EVENTS.iter().any(|end| event.trim().to_lowercase().ends_with(end));
            if is_due || events.split(',').any(is_binding) {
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
        let late = |has_withheld| PodsPending {
            progress: text(),
            end: WaitEnd::OutOfTime { limit: Timeout(std::time::Duration::ZERO), has_withheld },
        };
        let hook = |events: &str, refusal| DryRunHook { events: events.into(), is_due: events == "due", refusal };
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
            (NeedsWithheld(text()), Shared, [by(Rule::SharedCluster); 2]),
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
