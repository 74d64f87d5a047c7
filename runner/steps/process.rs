//! The `stop` and `restart` steps for a started process.

use std::sync::Arc;

use crate::session::{Background, Failure, Session, StepError, StepState};

pub(super) async fn stop(name: &str, session: &Session, state: &mut StepState) -> Result<(), StepError> {
    state.activity = format!("stop {name}");
    started(name, session)?.stop().await;
    Ok(())
}

pub(super) async fn restart(name: &str, session: &Session, state: &mut StepState) -> Result<(), StepError> {
    state.activity = format!("restart {name}");
    started(name, session)?.restart(&session.testbed, state).await
}

/// Its `start` may be for other versions, or may have come after a failure.
fn started(name: &str, session: &Session) -> Result<Arc<Background>, Box<Failure>> {
    session.processes.named(name).ok_or_else(|| Failure::new("no step has started it"))
}
