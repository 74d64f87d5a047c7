//! Decides which test runs where and when, and reports what happens as events.

mod column;
mod event;
mod limits;
mod plan;
mod round;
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
use tokio_util::sync::CancellationToken;

use crate::{
    binaries::Store,
    diff::Transcript,
    results::{Entry, FORMAT, Results, Shard, ShardInfo, SuiteInfo, TestInfo, line_up},
    suite::Body,
};

/// What every column of a run shares.
pub struct Run {
    pub plan: Plan,
    pub store: Arc<Store>,
    pub limits: Limits,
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
            if run.plan.shard.is_some() && !matches!(job.test.body, Body::Steps(_)) {
                unsettled.extend(entries);
            }
        }
        let shard = run.plan.shard.map(|shard| ShardInfo { shard, plan: run.plan.digest(), entries: unsettled });
        let suites = run.plan.suites.iter().map(|suite| SuiteInfo {
            name: suite.name.clone(),
            description: suite.description.clone(),
            install: suite.tests.iter().any(|test| matches!(test.body, Body::Install(_))),
            tests: (suite.tests.iter())
                .map(|test| TestInfo { name: test.name.clone(), description: test.description.clone() })
                .collect(),
        });
        Results { format: FORMAT, started_at: Some(started_at), shard, clusters, suites: suites.collect(), results }
    }
}
