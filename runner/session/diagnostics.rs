//! Turns a step's miss into a failure, with the evidence and the hints that bear on it.

use std::time::Duration;

use super::{Failure, NotPassed, Origin, Session, Source, pod_wait};
use crate::{audit::Mark, judge::Evidence};

/// What is not known to be a time-out is taken to have waited this long, so that only a long stall of the server counts.
pub const SHORTEST_WAIT: Duration = Duration::from_secs(10);

/// `step` is what the failure is about, unless the miss names a part of it. It began at `mark`.
pub(super) async fn explain(
    session: &Session,
    mut failure: Box<Failure>,
    step: Origin,
    mark: Mark,
    took: Duration,
) -> NotPassed {
    let Origin { activity, place } = failure.origin.take().unwrap_or(step);
    let mut failure = failure.context(activity);
    if session.testbed.has_upgrade_ahead() {
        failure.message += &format!(" (on {}, before the upgrade)", session.testbed.version());
    }
    let last_call = session.last_call(mark).filter(|_| matches!(failure.source, Source::Command));
    failure
        .evidence
        .extend(last_call.as_ref().and_then(|call| call.container_need()).map(Evidence::NeededContainer));
    pod_wait::examine(session, &mut failure, last_call).await;
    let waited = failure
        .may_be_time_out()
        .then(|| if failure.timed_out { took } else { took.max(SHORTEST_WAIT) });
    let mut stopped = failure.at(&place);
    if let NotPassed::Failed(failure) = &mut stopped {
        failure.waited = waited;
    }
    stopped
}

impl Session {
    /// Adds to a failure what RBAC denied, what was asked of a simulated node, and the end of each process's log.
    pub fn add_context<'a>(&self, stopped: impl IntoIterator<Item = &'a mut NotPassed>) {
        let mut context = None;
        for stopped in stopped {
            let NotPassed::Failed(failure) = stopped else { continue };
            let (denials, logs) = context.get_or_insert_with(|| (self.denials(), self.processes.logs()));
            failure.denials.clone_from(denials);
            failure.hints.extend(self.container_hint());
            // A process that does not get ready has its log in the failure already.
            let shown = failure.step.exchange.as_ref().map(|exchange| exchange.answer.clone()).unwrap_or_default();
            for log in logs.iter().filter(|log| shown.is_empty() || !log.ends_with(&shown)) {
                failure.append_log(log);
            }
        }
    }
}
