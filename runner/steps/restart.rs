//! The `stop`, `restart` and `upgrade` steps. Those on the apiserver wait until no other test can be disturbed.

use std::sync::Arc;

use super::StepResult;
use crate::session::{Background, Failure, Session, StepState};

pub(super) async fn stop_process(name: &str, session: &Session, state: &mut StepState) -> StepResult {
    state.activity = format!("stop {name}");
    started(name, session)?.stop().await;
    Ok(())
}

pub(super) async fn restart_process(name: &str, session: &Session, state: &mut StepState) -> StepResult {
    state.activity = format!("restart {name}");
    started(name, session)?.restart(&session.testbed, state).await
}

/// The process's `start` step may be for other versions, or may have come after a failure.
pub(super) fn started(name: &str, session: &Session) -> Result<Arc<Background>, Box<Failure>> {
    session.processes.named(name).ok_or_else(|| Failure::new("no step has started it"))
}

pub(super) async fn restart_apiserver(Session { testbed, permits, .. }: &mut Session) -> StepResult {
    Ok(testbed.restart_gate.alone(&mut permits.restart, testbed.restart()).await?)
}

pub(super) async fn upgrade(Session { testbed, permits, .. }: &mut Session) -> StepResult {
    // A test that restarts first must not be blocked by the tests that already wait for the upgrade.
    permits.restart = None;
    testbed.upgrade_gate.alone(&mut permits.upgrade, testbed.upgrade()).await?;
    permits.restart = Some(testbed.restart_gate.enter().await);
    permits.upgrade = None;
    Ok(())
}
