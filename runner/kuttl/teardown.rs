//! The end of a case: KUTTL deletes what it created and then its namespace, and fails the case if that does not go.

use std::time::Duration;

use async_trait::async_trait;
use http::StatusCode;
use serde::Deserialize;

use crate::{
    api::Request,
    host::{Backoff, Instant},
    model::{Fault, Place, Timeout},
    session::{Failure, Operation, Session, StepError, StepState, Timing},
};

/// The namespace controller waits this long before it begins. That is not the case's doing.
const CONTROLLER_DELAY: Duration = Duration::from_secs(5);
/// On a busy machine the controller may take longer still to get there.
const CONTROLLER_LIMIT: Duration = Duration::from_secs(60);

pub(super) struct Teardown {
    /// The case's directory.
    pub place: Place,
    pub timeout: Timeout,
}

#[derive(Deserialize)]
struct Terminating {
    status: NamespaceStatus,
}

#[derive(Deserialize)]
struct NamespaceStatus {
    #[serde(default)]
    conditions: Vec<NamespaceCondition>,
}

/// Each that is true names something that keeps the namespace.
#[derive(Deserialize)]
struct NamespaceCondition {
    status: String,
    #[serde(default)]
    message: String,
}

#[async_trait]
impl Operation for Teardown {
    fn place(&self) -> &Place {
        &self.place
    }

    fn timing(&self) -> Timing {
        Timing::SelfTimed
    }

    /// Finalizers are left alone, since whether their controller removes them is what this finds out.
    async fn perform(&self, session: &mut Session, state: &mut StepState) -> Result<(), StepError> {
        let namespace = session.namespace.path();
        let objects = session.created().into_iter().rev().filter(|path| *path != namespace);
        // What the runner itself put into the namespace goes with it.
        let own_account = format!("{namespace}/serviceaccounts/default");
        for path in objects.filter(|path| *path != own_account).chain([namespace.clone()]) {
            state.activity = format!("delete {path}");
            let call = match session.call(Request::delete(&path)).await {
                // It holds other people's objects, which the cleanup reports.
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
            session
                .call(Request::delete(format!("{namespace}/pods")).query("gracePeriodSeconds", "0"))
                .await?;
        }
        "delete the case's namespace".clone_into(&mut state.activity);
        let deadline = Instant::now() + CONTROLLER_DELAY + self.timeout.0;
        let mut backoff = Backoff::up_to(Duration::from_millis(250));
        loop {
            let call = session.call(Request::get(&namespace)).await?;
            if call.response.is_not_found() {
                return Ok(());
            }
            if Instant::now() >= deadline {
                let conditions = call.response.decode::<Terminating>("read a namespace")?.status.conditions;
                let obstacles: Vec<_> =
                    conditions.into_iter().filter(|one| one.status == "True").map(|one| one.message).collect();
                if !obstacles.is_empty() {
                    state.last_failure = Some(
                        Box::new(Failure { still_exists: true, ..*Failure::new(obstacles.join("; ")) }).seen_in(&call),
                    );
                    return Err(StepError::TimedOut);
                }
                if deadline.elapsed() > CONTROLLER_LIMIT {
                    return Err(Fault::timeout("the namespace controller did not get to the case's namespace").into());
                }
            }
            backoff.pause().await;
        }
    }
}
