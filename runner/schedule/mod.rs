//! Decides which test runs where and when, and reports what happens as events.

mod column;
mod event;
mod limits;
mod plan;
mod round;
mod supply;
mod verdict;

use std::{
    path::PathBuf,
    sync::{Arc, mpsc},
    time::SystemTime,
};

pub use event::{Event, Events};
use futures::future::join_all;
pub use limits::Limits;
pub use plan::{Plan, PlannedColumn, Rerun};
pub use supply::Supply;
use tokio_util::sync::CancellationToken;

use crate::{
    binaries::Store,
    diff::Transcript,
    results::{Entry, FORMAT, Results, Shard, ShardInfo, line_up},
};

/// What every column of a run shares.
pub struct Run {
    pub plan: Plan,
    pub store: Arc<Store>,
    pub limits: Limits,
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
        let started_at = humantime::format_rfc3339_seconds(SystemTime::now()).to_string();
        let run = &self;
        let shares = run.plan.share(run.plan.shard.unwrap_or(Shard::WHOLE));
        run.events
            .send(Event::Started { columns: shares.len(), cells: shares.iter().map(|(_, jobs)| jobs.len()).sum() });

        let columns = shares.iter().map(|(planned, jobs)| column::run(run, planned, jobs));
        let (clusters, mut by_column): (Vec<_>, Vec<_>) = join_all(columns).await.into_iter().unzip();
        let (mut results, mut unsettled) = (Vec::new(), Vec::new());
        for job in run.plan.jobs() {
            let entries: Vec<Entry> = by_column.iter_mut().filter_map(|entries| entries.remove(&job.index)).collect();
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
