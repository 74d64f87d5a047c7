//! A process that runs until the last session that has it ends.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use async_trait::async_trait;
use tokio::sync::watch;

use super::{Failure, Limit, StepError, StepState, Testbed, kubelet::Kubelet};
use crate::{
    host::{LogPath, ProcessExit, ProcessTree, describe_exit, live_log_tail, log_tail, timeout},
    model::{Fault, Shortage, Timeout},
    proxy::Proxy,
    results::{Exchange, Peer},
};

pub struct Background {
    pub name: String,
    pub log: LogPath,
    /// Set for a vital process: a controller under test, whose exit fails the tests.
    launcher: Option<Box<dyn Launcher>>,
    /// `None` while a step has stopped the process.
    tree: watch::Sender<Option<Arc<ProcessTree>>>,
    is_ready: AtomicBool,
    /// Set under `--faults`.
    pub(super) kubelet: Option<Kubelet>,
    /// Keeps a step from stopping the process in the middle of [`Self::revive`].
    turn: tokio::sync::Mutex<()>,
}

/// Starts a process, as often as it is asked to.
#[async_trait]
pub trait Launcher: Send + Sync {
    async fn spawn(&self, log: &LogPath, testbed: &Testbed) -> Result<ProcessTree, StepError>;

    /// Gives `process` its tree, and waits until it is ready.
    async fn launch(&self, process: &Background, testbed: &Testbed, state: &mut StepState) -> Result<(), StepError>;

    /// Whether a process that is ready, and has made no call that the audit log shows, is idle and not just unseen.
    fn is_known_by_readiness(&self) -> bool;

    /// The time-out of the first start.
    fn timeout(&self) -> Timeout;
}

impl Background {
    /// A process whose exit is no failure.
    pub fn optional(name: String, log: LogPath, tree: ProcessTree) -> Self {
        Self { tree: watch::Sender::new(Some(Arc::new(tree))), is_ready: true.into(), ..Self::new(name, log) }
    }

    /// A process whose exit fails the tests. It does not run until [`Self::restart`].
    pub fn vital(name: String, log: LogPath, launcher: impl Launcher + 'static, proxy: Option<Proxy>) -> Self {
        Self { launcher: Some(Box::new(launcher)), kubelet: proxy.map(Kubelet::new), ..Self::new(name, log) }
    }

    fn new(name: String, log: LogPath) -> Self {
        let (launcher, tree, is_ready, kubelet, turn) = Default::default();
        Self { name, log, launcher, tree, is_ready, kubelet, turn }
    }

    pub fn adopt(&self, tree: ProcessTree) {
        self.tree.send_replace(Some(Arc::new(tree)));
    }

    /// Returns once the process and its descendants are gone.
    pub async fn stop(&self) {
        let _turn = self.turn.lock().await;
        self.is_ready.store(false, Ordering::SeqCst);
        if let Some(tree) = self.tree.send_replace(None) {
            tree.stop().await;
        }
    }

    pub async fn restart(&self, testbed: &Testbed, state: &mut StepState) -> Result<(), StepError> {
        let Some(launcher) = &self.launcher else { return Ok(()) };
        self.stop().await;
        if let Some(kubelet) = &self.kubelet {
            kubelet.proxy.prepare_restart().await?;
        }
        launcher.launch(self, testbed, state).await?;
        self.is_ready.store(true, Ordering::SeqCst);
        Ok(())
    }

    pub(super) async fn revive(&self, testbed: &Testbed) -> Result<(), StepError> {
        let (Some(launcher), Some(kubelet)) = (&self.launcher, &self.kubelet) else { return Ok(()) };
        let _turn = self.turn.lock().await;
        let Some(tree) = self.tree.borrow().clone().filter(|tree| kubelet.is_restart_due(tree)) else { return Ok(()) };
        self.tree.send_replace(None);
        kubelet.kill(&tree).await?;
        self.adopt(launcher.spawn(&self.log, testbed).await?);
        Ok(())
    }

