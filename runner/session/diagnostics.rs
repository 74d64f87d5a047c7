//! Turns a step's miss into a failure with what helps to explain it, or into a fault if the cluster could never have passed.

use std::time::Duration;

use super::{Miss, Origin, Session, Stopped, incidents::needs_containers, pod_wait};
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
    }
    stopped
}

impl Session {
    /// Adds to a failure what RBAC denied, and the end of each process's log.
    pub fn add_context<'a>(&self, stopped: impl IntoIterator<Item = &'a mut Stopped>) {
        let mut context = None;
        for stopped in stopped {
            let Stopped::Failed(failure) = stopped else { continue };
            let (denials, logs) = context.get_or_insert_with(|| (self.denials(), self.processes.logs()));
            failure.denials.clone_from(denials);
            // A process that does not get ready has its log in the failure already.
            let shown = failure.step.exchange.as_ref().map(|exchange| exchange.answer.clone()).unwrap_or_default();
            for log in logs.iter().filter(|log| shown.is_empty() || !log.ends_with(&shown)) {
                failure.append_log(log);
            }
        }
    }
}
