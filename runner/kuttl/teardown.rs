//! The end of a case: KUTTL deletes what it created and then its namespace, and fails the case if that does not go.

use std::time::Duration;

use http::StatusCode;
use k8s_openapi::api::core::v1::Namespace;

use crate::{
    api::Request,
    host::{Backoff, Instant},
    model::{Fault, Timeout},
    session::{Failure, Session, StepError, StepState},
};

/// The namespace controller waits this long before it begins. That is not the case's doing.
const CONTROLLER_DELAY: Duration = Duration::from_secs(5);
/// On a busy machine the controller may take longer still to get there.
const CONTROLLER_LIMIT: Duration = Duration::from_secs(60);

/// Finalizers are left alone, since the teardown tests whether their controller removes them.
pub(super) async fn tear_down(timeout: Timeout, session: &mut Session, state: &mut StepState) -> Result<(), StepError> {
    // The runner made the namespace, and a tenant may not delete it.
    session.tenant = None;
    let namespace = session.namespace.path();
    let objects = session.created().into_iter().rev().filter(|path| *path != namespace);
    // What the runner itself put into the namespace goes with it.
    let own_account = format!("{namespace}/serviceaccounts/default");
    for path in objects.filter(|path| *path != own_account).chain([namespace.clone()]) {
        state.activity = format!("delete {path}");
        let call = match session.call(Request::delete(&path)).await {
            // The object holds other people's objects, which the cleanup reports.
            Err(StepError::Skipped(_)) if path != namespace => continue,
            other => other?,
        };
        // A step may have deleted it already.
        if ![StatusCode::NOT_FOUND, StatusCode::CONFLICT].contains(&call.response.status) {
            Failure::unless_success(&call)?;
        }
    }
    if !session.testbed.capabilities.runs_containers() {
        // No kubelet will confirm the end of a Pod that the case bound to a Node.
        session.call(Request::delete(format!("{namespace}/pods?gracePeriodSeconds=0"))).await?;
    }
    "delete the case's namespace".clone_into(&mut state.activity);
    let deadline = Instant::now() + CONTROLLER_DELAY + timeout.0;
    let mut backoff = Backoff::up_to(Duration::from_millis(250));
    loop {
        let call = session.call(Request::get(&namespace)).await?;
        if call.response.is_not_found() {
            return Ok(());
        }
        if Instant::now() >= deadline {
            let status = call.response.decode::<Namespace>("read a namespace")?.status.unwrap_or_default();
            // Each condition that is true names something that keeps the namespace.
            let blockers = status.conditions.into_iter().flatten().filter(|one| one.status == "True");
            let messages: Vec<_> = blockers.map(|one| one.message.unwrap_or_default()).collect();
            if !messages.is_empty() {
                let failure = Failure { message: messages.join("; "), still_exists: true, ..Failure::default() };
                state.last_failure = Some(Box::new(failure).seen_in(&call));
                return Err(StepError::TimedOut);
            }
            if deadline.elapsed() > CONTROLLER_LIMIT {
                return Err(Fault::timeout("the namespace controller did not get to the case's namespace").into());
            }
        }
        backoff.pause().await;
    }
}