    fn may_be_revived(&self) -> bool {
        self.kubelet.as_ref().is_some_and(Kubelet::forgives_exit)
    }

    /// Restarts the process if a test has left it stopped, dead or not yet ready.
    pub(super) async fn resume(&self, testbed: &Testbed) -> Result<(), Fault> {
        let Some(time) = self.launcher.as_ref().map(|launcher| launcher.timeout()) else { return Ok(()) };
        if self.is_running() {
            return Ok(());
        }
        let mut state = StepState::new(Limit::after(time));
        let failure = match timeout(time.0, self.restart(testbed, &mut state)).await {
            Ok(Ok(()) | Err(StepError::Skipped(_))) => return Ok(()),
            Ok(Err(StepError::Fault(fault))) => return Err(fault),
            Ok(Err(StepError::Failed(failure))) => failure,
            Ok(Err(StepError::TimedOut)) | Err(_) => state.out_of_time(),
        };
        let fault = Fault::exited(format!("{} did not start again after a test: {}", self.name, failure.message));
        Err(fault.with_log(failure.exchange.map(|exchange| exchange.answer)))
    }

    pub fn is_known_by_readiness(&self) -> bool {
        self.launcher.as_ref().is_some_and(|launcher| launcher.is_known_by_readiness())
    }

    pub(super) fn is_vital(&self) -> bool {
        self.launcher.is_some()
    }

    pub fn is_running(&self) -> bool {
        self.is_ready.load(Ordering::SeqCst) && self.exit().is_none()
    }

    pub(super) fn is_alive(&self) -> bool {
        self.tree.borrow().as_ref().is_some_and(|tree| tree.is_alive())
    }

    /// Resolves when a vital process exits, unless a step has stopped it.
    pub(super) async fn died(&self) {
        let mut trees = self.tree.subscribe();
        loop {
            let tree = trees.borrow_and_update().clone().filter(|_| self.launcher.is_some());
            let exited = async {
                if let Some(tree) = &tree {
                    tree.exited().await;
                }
                if tree.is_none() || self.may_be_revived() {
                    std::future::pending::<()>().await;
                }
            };
            tokio::select! {
                biased;
                _ = trees.changed() => {}
                () = exited => return,
            }
        }
    }

    pub fn death(&self) -> Option<Box<Failure>> {
        let exit = self.exit().filter(|_| self.launcher.is_some())?;
        let mut failure = self.failure(format!("{} {}", self.name, describe_exit(exit.status)));
        failure.machine_fault = exit.shortage.map(Shortage::fault);
        Some(failure)
    }

    /// A failure that shows the end of the process's log.
    pub fn failure(&self, message: impl Into<String>) -> Box<Failure> {
        let log = if self.exit().is_some() { log_tail(&self.log.path) } else { live_log_tail(&self.log.path) };
        let request = self.log.published.display().to_string();
        Failure::new(message).with_exchange(Exchange { peer: Peer::Process, request, answer: log.unwrap_or_default() })
    }

    /// The log of a vital process that still runs, or of an optional one that has exited. [`Self::death`] has its own.
    pub(super) fn log_for_failure(&self) -> Option<String> {
        let name = &self.name;
        match (&self.launcher, self.exit()) {
            (Some(_), None) => {
                let file = self.log.published.file_name()?.display();
                Some(format!("the end of {name}'s log ({file}):\n{}", live_log_tail(&self.log.path)?))
            }
            (None, Some(exit)) => {
                let log = log_tail(&self.log.path).unwrap_or_default();
                Some(format!("{name} {} in the background\n{log}", describe_exit(exit.status)))
            }
            _ => None,
        }
    }

    fn exit(&self) -> Option<ProcessExit> {
        self.tree.borrow().as_ref()?.exit().filter(|_| !self.may_be_revived())
    }
}
