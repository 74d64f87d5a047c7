//! Turns a step's miss into a failure with what helps to explain it, or into a fault if the cluster could never have passed.

use std::time::Duration;

use super::{Miss, Origin, Session, Stopped, node_requests::needs_containers, pod_wait};
use crate::model::Fault;

/// `step` is what the failure is about, unless the miss names a part of it.
pub(super) async fn explain(session: &Session, mut miss: Box<Miss>, step: Origin, took: Duration) -> Stopped {
    let Origin { activity, place } = miss.origin.take().unwrap_or(step);
    let mut miss = miss.context(activity);
    if session.testbed.has_upgrade_ahead() {
        miss.message += &format!(" (on {}, before the upgrade)", session.testbed.version());
    }
    miss.machine_fault = miss.machine_fault.take().or_else(|| session.simulation_fault(&miss.message));
    if miss.timed_out && miss.machine_fault.is_none() && pod_wait::was_in_vain(session, &miss).await {
        miss.machine_fault = Some(match session.testbed.features.has_simulated_nodes {
            true => needs_containers(&format!("{place} waits for an operator that is a Pod")),
            false => Fault::unavailable(format!("{place} waits for Pods, and no node of this cluster runs them"))
                .remedy("pass --nodes 1 to simulate one, use --provider kind or k3s, or mark the test with `requires: pods`"),
        });
    }
    let waited = miss.timed_out.then_some(took);
    let mut stopped = miss.at(&place);
    if let Stopped::Failed(failure) = &mut stopped {
        failure.waited = waited;
        session.processes.exits().for_each(|exit| failure.append_log(&exit));
    }
    stopped
}
