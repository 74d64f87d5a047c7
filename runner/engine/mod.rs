//! Runs a plan, and reports all that happens as events. Its results are folded from those events alone.

mod batch;
mod campaign;
mod column;
mod health;
mod limits;
mod pool;
mod queue;
mod reuse;
mod setup;
mod shell;
mod trial;
mod trials;
mod verdict;
mod watch;
mod worker;

use std::{
    collections::BTreeMap,
    fs,
    path::Path,
    sync::Arc,
    time::{Duration, SystemTime},
};

use futures::future::join_all;
pub use limits::{Concurrency, Limits};
pub use pool::{Pool, Warmed};
pub use shell::Shell;
use tokio_util::sync::CancellationToken;
pub use watch::Watcher;

use self::column::ColumnRun;
use crate::{
    binaries::Store,
    cluster::container,
    host::{Capacity, Interrupt, LogPath, Scratch, StagedLogs, timeout},
    model::{Fault, FaultContext, Timeout},
    plan::Plan,
    results::{Collected, Collector, EarlierCells, Event, Events, Roles, Shard},
};

/// CI systems kill a job a few seconds after their first signal.
const WIND_DOWN_BEFORE_LOGS: Duration = Duration::from_secs(2);

pub struct Engine {
    pub store: Arc<Store>,
    /// Gets every event of every run.
    pub events: Events,
    pub interrupt: Interrupt,
    pub pool: Pool,
    pub concurrency: Concurrency,
    /// How many more times a test that fails is tried.
    pub retries: u8,
    /// Whether the server's answers are kept, for `diff` and `bisect`.
    pub records: bool,
    /// How long a controller has to remove its finalizers from what a test created.
    pub cleanup_timeout: Timeout,
    /// An earlier run's cells, which may be reused.
    pub earlier: EarlierCells,
    /// For `rbac --verify`: the only roles that each of these users gets.
    pub roles: BTreeMap<String, Roles>,
}

/// What every column of one run shares.
struct RunContext<'a> {
    engine: &'a Engine,
    plan: &'a Plan,
    limits: Limits,
    logs: LogPath,
    events: Events,
}

impl Engine {
    /// Every cell gets a result, whatever goes wrong. Logs go under `out`.
    pub async fn run(&self, plan: &Plan, out: &Path) -> Result<Collected, Fault> {
        let logs = out.join("logs");
        // An unwritable directory is better found before the run than after it.
        let probe = fs::create_dir_all(&logs).and_then(|()| tempfile::tempfile_in(out));
        probe.doing(format_args!("write to {}", out.display()))?;
        self.sweep().await;

        let logs = Arc::new(StagedLogs::new(logs)?);
        let (events, mut stream) = Events::channel();
        let run = RunContext { engine: self, plan, limits: self.limits(plan.columns.len()), logs: logs.root(), events };
        let dispatch = async {
            let mut collector = Collector::default();
            while let Some(event) = stream.recv().await {
                collector.apply(&event);
                self.events.send(event);
            }
            collector
        };
        let ended = CancellationToken::new();
        let columns = async {
            run.all_columns().await;
            ended.cancel();
        };
        let early_logs = async {
            let is_signalled = ended.run_until_cancelled(self.interrupt.token().cancelled()).await.is_some();
            if is_signalled && timeout(WIND_DOWN_BEFORE_LOGS, ended.cancelled()).await.is_err() {
                self.publish(&logs).await;
            }
        };
        let ((), (), collector) = tokio::join!(columns, early_logs, dispatch);

        // The logs go first, since cells may quote what the logs show to be a secret.
        self.publish(&logs).await;
        let collected = collector.finish();
        plan.unused_marks(&collected.results).iter().for_each(|warning| self.events.warn(warning));
        Ok(collected)
    }

    async fn publish(&self, logs: &Arc<StagedLogs>) {
        let logs = logs.clone();
        let faults = tokio::task::spawn_blocking(move || logs.publish()).await.doing("copy the logs");
        for fault in faults.unwrap_or_else(|fault| vec![fault]) {
            self.events.warn(fault);
        }
    }

    pub fn limits(&self, columns: usize) -> Limits {
        Limits::new(Capacity::measure(), self.concurrency, columns)
    }

    /// Removes what runs that were killed have left.
    pub async fn sweep(&self) {
        Scratch::sweep();
        for fault in container::sweep(self.store.cache_dir()).await {
            self.events.warn(format_args!("cannot remove an earlier run's cluster: {fault}"));
        }
    }
}

impl RunContext<'_> {
    /// The stream of events ends when this returns.
    async fn all_columns(self) {
        let Self { engine, plan, .. } = self;
        let began = SystemTime::now();
        let columns = plan.jobs_by_column(plan.shard.unwrap_or(Shard::WHOLE));
        self.events.send(Event::RunStarted(plan.describe(&columns, began)));
        let take_fingerprints = || plan.fingerprints(&columns, engine.cleanup_timeout, engine.retries);
        let mut fingerprints = take_fingerprints();
        let mut runs = Vec::new();
        let mut busy = 0;
        for (index, column) in columns.iter().enumerate() {
            let reused = engine.reusable(plan, column, |job| fingerprints.get(&(index, job.index)).copied());
            busy += usize::from(plan.count_skipped(column) + reused.len() < column.jobs.len());
            runs.push((index, column, reused));
        }
        let workers = self.limits.workers(busy);
        let run = |(index, column, reused)| ColumnRun::run(&self, index, column, reused, workers);
        join_all(runs.into_iter().map(run)).await;
        // A chart that was edited meanwhile may have been installed in either form.
        let now = take_fingerprints();
        fingerprints.retain(|key, before| now.get(key) == Some(before));
        self.events.send(Event::Fingerprinted(fingerprints));
    }
}
