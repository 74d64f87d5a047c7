//! A kubelet's part for one process under `--faults`: when it is started again, and how soon.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering},
    },
    time::Duration,
};

use crate::{host::ProcessTree, model::Fault, proxy::Proxy};

/// Each waits longer than the last, so that they outlast the fault.
const MOST_RESTARTS: u32 = 8;
const RESTART_PAUSE: Duration = Duration::from_millis(200);

pub(super) struct Kubelet {
    pub proxy: Arc<Proxy>,
    restarts: AtomicU32,
}

impl Kubelet {
    pub fn new(proxy: Proxy) -> Self {
        Self { proxy: Arc::new(proxy), restarts: AtomicU32::new(0) }
    }

    /// An exit before the fault is the process's own failure.
    pub fn forgives_exit(&self) -> bool {
        self.proxy.injector().has_fired() && self.restarts.load(Ordering::SeqCst) < MOST_RESTARTS
    }

    /// Whether a fault is to kill the process, or has made it exit.
    pub fn is_restart_due(&self, tree: &ProcessTree) -> bool {
        self.proxy.is_down() || (tree.exit().is_some() && self.forgives_exit())
    }

    /// Returns when the next process may start.
    pub async fn kill(&self, tree: &ProcessTree) -> Result<(), Fault> {
        self.proxy.ask_for_crash();
        self.proxy.injector().restart_quiet();
        tree.kill().await;
        tokio::time::sleep(RESTART_PAUSE * self.restarts.fetch_add(1, Ordering::SeqCst)).await;
        self.proxy.prepare_restart().await
    }
}
