//! Decides which test runs where and when, and reports what happens as events.

mod column;
mod event;
mod health;
mod limits;
mod plan;
mod round;
mod supply;
mod verdict;

use std::{
    path::PathBuf,
    sync::{Arc, mpsc},
    time::{Duration, SystemTime},
};

pub use event::{Event, Events};
use futures::future::join_all;
pub use limits::Limits;
pub use plan::{Plan, PlannedColumn, Rerun};
use rayon::prelude::*;
pub use supply::Supply;
use tokio_util::sync::CancellationToken;

use crate::{
    binaries::Store,
    diff::Transcript,
    results::{Cell, ClusterInfo, Entry, FORMAT, Results, Shard, ShardInfo, line_up},
    secrets,
};

/// What every column of a run shares.
pub struct Run {
    pub plan: Plan,
    pub store: Arc<Store>,
    pub limits: Limits,
    /// How many more times a test that fails is tried.
    pub retries: u8,
    pub supply: Supply,
    pub logs: PathBuf,
    pub events: Events,
    pub interrupt: CancellationToken,
    /// Where the server's answers go, if they are wanted.
    pub transcripts: Option<mpsc::Sender<Transcript>>,
}

impl Run {
    /// Runs the whole plan. Every cell gets a result, whatever goes wrong.
    pub async fn execute(self) -> Results {
        let began = SystemTime::now();
        let started_at = humantime::format_rfc3339_seconds(began).to_string();
        let run = &self;
        let shares = run.plan.share(run.plan.shard.unwrap_or(Shard::WHOLE));
        run.events
            .send(Event::Started { columns: shares.len(), cells: shares.iter().map(|(_, jobs)| jobs.len()).sum() });

        let columns = shares.iter().map(|(planned, jobs)| column::run(run, planned, jobs));
        let (clusters, mut by_column): (Vec<_>, Vec<_>) = join_all(columns).await.into_iter().unzip();
        // A file's time is coarser than the clock's.
        let logs = clusters.par_iter().filter_map(|cluster: &ClusterInfo| cluster.logs.as_ref());
        logs.for_each(|folder| secrets::redact_logs(folder.as_ref(), began - Duration::from_secs(2)));
        let (mut results, mut unsettled) = (Vec::new(), Vec::new());
        for job in run.plan.jobs() {
            let mut entries: Vec<Entry> =
                by_column.iter_mut().filter_map(|entries| entries.remove(&job.index)).collect();
            entries.iter_mut().for_each(|entry| entry.each_cell(Cell::redact));
            results.extend(line_up(&entries));
            if run.plan.shard.is_some() && job.suite.finds_its_rows() {
                unsettled.extend(entries);
            }
        }
        let shard = run.plan.shard.map(|shard| ShardInfo { shard, plan: run.plan.digest(), entries: unsettled });
        let suites = run.plan.suites.iter().map(|suite| suite.info()).collect();
        Results { format: FORMAT, started_at: Some(started_at), shard, clusters, suites, results }
    }
}
