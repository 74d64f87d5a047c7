//! Keeps a restart or an upgrade away from other tests, without making its whole test run alone.

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering},
};

use tokio::sync::{OwnedRwLockReadGuard, RwLock};

use crate::fault::Fault;

#[derive(Default)]
pub struct Gate {
    lock: Arc<RwLock<()>>,
    restarts: AtomicU64,
}

/// While anyone holds one, the apiserver stays up.
#[derive(Clone)]
pub struct Pass(#[expect(dead_code, reason = "held for its lock")] Arc<OwnedRwLockReadGuard<()>>);

impl Gate {
    pub async fn enter(&self) -> Pass {
        Pass(Arc::new(self.lock.clone().read_owned().await))
    }

    /// Runs `restart` once every other test has ended or is waiting here too. Those that wait together share one.
    pub(super) async fn alone(
        &self,
        pass: &mut Option<Pass>,
        restart: impl Future<Output = Result<(), Fault>>,
    ) -> Result<(), Fault> {
        let before = self.restarts.load(Ordering::SeqCst);
        *pass = None;
        let alone = self.lock.clone().write_owned().await;
        if self.restarts.load(Ordering::SeqCst) == before {
            restart.await?;
            self.restarts.fetch_add(1, Ordering::SeqCst);
        }
        *pass = Some(Pass(Arc::new(alone.downgrade())));
        Ok(())
    }
}
