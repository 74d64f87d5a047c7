//! The `restart` and `upgrade` steps. Each waits until no other test can be disturbed.

use crate::{model::Fault, session::Session};

pub(super) async fn restart(session: &mut Session) -> Result<(), Fault> {
    let Session { testbed, permits, .. } = session;
    testbed.restart_gate.alone(&mut permits.restart, testbed.restart()).await
}

pub(super) async fn upgrade(session: &mut Session) -> Result<(), Fault> {
    let Session { testbed, permits, .. } = session;
    // A test that restarts first must not be kept waiting by those that are here already.
    permits.restart = None;
    testbed.upgrade_gate.alone(&mut permits.upgrade, testbed.upgrade()).await?;
    permits.restart = Some(testbed.restart_gate.enter().await);
    permits.upgrade = None;
    Ok(())
}
