//! A Pod's conditions, from its containers' statuses. No I/O.

use k8s_openapi::{
    api::core::v1::{Pod, PodCondition},
    apimachinery::pkg::apis::meta::v1::Time,
};

use super::pod_status::Phase;
use crate::model::Version;

/// What the conditions are worked out from.
pub(super) struct Progress<'a> {
    pub phase: Phase,
    pub has_sandbox: bool,
    /// These two are the names of containers.
    pub incomplete: Vec<&'a str>,
    pub unready: Vec<&'a str>,
}

/// Whether a condition holds, and its reason and message.
#[derive(Clone)]
struct Verdict(bool, Option<&'static str>, Option<String>);

const HOLDS: Verdict = Verdict(true, None, None);

/// Those of others, such as a readiness gate's, come first and stay as they are.
pub(super) fn of(pod: &Pod, progress: &Progress<'_>, version: Version, now: &Time) -> Vec<PodCondition> {
    let earlier = pod.status.as_ref().and_then(|status| status.conditions.as_deref()).unwrap_or_default();
    let unless = |names: &[&str], reason, what| match names {
        [] => HOLDS,
        _ => Verdict(false, Some(reason), Some(format!("containers with {what} status: [{}]", names.join(" ")))),
    };
    let initialized = match progress.phase {
        Phase::Succeeded => Verdict(true, Some("PodCompleted"), None),
        _ => unless(&progress.incomplete, "ContainersNotInitialized", "incomplete"),
    };
    let containers_ready = match progress.phase {
        Phase::Succeeded => Verdict(false, Some("PodCompleted"), None),
        Phase::Failed if !version.before(23) => Verdict(false, Some("PodFailed"), None),
        _ => unless(&progress.unready, "ContainersNotReady", "unready"),
    };
    let ready = if containers_ready.0 { gates(pod, earlier) } else { containers_ready.clone() };
    let sandbox =
        (!version.before(29)).then_some(("PodReadyToStartContainers", Verdict(progress.has_sandbox, None, None)));
    let own = [
        ("Initialized", initialized),
        ("Ready", ready),
        ("ContainersReady", containers_ready),
        ("PodScheduled", HOLDS),
    ];
    let own: Vec<_> = sandbox.into_iter().chain(own).collect();

    let others = earlier.iter().filter(|condition| own.iter().all(|(kind, _)| condition.type_ != *kind));
    let mut conditions: Vec<_> = others.cloned().collect();
    for (kind, Verdict(holds, reason, message)) in own {
        let status = if holds { "True" } else { "False" };
        let unchanged = earlier.iter().find(|condition| condition.type_ == kind && condition.status == status);
        conditions.push(PodCondition {
            type_: kind.into(),
            status: status.into(),
            reason: reason.map(Into::into),
            message,
            last_transition_time: unchanged
                .and_then(|condition| condition.last_transition_time.clone())
                .or_else(|| Some(now.clone())),
            observed_generation: pod.metadata.generation.filter(|_| !version.before(34)),
            last_probe_time: None,
        });
    }
    conditions
}

fn gates(pod: &Pod, conditions: &[PodCondition]) -> Verdict {
    let gates = pod.spec.iter().flat_map(|spec| spec.readiness_gates.iter().flatten());
    let closed = gates.filter_map(|gate| {
        let kind = &gate.condition_type;
        match conditions.iter().find(|condition| condition.type_ == *kind) {
            None => Some(format!("corresponding condition of pod readiness gate \"{kind}\" does not exist.")),
            Some(PodCondition { status, .. }) if status == "True" => None,
            Some(PodCondition { status, .. }) => {
                Some(format!("the status of pod readiness gate \"{kind}\" is not \"True\", but {status}"))
            }
        }
    });
    closed
        .reduce(|all, next| format!("{all}, {next}"))
        .map_or(HOLDS, |message| Verdict(false, Some("ReadinessGatesNotReady"), Some(message)))
}
