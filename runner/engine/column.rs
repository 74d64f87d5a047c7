//! One column's life: what it skips or reuses, the lanes that run the rest, retries, and all that it reports.

use std::{
    cell::{Cell, RefCell},
    collections::BTreeMap,
    sync::Arc,
    time::Duration,
};
use tracing::debug;

use futures::future::join_all;

use super::{RunContext, queue::Queue, verdict, worker::Worker};
use crate::{
    model::{Column, Fault, ProviderKind, ServerVersion},
    plan::{Audience, ColumnJobs, Job, PlannedColumn},
    results::{CallRecord, ClusterInfo, Entries, Entry, Event, Status, Transcript},
    session::{LogDir, NotPassed, RowResult, Session},
};

/// Its lanes run in one task, and share it.
pub(super) struct ColumnRun<'a> {
    pub run: &'a RunContext<'a>,
    pub planned: &'a PlannedColumn,
    /// Its position in the run.
    index: usize,
    /// With the version as the server reports it, once it has.
    column: RefCell<Column>,
    /// What it has reported so far, to decide on retries and on keeping logs.
    reported: RefCell<Entries>,
    record: RefCell<CallRecord>,
    retries_done: Cell<u8>,
}

impl<'a> ColumnRun<'a> {
    /// Reports every job at least once. `reused` is by a job's index, and `workers` is how many clusters it may have at once.
    pub async fn run(
        run: &'a RunContext<'a>,
        index: usize,
        ColumnJobs { planned, jobs }: &'a ColumnJobs<'a>,
        mut reused: BTreeMap<usize, Entry>,
        workers: usize,
    ) {
        let this = Self {
            run,
            planned,
            index,
            column: planned.column.clone().into(),
            reported: RefCell::default(),
            record: RefCell::default(),
            retries_done: Cell::new(0),
        };
        let mut runnable = Vec::new();
        for job in jobs {
            match planned.skip_reason(job, &run.plan.setup) {
                Some(reason) => this.report(job, Err(NotPassed::Skipped(reason)), Duration::ZERO),
                None if let Some(entry) = reused.remove(&job.index) => {
                    entry
                        .cells()
                        .first()
                        .into_iter()
                        .for_each(|cell| this.note_version(cell.column.version.clone()));
                    this.report_entry(job, entry);
                }
                None => runnable.push(job.clone()),
            }
        }
        let mut logs = None;
        if let Err(fault) = this.run_jobs(&runnable, workers, &mut logs).await {
            if !run.engine.interrupt.is_received() {
                this.report_broken(&fault);
            }
            for job in runnable.iter().filter(|job| !this.has_reported(job)) {
                this.report(job, Err(NotPassed::Fault(fault.clone())), Duration::ZERO);
            }
        }
        let logs = logs.map(|dir| dir.published().display().to_string());
        let cluster = ClusterInfo { logs, record: this.record.take(), ..ClusterInfo::new(this.column()) };
        run.events
            .send(Event::ColumnFinished { column: index, cluster, tally: this.reported.take().tally() });
    }

    async fn run_jobs(&self, jobs: &[Job], workers: usize, log_dir: &mut Option<Arc<LogDir>>) -> Result<(), Fault> {
        if jobs.is_empty() {
            return Ok(());
        }
        let RunContext { engine, limits, .. } = self.run;
        engine.interrupt.unless_received(self.planned.prepare(&engine.store)).await?;
        let _permit = engine
            .interrupt
            .unless_received(async { Ok::<_, Fault>(limits.clusters.acquire().await) })
            .await?;
        let logs = log_dir.insert(Arc::new(LogDir::create(self.run.logs.join(self.planned.column.id()))?));

        let mut jobs_left = jobs.to_vec();
        loop {
            let queue = Queue::new(jobs_left, limits.tests, self.planned.column.upgraded_from.is_some());
            let workers = if self.can_spread() { workers.min(queue.most_workers()) } else { 1 };
            let permits: Vec<_> = (1..workers).map_while(|_| limits.clusters.try_acquire().ok()).collect();
            let queue = RefCell::new(queue);
            let worker = |number| Worker::new(self, logs.clone(), number).run(&queue);
            join_all((0..=permits.len()).map(worker)).await.into_iter().collect::<Result<(), _>>()?;
            // For what a further lane has given back.
            worker(0).await?;
            jobs_left = jobs.iter().filter(|job| self.went_wrong(job)).cloned().collect();
            if jobs_left.is_empty() || self.is_last_attempt() {
                return Ok(());
            }
            self.retries_done.update(|count| count + 1);
        }
    }

