//! Keeps a restart or an upgrade away from other tests, without making its whole test run alone.

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering},
};

use tokio::sync::{OwnedRwLockReadGuard, RwLock};

use crate::model::Fault;

#[derive(Default)]
pub struct Gate {
    lock: Arc<RwLock<()>>,
    restarts: AtomicU64,
}

/// The apiserver stays up while anyone holds a permit.
#[derive(Clone)]
pub struct Permit(#[expect(dead_code, reason = "held for its lock")] Arc<OwnedRwLockReadGuard<()>>);

impl Gate {
    pub async fn enter(&self) -> Permit {
        Permit(Arc::new(self.lock.clone().read_owned().await))
    }

    /// Runs `restart` once every other test has ended or is waiting here too. Tests that wait together share a restart.
    pub async fn alone(
        &self,
        permit: &mut Option<Permit>,
        restart: impl Future<Output = Result<(), Fault>>,
    ) -> Result<(), Fault> {
        let before = self.restarts.load(Ordering::SeqCst);
        *permit = None;
        let alone = self.lock.clone().write_owned().await;
        if self.restarts.load(Ordering::SeqCst) == before {
            restart.await?;
            self.restarts.fetch_add(1, Ordering::SeqCst);
        }
        *permit = Some(Permit(Arc::new(alone.downgrade())));
        Ok(())
    }
}
