//! The one stream on which work reports what happens. Results are folded from it, and progress is shown from it.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
    time::Duration,
};

use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

use super::{Cell, ClusterInfo, Entry, Fingerprints, ShardInfo, SuiteInfo, Tally, Transcript};
use crate::model::Column;

#[derive(Debug)]
pub enum Event {
    Download {
        file: String,
        progress: DownloadProgress,
    },
    Notice(String),
    Warning {
        column: Option<Column>,
        text: String,
    },
    /// A first signal has come, and the work is winding down.
    Interrupted,
    RunStarted(RunInfo),
    Booting(Column),
    Ready {
        column: Column,
        /// `None` for a warm cluster.
        took: Option<Duration>,
    },
    /// The cluster did not start, or was lost.
    Broken {
        column: Column,
        cause: String,
    },
    /// One attempt at a test, an input or a command. `column` and `job` are positions in the plan.
    JobFinished {
        column: usize,
        job: usize,
        entry: Entry,
    },
    /// The clean runs are done, and this many faults follow.
    FaultsPlanned {
        column: Column,
        count: usize,
    },
    /// One fault of that job, or what is to be said of its faults as a whole.
    FaultFinished {
        column: usize,
        job: usize,
        cell: Box<Cell>,
    },
    /// Warnings for the job's latest attempt.
    CleanupWarnings {
        column: usize,
        job: usize,
        warnings: Vec<String>,
    },
    Recorded(Transcript),
    /// By column and job. Jobs whose inputs changed during the run are left out.
    Fingerprinted(BTreeMap<(usize, usize), Fingerprints>),
    /// `cluster` has the version as the server reported it, which may say more than the plan did.
    ColumnFinished {
        column: usize,
        cluster: ClusterInfo,
        tally: Tally,
    },
    /// The last event.
    End,
}

#[derive(Debug, Clone)]
pub struct RunInfo {
    /// RFC 3339.
    pub started_at: String,
    pub suites: Vec<SuiteInfo>,
    pub shard: Option<ShardInfo>,
    /// The jobs whose rows are known only once they have run.
    pub jobs_finding_rows: BTreeSet<usize>,
    pub unreachable_sources: BTreeSet<String>,
    pub columns: usize,
    /// The total over all columns.
    pub jobs: usize,
}

/// The progress of one download.
#[derive(Debug, Clone, Copy)]
pub enum DownloadProgress {
    Started { bytes: Option<u64> },
    Received { bytes: u64 },
    Unpacking,
    Ended,
}

#[derive(Clone)]
pub struct Events(UnboundedSender<Event>);

impl Events {
    pub fn channel() -> (Self, UnboundedReceiver<Event>) {
        let (sender, receiver) = unbounded_channel();
        (Self(sender), receiver)
    }

    /// A run does not depend on anyone listening.
    pub fn send(&self, event: Event) {
        let _ = self.0.send(event);
    }

    pub fn notice(&self, text: impl fmt::Display) {
        self.send(Event::Notice(text.to_string()));
    }

    pub fn warn(&self, text: impl fmt::Display) {
        self.send(Event::Warning { column: None, text: text.to_string() });
    }

    pub fn warn_about(&self, column: &Column, text: impl fmt::Display) {
        self.send(Event::Warning { column: Some(column.clone()), text: text.to_string() });
    }
}