    /// Two clusters in containers, or two runs of a setup, may want the same ports of the host. A warm cluster is quicker than any boot.
    fn can_spread(&self) -> bool {
        let RunContext { engine, plan, .. } = self.run;
        self.planned.column.provider == ProviderKind::Native
            && !plan.setup.steps.as_ref().is_some_and(|setup| setup.starts_processes())
            && !engine.pool.may_lend(self.planned)
    }

    pub fn column(&self) -> Column {
        self.column.borrow().clone()
    }

    pub fn note_version(&self, version: ServerVersion) {
        self.column.borrow_mut().version = version;
    }

    pub fn note_calls(&self, record: CallRecord) {
        self.record.borrow_mut().absorb(record);
    }

    pub fn is_retrying(&self) -> bool {
        self.retries_done.get() > 0
    }

    pub fn is_last_attempt(&self) -> bool {
        self.retries_done.get() == self.run.engine.retries
    }

    pub fn has_reported(&self, job: &Job) -> bool {
        self.reported.borrow().contains(job.index)
    }

    pub fn has_status(&self, job: &Job, status: Status) -> bool {
        self.reported.borrow().has_status(job.index, status)
    }

    pub fn needs_attention(&self) -> bool {
        self.reported.borrow().tally().statuses().any(Status::needs_attention)
    }

    fn went_wrong(&self, job: &Job) -> bool {
        self.has_status(job, Status::Failed) || self.has_status(job, Status::Error)
    }

    pub fn report(&self, job: &Job, outcome: Result<Vec<RowResult>, NotPassed>, took: Duration) {
        self.report_entry(
            job,
            verdict::entry(job, &self.column(), self.planned.capabilities(&job.suite), outcome, took),
        );
    }

    fn report_entry(&self, job: &Job, mut entry: Entry) {
        entry.each_cell(|cell| {
            let (rule, reused) = (serde_json::json!(cell.rule), cell.reused_from.is_some());
            debug!(%rule, reused, "{}: {}/{}: {}", cell.column, cell.suite, cell.test, cell.status);
            if !matches!(cell.status, Status::Passed | Status::Skipped) {
                let command = |audience| Some(self.run.plan.rerun.command(self.planned, job, audience));
                cell.rerun = command(Audience::Public);
                cell.full_rerun = command(Audience::User);
            }
        });
        self.reported.borrow_mut().record(job.index, entry.clone());
        self.run.events.send(Event::JobFinished { column: self.index, job: job.index, entry });
    }

    /// Adds to what has been reported for the job with that index.
    pub fn warn_on(&self, job: usize, warnings: Vec<String>) {
        if !warnings.is_empty() {
            self.run.events.send(Event::CleanupWarnings { column: self.index, job, warnings });
        }
    }

    pub fn warn(&self, text: impl std::fmt::Display) {
        self.run.events.warn_about(&self.column(), text);
    }

    pub fn report_broken(&self, fault: &Fault) {
        self.run
            .events
            .send(Event::Broken { column: self.column(), cause: fault.message.clone() });
    }

    pub fn report_answers(&self, suite: &str, test: &str, session: &mut Session) {
        if self.run.engine.records {
            self.run.events.send(Event::Recorded(Transcript {
                column: self.column(),
                suite: suite.to_owned(),
                test: test.to_owned(),
                observations: std::mem::take(&mut session.observations),
            }));
        }
    }

    /// Gives whether `--keep` applies to the job, whose objects must then be left as they are.
    pub fn keep_if_failed(&self, job: &Job, session: &Session) -> bool {
        if !self.run.engine.pool.keep_on_failure || !self.has_status(job, Status::Failed) {
            return false;
        }
        if !job.suite.finds_its_rows() {
            let name = format!("{}/{}", job.suite.name, job.test.name);
            let namespace = session.namespace.name();
            self.run
                .events
                .notice(format_args!("{}: {name} is left in the namespace {namespace}", self.column()));
        }
        true
    }
}
