//! Decides which test runs where and when, and reports what happens as events.

mod column;
mod event;
mod limits;
mod plan;
mod round;
mod rows;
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
    results::{FORMAT, Results, SuiteInfo, TestInfo},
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
        let run = Arc::new(self);
        let jobs = run.plan.jobs();
        run.events.send(Event::Started { columns: run.plan.columns.len(), tests: jobs.len() });
        let columns = run.plan.columns.iter().map(|planned| column::run(&run, planned, &jobs));
        let (clusters, by_column): (Vec<_>, Vec<_>) = join_all(columns).await.into_iter().unzip();

        let mut by_column: Vec<_> = by_column.into_iter().map(Vec::into_iter).collect();
        let mut next_job = || by_column.iter_mut().filter_map(Iterator::next).collect::<Vec<_>>();
        let results = jobs.iter().flat_map(|_| rows::line_up(&next_job())).collect();
        let suites = run.plan.suites.iter().map(|suite| SuiteInfo {
            name: suite.name.clone(),
            description: suite.description.clone(),
            install: suite.tests.iter().any(|test| matches!(test.body, Body::Install(_))),
            tests: (suite.tests.iter())
                .map(|test| TestInfo { name: test.name.clone(), description: test.description.clone() })
                .collect(),
        });
        Results { format: FORMAT, started_at: Some(started_at), clusters, suites: suites.collect(), results }
    }
}
