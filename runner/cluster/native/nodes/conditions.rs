//! A Pod's conditions, from its containers' statuses. No I/O.

use itertools::Itertools;
use k8s_openapi::{
    api::core::v1::{Pod, PodCondition},
    apimachinery::pkg::apis::meta::v1::Time,
};

use super::pod_status::Phase;
use crate::model::Version;

/// What the conditions are worked out from.
pub(super) struct PodProgress<'a> {
    pub phase: Phase,
    pub has_sandbox: bool,
    /// The names of the init containers that are not done.
    pub incomplete: Vec<&'a str>,
    /// The names of the containers that are not ready.
    pub unready: Vec<&'a str>,
}

/// A condition's status, reason and message.
#[derive(Clone)]
struct Condition(bool, Option<&'static str>, Option<String>);

const TRUE: Condition = Condition(true, None, None);

/// Conditions that others wrote, such as a readiness gate's, come first and stay as they are.
pub(super) fn of(pod: &Pod, progress: &PodProgress<'_>, version: Version, now: &Time) -> Vec<PodCondition> {
    let earlier = pod.status.as_ref().and_then(|status| status.conditions.as_deref()).unwrap_or_default();
    let unless = |names: &[&str], reason, what| match names {
        [] => TRUE,
        _ => Condition(false, Some(reason), Some(format!("containers with {what} status: [{}]", names.join(" ")))),
    };
    let initialized = match progress.phase {
        Phase::Succeeded => Condition(true, Some("PodCompleted"), None),
        _ => unless(&progress.incomplete, "ContainersNotInitialized", "incomplete"),
    };
    let containers_ready = match progress.phase {
        Phase::Succeeded => Condition(false, Some("PodCompleted"), None),
        Phase::Failed if !version.before(23) => Condition(false, Some("PodFailed"), None),
        _ => unless(&progress.unready, "ContainersNotReady", "unready"),
    };
    let ready = if containers_ready.0 { readiness_gates(pod, earlier) } else { containers_ready.clone() };
    let sandbox =
        (!version.before(29)).then_some(("PodReadyToStartContainers", Condition(progress.has_sandbox, None, None)));
    let own = [("Initialized", initialized), ("Ready", ready), ("ContainersReady", containers_ready)];
    let own: Vec<_> = sandbox.into_iter().chain(own).chain([("PodScheduled", TRUE)]).collect();

    let others = earlier.iter().filter(|condition| own.iter().all(|(kind, _)| condition.type_ != *kind));
    let mut conditions: Vec<_> = others.cloned().collect();
    for (kind, Condition(is_true, reason, message)) in own {
        let status = if is_true { "True" } else { "False" };
        let unchanged = earlier.iter().find(|condition| condition.type_ == kind && condition.status == status);
        let since = unchanged.and_then(|condition| condition.last_transition_time.as_ref());
        conditions.push(PodCondition {
            type_: kind.into(),
            status: status.into(),
            reason: reason.map(Into::into),
            message,
            last_transition_time: Some(since.unwrap_or(now).clone()),
            observed_generation: pod.metadata.generation.filter(|_| !version.before(34)),
            last_probe_time: None,
        });
    }
    conditions
}

fn readiness_gates(pod: &Pod, conditions: &[PodCondition]) -> Condition {
    let gates = pod.spec.iter().flat_map(|spec| spec.readiness_gates.iter().flatten());
    let mut closed = gates.filter_map(|gate| {
        let kind = &gate.condition_type;
        match conditions.iter().find(|condition| condition.type_ == *kind) {
            None => Some(format!("corresponding condition of pod readiness gate \"{kind}\" does not exist.")),
            Some(PodCondition { status, .. }) if status == "True" => None,
            Some(PodCondition { status, .. }) => {
                Some(format!("the status of pod readiness gate \"{kind}\" is not \"True\", but {status}"))
            }
        }
    });
    let message = closed.join(", ");
    if message.is_empty() { TRUE } else { Condition(false, Some("ReadinessGatesNotReady"), Some(message)) }
}
