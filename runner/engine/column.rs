//! Runs one column: what it skips or reuses, the workers that run the rest, retries, and all that it reports.

use std::{
    cell::{Cell, RefCell},
    collections::BTreeMap,
    sync::Arc,
    time::Duration,
};
use tracing::debug;

use futures::{FutureExt, future::join_all};

use super::{RunContext, campaign::Campaign, queue::Queue, verdict, worker::Worker};
use crate::{
    model::{Column, Fault, ProviderKind, ServerVersion},
    plan::{Audience, ColumnJobs, Job, PlannedColumn, Rerun},
    results::{self, CallRecord, ClusterInfo, Entries, Entry, Event, Status, Tally, Transcript},
    session::{LogDir, NotPassed, RowResult, Session},
};

/// A column's workers all run in one task, and share this.
pub(super) struct ColumnRun<'a> {
    pub run: &'a RunContext<'a>,
    pub planned: &'a PlannedColumn,
    /// The column's position in the run.
    index: usize,
    /// The column, with the version that the server reports once that is known.
    column: RefCell<Column>,
    /// The cells reported so far, which decide on retries and on keeping logs.
    reported: RefCell<Entries>,
    pub record: RefCell<CallRecord>,
    pub retries_done: Cell<u8>,
    /// How the latest trial came out.
    pub trial_outcome: Cell<Option<Result<Vec<RowResult>, NotPassed>>>,
    fault_cells: RefCell<Vec<results::Cell>>,
}

impl<'a> ColumnRun<'a> {
    /// Reports every job at least once. `reused` is by job index, and `workers` is the most clusters to use at once.
    pub async fn run(
        run: &'a RunContext<'a>,
        index: usize,
        ColumnJobs { planned, position, jobs, fault_jobs }: &'a ColumnJobs<'a>,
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
            trial_outcome: Cell::new(None),
            fault_cells: RefCell::default(),
        };
        let mut runnable = Vec::new();
        for job in jobs {
            match planned.skip_reason(job, &run.plan.setup) {
                Some(reason) => this.report(job, Err(NotPassed::Skipped(reason)), Duration::ZERO),
                None if let Some(entry) = reused.remove(&job.index) => {
                    if let Some(cell) = entry.cells().first() {
                        this.note_version(cell.column.version.clone());
                    }
                    this.report_entry(job, entry);
                }
                None => runnable.push(job.clone()),
            }
        }
        let mut logs = None;
        let mut campaign = Campaign::new(&this, *position, fault_jobs);
        if let Err(fault) = this.run_jobs(&runnable, &mut campaign, workers, &mut logs).await {
            campaign.give_up(&fault);
            if !run.engine.interrupt.is_received() {
                this.report_broken(&fault);
            }
            for job in runnable.iter().filter(|job| !this.has_reported(job)) {
                this.report(job, Err(NotPassed::Fault(fault.clone())), Duration::ZERO);
            }
        }
        let logs = logs.map(|logs| logs.dir.published.display().to_string());
        let cluster = ClusterInfo { logs, record: this.record.take(), ..ClusterInfo::new(this.column()) };
        let tally = this.tally();
        run.events.send(Event::ColumnFinished { column: index, cluster, tally });
    }

    async fn run_jobs(
        &self,
        jobs: &[Job],
        campaign: &mut Campaign<'_, 'a>,
        workers: usize,
        log_dir: &mut Option<Arc<LogDir>>,
    ) -> Result<(), Fault> {
        if jobs.is_empty() && campaign.is_done() {
            return Ok(());
        }
        let RunContext { engine, limits, .. } = self.run;
        engine.interrupt.run_until_interrupted(self.planned.prepare(&engine.store)).await?;
        let _permit = engine
            .interrupt
            .run_until_interrupted(limits.clusters.acquire().map(Ok::<_, Fault>))
            .await?;
        let logs = log_dir.insert(Arc::new(LogDir::create(self.run.logs.join(self.planned.column.id()))?));

        self.run_with_retries(jobs, workers, logs).await?;
        campaign.run(logs).await
    }

    async fn run_with_retries(&self, jobs: &[Job], workers: usize, logs: &Arc<LogDir>) -> Result<(), Fault> {
        let limits = &self.run.limits;
        let mut jobs_left = jobs.to_vec();
        loop {
            let queue = Queue::new(jobs_left, limits.tests, self.planned.column.upgraded_from.is_some());
            let workers = if self.may_use_more_clusters() { workers.min(queue.most_workers()) } else { 1 };
            let permits: Vec<_> = (1..workers).map_while(|_| limits.clusters.try_acquire().ok()).collect();
            let queue = RefCell::new(queue);
            let worker = |number| Worker::new(self, logs.clone(), number).run_and_end(&queue);
            join_all((0..=permits.len()).map(worker)).await.into_iter().collect::<Result<(), _>>()?;
            // Runs the batches of any other worker whose cluster did not start.
            worker(0).await?;
            let went_wrong = |job: &&Job| self.has_status(job, Status::Failed) || self.has_status(job, Status::Error);
            jobs_left = jobs.iter().filter(went_wrong).cloned().collect();
            if jobs_left.is_empty() || self.is_last_attempt() {
                return Ok(());
            }
            self.retries_done.update(|count| count + 1);
        }
    }

    /// Two clusters in containers, or two runs of a setup, may want the same host ports. A warm cluster beats any boot.
    fn may_use_more_clusters(&self) -> bool {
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
        self.tally().statuses().any(Status::needs_attention)
    }

    fn tally(&self) -> Tally {
        Tally::of(self.reported.borrow().cells().chain(&*self.fault_cells.borrow()))
    }

    pub fn report_fault(&self, job: &Job, mut cell: results::Cell) {
        if cell.status != Status::Passed {
            let flag = Rerun::fault_flags(cell.fault.as_ref(), self.run.plan.faults.as_ref());
            let command = |audience| Some(self.run.plan.rerun.command(self.planned, job, audience) + &flag);
            (cell.rerun, cell.full_rerun) = (command(Audience::Public), command(Audience::User));
        }
        self.fault_cells.borrow_mut().push(cell.clone());
        self.run
            .events
            .send(Event::FaultFinished { column: self.index, job: job.index, cell: Box::new(cell) });
    }

    pub fn report(&self, job: &Job, outcome: Result<Vec<RowResult>, NotPassed>, took: Duration) {
        if job.is_trial {
            return self.trial_outcome.set(Some(outcome));
        }
        let capabilities = self.planned.capabilities(&job.suite);
        self.report_entry(job, verdict::entry(job, &self.column(), capabilities, outcome, took));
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
        let cause = fault.message.clone();
        self.run.events.send(Event::Broken { column: self.column(), cause });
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
        if !job.suite.has_dynamic_rows() {
            let name = format!("{}: {}/{}", self.column(), job.suite.name, job.test.name);
            let namespace = session.namespace.name();
            self.run.events.notice(format_args!("{name} is left in the namespace {namespace}"));
        }
        true
    }
}
