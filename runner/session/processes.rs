//! The processes that a session keeps running.

use std::{path::PathBuf, sync::Arc};

use futures::{StreamExt, future::join_all, stream::FuturesUnordered};

use super::{Miss, Stopped};
use crate::{
    host::{ProcessTree, describe_exit, log_tail},
    model::{Place, Shortage},
    results::Exchange,
};

#[derive(Default)]
pub struct Processes {
    /// Its own, and those of its setup.
    background: Vec<Arc<Background>>,
    /// Commands that have ended, and have left something running. Again with those of its setup.
    lingering: Vec<Arc<ProcessTree>>,
}

/// A process that runs until the last session that has it ends.
pub struct Background {
    pub name: String,
    pub log: PathBuf,
    /// Whether its end fails the tests, as that of the controller under test does.
    pub vital: bool,
    pub tree: ProcessTree,
}

impl Processes {
    /// Those that go on running for another session.
    pub fn inherit(&self) -> Self {
        Self { background: self.background.clone(), lingering: self.lingering.clone() }
    }

    pub fn add(&mut self, process: Background) -> Arc<Background> {
        let process = Arc::new(process);
        self.background.push(process.clone());
        process
    }

    /// Keeps what a command left running alive until the session ends.
    pub fn let_linger(&mut self, tree: ProcessTree) {
        self.lingering.extend(tree.is_alive().then(|| Arc::new(tree)));
    }

    pub(super) fn absorb(&mut self, other: Self) {
        self.background.extend(other.background);
        self.lingering.extend(other.lingering);
    }

    pub(super) fn is_empty(&self) -> bool {
        self.background.is_empty() && self.lingering.is_empty()
    }

    pub(super) fn is_any_alive(&self) -> bool {
        self.background.iter().any(|process| process.tree.is_alive())
            || self.lingering.iter().any(|tree| tree.is_alive())
    }

    /// Ends those that no other session has, and waits until they are gone.
    pub(super) async fn stop(self) {
        let background = self.background.into_iter().filter_map(Arc::into_inner).map(|process| process.tree);
        let trees: Vec<_> = background.chain(self.lingering.into_iter().filter_map(Arc::into_inner)).collect();
        join_all(trees.iter().map(ProcessTree::stop)).await;
    }

    pub(super) fn has_no_background(&self) -> bool {
        self.background.is_empty()
    }

    /// The failure that the end of a vital process causes, if one has ended.
    pub fn death(&self) -> Option<Box<Miss>> {
        self.background.iter().find_map(|process| process.death())
    }

    /// For a test with no step to blame: a vital process can only be from the matrix file's setup.
    pub fn check_alive(&self) -> Result<(), Stopped> {
        self.death().map_or(Ok(()), |death| Err(death.at(&Place::whole("matrix.yaml"))))
    }

    /// Gives up `work` if a vital process ends.
    pub async fn while_alive<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        let mut deaths: FuturesUnordered<_> = self
            .background
            .iter()
            .filter(|process| process.vital)
            .map(|process| process.tree.exited())
            .collect();
        tokio::select! {
            done = work => Some(done),
            Some(_) = deaths.next() => None,
        }
    }

    /// How each optional process that has ended did so, with the end of its log.
    pub(super) fn exits(&self) -> impl Iterator<Item = String> {
        self.background.iter().filter(|process| !process.vital).filter_map(|process| {
            let how = describe_exit(process.tree.exit()?.status);
            Some(format!("{} {how} in the background\n{}", process.name, log_tail(&process.log).unwrap_or_default()))
        })
    }
}

impl Background {
    pub fn death(&self) -> Option<Box<Miss>> {
        let exit = self.tree.exit().filter(|_| self.vital)?;
        let mut miss = self.miss(format!("{} {}", self.name, describe_exit(exit.status)));
        miss.machine_fault = exit.shortage(&log_tail(&self.log).unwrap_or_default()).map(Shortage::fault);
        Some(miss)
    }

    /// A miss that shows the end of its log.
    pub fn miss(&self, message: impl Into<String>) -> Box<Miss> {
        let answer = log_tail(&self.log).unwrap_or_default();
        Miss::new(message).with_exchange(Exchange { request: self.log.display().to_string(), answer })
    }
}
