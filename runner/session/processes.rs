//! The processes that a session keeps running.

use std::sync::Arc;

use futures::{StreamExt, future::join_all, stream::FuturesUnordered};

use super::{Background, Failure, NotPassed, Testbed};
use crate::{
    host::ProcessTree,
    model::{Fault, Place},
};

/// A session's own processes, and those of its setup. A clone shares them.
#[derive(Clone, Default)]
pub struct Processes {
    background: Vec<Arc<Background>>,
    /// Commands that have ended, and have left something running.
    lingering: Vec<Arc<ProcessTree>>,
}

impl Processes {
    pub fn add(&mut self, process: Background) -> Arc<Background> {
        let process = Arc::new(process);
        self.background.push(process.clone());
        process
    }

    /// The background processes that are up and ready.
    pub fn running(&self) -> Self {
        let background = self.background.iter().filter(|process| process.is_running()).cloned().collect();
        Self { background, lingering: Vec::new() }
    }

    /// Restarts the background processes that are no longer up and ready.
    pub async fn resume(&self, testbed: &Testbed) -> Result<(), Fault> {
        for process in &self.background {
            process.resume(testbed).await?;
        }
        Ok(())
    }

    pub(super) fn vital_names(&self) -> Vec<&str> {
        self.background
            .iter()
            .filter(|process| process.is_vital())
            .map(|process| &*process.name)
            .collect()
    }

    /// The latest process of that name.
    pub fn named(&self, name: &str) -> Option<Arc<Background>> {
        self.background.iter().rfind(|process| process.name == name).cloned()
    }

    /// Keeps what a command left running alive until the session ends.
    pub fn let_linger(&mut self, tree: ProcessTree) {
        self.lingering.extend(tree.is_alive().then(|| Arc::new(tree)));
    }

    pub(super) fn absorb(&mut self, other: Self) {
        self.background.extend(other.background);
        self.lingering.extend(other.lingering);
    }

    pub fn is_empty(&self) -> bool {
        self.background.is_empty() && self.lingering.is_empty()
    }

    pub(super) fn is_any_alive(&self) -> bool {
        self.background.iter().any(|process| process.is_alive()) || self.lingering.iter().any(|tree| tree.is_alive())
    }

    /// Ends the processes that no other session has, and waits until they are gone.
    pub(super) async fn stop(self) {
        let background: Vec<_> = self.background.into_iter().filter_map(Arc::into_inner).collect();
        let lingering: Vec<_> = self.lingering.into_iter().filter_map(Arc::into_inner).collect();
        tokio::join!(
            join_all(background.iter().map(Background::stop)),
            join_all(lingering.iter().map(ProcessTree::stop))
        );
    }

    /// The failure that the end of a vital process causes, if one has ended.
    pub fn death(&self) -> Option<Box<Failure>> {
        self.background.iter().find_map(|process| process.death())
    }

    /// Like [`Self::death`], for a test with no steps, whose vital processes can only be from the matrix file's setup.
    pub fn check_alive(&self) -> Result<(), NotPassed> {
        self.death().map_or(Ok(()), |death| Err(death.at(&Place::whole("matrix.yaml"))))
    }

    /// Gives up `work` if a vital process ends.
    pub async fn while_alive<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        let mut deaths: FuturesUnordered<_> = self.background.iter().map(|process| process.died()).collect();
        tokio::select! {
            done = work => Some(done),
            Some(()) = deaths.next() => None,
        }
    }

    /// The end of each log that may explain a failure.
    pub(super) fn logs(&self) -> Vec<String> {
        self.background.iter().filter_map(|process| process.log_for_failure()).collect()
    }
}
