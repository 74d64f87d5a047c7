//! What a cluster has for one run of a test under `--faults`.

use std::{
    convert::Infallible,
    sync::{Arc, Weak},
    time::Duration,
};

use parking_lot::Mutex;

use super::{Background, StepError, Testbed};
use crate::{
    model::Fault,
    proxy::{Backlog, Injector, Proxy},
};

const POLL: Duration = Duration::from_millis(10);

#[derive(Default)]
pub struct FaultRig {
    pub injector: Arc<Injector>,
    processes: Mutex<Vec<Weak<Background>>>,
    backlogs: Mutex<Vec<Backlog>>,
}

impl FaultRig {
    pub fn add(&self, process: &Arc<Background>) {
        self.processes.lock().push(Arc::downgrade(process));
    }

    /// Gives a port that leads to a process's `port`, and stays open while the process restarts.
    pub fn backlog(&self, port: u16) -> Result<u16, Fault> {
        let backlog = Backlog::before(port)?;
        let own = backlog.port;
        self.backlogs.lock().push(backlog);
        Ok(own)
    }

    /// The proxies of the processes that no step has stopped.
    pub fn proxies(&self) -> Vec<Arc<Proxy>> {
        self.all()
            .iter()
            .filter(|process| process.is_running())
            .filter_map(|process| Some(process.kubelet.as_ref()?.proxy.clone()))
            .collect()
    }

    /// Does a kubelet's part, for as long as it is polled.
    pub async fn keep_running(&self, testbed: &Testbed) -> Result<Infallible, StepError> {
        loop {
            for process in self.all() {
                process.revive(testbed).await?;
            }
            if self.proxies().iter().any(|proxy| proxy.is_restarting()) {
                self.injector.restart_quiet();
            }
            tokio::time::sleep(POLL).await;
        }
    }

    fn all(&self) -> Vec<Arc<Background>> {
        self.processes.lock().iter().filter_map(Weak::upgrade).collect()
    }
}
