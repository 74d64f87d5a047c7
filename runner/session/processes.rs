//! The processes that a session keeps running.

use std::{
    fs::File,
    path::{Path, PathBuf},
    process::Stdio,
    sync::Arc,
};

use futures::{StreamExt, stream::FuturesUnordered};
use tokio::{process::Command, sync::watch};
use tokio_util::task::AbortOnDropHandle;

use super::{Halt, Miss, Stopped, machine};
use crate::{
    host::{Process, describe_exit, log_tail},
    model::{Doing, Place, Shortage},
    results::Exchange,
};

#[derive(Default)]
pub struct Processes {
    /// Its own, and those of its setup.
    background: Vec<Arc<Background>>,
    /// The groups of commands that have ended, and may have left something running.
    lingering: Vec<Process>,
}

/// A process that runs until the last session that has it ends.
pub struct Background {
    name: String,
    log: PathBuf,
    /// Whether its end fails the tests.
    vital: bool,
    /// How it ended, once it has.
    exit: watch::Receiver<Option<Ending>>,
    _supervisor: AbortOnDropHandle<()>,
}

#[derive(Clone)]
struct Ending {
    how: String,
    shortage: Option<Shortage>,
}

impl Processes {
    /// Those that go on running for another session.
    pub fn inherit(&self) -> Self {
        Self { background: self.background.clone(), lingering: Vec::new() }
    }

    /// Starts a process whose end fails the tests, such as the controller under test.
    pub fn start_vital(&mut self, name: &str, command: Command, log: PathBuf) -> Result<Arc<Background>, Halt> {
        self.start(name, command, log, true)
    }

    /// Starts a process that may end.
    pub fn start_optional(&mut self, name: &str, command: Command, log: PathBuf) -> Result<(), Halt> {
        self.start(name, command, log, false).map(drop)
    }

    /// Keeps what `process` left running alive until the session ends.
    pub fn let_linger(&mut self, process: Process) {
        self.lingering.push(process);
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
        let mut deaths: FuturesUnordered<_> = self.background.iter().map(|process| process.died()).collect();
        tokio::select! {
            done = work => Some(done),
            Some(()) = deaths.next() => None,
        }
    }

    /// How each optional process that has ended did so, with the end of its log.
    pub(super) fn exits(&self) -> impl Iterator<Item = String> {
        self.background.iter().filter(|process| !process.vital).filter_map(|process| {
            let Ending { how, .. } = process.exit.borrow().clone()?;
            Some(format!("{} {how} in the background\n{}", process.name, log_tail(&process.log).unwrap_or_default()))
        })
    }

    fn start(&mut self, name: &str, mut command: Command, log: PathBuf, vital: bool) -> Result<Arc<Background>, Halt> {
        let file = File::create(&log).and_then(|file| Ok((file.try_clone()?, file)));
        let (stdout, stderr) = file.doing(format_args!("write {}", log.display()))?;
        command.stdin(Stdio::null()).stdout(stdout).stderr(stderr);
        let spawned = Process::spawn(&mut command);
        let mut process = spawned.map_err(|cause| -> Halt {
            match machine::fault_of_start(command.as_std().get_program(), &cause) {
                Some(fault) => fault.context(format_args!("cannot start {name}")).into(),
                None => Miss::new(format!("cannot start it: {cause}")).into(),
            }
        })?;
        let its_log = log.clone();
        let (exited, exit) = watch::channel(None);
        let supervisor = tokio::spawn(async move {
            let ending = match process.wait().await {
                Ok(status) => Ending {
                    how: describe_exit(status),
                    shortage: process.shortage(status, &log_tail(&its_log).unwrap_or_default()),
                },
                Err(cause) => Ending { how: format!("was lost: {cause}"), shortage: None },
            };
            exited.send_replace(Some(ending));
            // Its own children may go on.
            std::future::pending().await
        });
        let _supervisor = AbortOnDropHandle::new(supervisor);
        let background = Arc::new(Background { name: name.to_owned(), log, vital, exit, _supervisor });
        self.background.push(background.clone());
        Ok(background)
    }
}

impl Background {
    pub fn log(&self) -> &Path {
        &self.log
    }

    pub fn death(&self) -> Option<Box<Miss>> {
        let Ending { how, shortage } = self.exit.borrow().clone().filter(|_| self.vital)?;
        let mut miss = self.miss(format!("{} {how}", self.name));
        miss.machine_fault = shortage.map(Shortage::fault);
        Some(miss)
    }

    /// A miss that shows the end of its log.
    pub fn miss(&self, message: impl Into<String>) -> Box<Miss> {
        let answer = log_tail(&self.log).unwrap_or_default();
        Miss::new(message).with_exchange(Exchange { request: self.log.display().to_string(), answer })
    }

    async fn died(&self) {
        let _ = self.exit.clone().wait_for(|exit| exit.is_some() && self.vital).await;
    }
}
