//! Runs a column's batches one after another: on one cluster for as long as that can be reset, and then on another.

use std::{cell::RefCell, path::Path, sync::Arc, time::Duration};
use tracing::debug;

use super::{
    RunContext,
    batch::BatchRun,
    column::ColumnRun,
    queue::{Batch, Queue},
};
use crate::{
    cluster::{Cluster, StartOptions},
    host::{Instant, Scratch, timeout},
    model::{Fault, FaultContext},
    plan::Job,
    results::{Event, Status},
    session::{CleanupReport, CleanupScope, Dirs, FaultRig, LogDir, Testbed, TestbedOptions},
};

const LOST_CLUSTER_LIMIT: Duration = Duration::from_secs(10);

pub(super) struct Worker<'a, 'run> {
    column: &'a ColumnRun<'run>,
    logs: Arc<LogDir>,
    /// From 0.
    number: usize,
    /// A cluster that can be reset for the next batch.
    previous: Option<Booted>,
}

/// A cluster, with what it was started with.
struct Booted {
    cluster: Cluster,
    options: StartOptions,
    _scratch: Scratch,
    /// Whether the cluster has a snapshot to go back to.
    is_resettable: bool,
}

impl<'a, 'run> Worker<'a, 'run> {
    pub fn new(column: &'a ColumnRun<'run>, logs: Arc<LogDir>, number: usize) -> Self {
        Self { column, logs, number, previous: None }
    }

    pub async fn run_and_end(mut self, queue: &RefCell<Queue>) -> Result<(), Fault> {
        let outcome = self.run(queue).await;
        self.end().await;
        outcome
    }

    pub async fn end(mut self) {
        if let Some(booted) = self.previous.take() {
            self.retire(booted, false).await;
        }
    }

    /// Ends when the queue is empty, or with the fault that keeps it from going on.
    pub async fn run(&mut self, queue: &RefCell<Queue>) -> Result<(), Fault> {
        let (interrupt, number) = (&self.column.run.engine.interrupt, self.number);
        let next_batch = || queue.borrow_mut().next_batch(number);
        while let Some(mut batch) = next_batch() {
            let jobs: Vec<Job> = batch.waiting.iter().cloned().collect();
            let previous = self.previous.take();
            let used = self.reset(previous, &jobs).await;
            let was_used = used.is_some();
            let has_more = !queue.borrow().is_empty();
            let booted = match used {
                Some(booted) => booted,
                None => match self.boot(&jobs, has_more).await {
                    // The machine may have room for only one cluster.
                    Err(fault) if self.number > 0 && !interrupt.is_received() => {
                        self.column.warn(format_args!("a further cluster did not start: {fault}"));
                        queue.borrow_mut().put_back(batch.waiting);
                        return Ok(());
                    }
                    booted => booted?,
                },
            };
            let outcome = self.run_batch(&mut batch, &jobs, &booted).await;
            let has_error = |job: &Job| self.column.has_status(job, Status::Error);
            match outcome.is_ok() && booted.is_resettable && !jobs.iter().any(has_error) {
                true => self.previous = Some(booted),
                false => self.retire(booted, outcome.is_err()).await,
            }
            match outcome {
                Ok(()) => {}
                Err(fault) if interrupt.is_received() => return Err(fault),
                // An earlier batch may be to blame, so only a new cluster can say.
                Err(fault) if was_used => {
                    self.column.report_broken(&fault);
                    batch.requeue(jobs.iter().filter(|job| has_error(job) || job.suite.has_dependent_tests()).cloned());
                }
                // If no test began, another cluster would fare no better.
                Err(fault) if batch.waiting.len() == jobs.len() => return Err(fault),
                Err(fault) => self.column.report_broken(&fault),
            }
            queue.borrow_mut().put_back(batch.waiting);
        }

        Ok(())
    }

    /// Resets the previous cluster for `jobs`, or else retires it.
    async fn reset(&self, previous: Option<Booted>, jobs: &[Job]) -> Option<Booted> {
        let booted = previous?;
        if booted.options.bare == self.is_bare(jobs)
            && !needs_new_servers(jobs)
            && self.succeeds(booted.cluster.restore()).await
        {
            return Some(booted);
        }
        debug!("{}: the cluster cannot be reset for the next input, so it is replaced", self.column.column());
        self.retire(booted, false).await;
        None
    }

    /// With `has_more`, other batches may follow on the cluster.
    async fn boot(&self, jobs: &[Job], has_more: bool) -> Result<Booted, Fault> {
        let ColumnRun { run: RunContext { engine, .. }, planned, .. } = self.column;
        let scratch = Scratch::new()?;
        let logs = self.logs.for_servers(self.number)?;
        let options = StartOptions { scratch: scratch.path().to_owned(), logs, bare: self.is_bare(jobs) };
        let cluster = match engine
            .interrupt
            .run_until_interrupted(self.start(&options, needs_new_servers(jobs)))
            .await
        {
            Ok(cluster) => cluster,
            Err(fault) => {
                self.clear(&options, true).await;
                return Err(fault);
            }
        };
        // One attempt must not affect the next, and an upgrade cannot be undone.
        let is_retry = self.column.retries_done.get() > 0;
        let may_share =
            (is_trial(jobs) || (has_more && !is_retry)) && engine.pool.share && planned.column.upgraded_from.is_none();
        let is_resettable = may_share && self.succeeds(cluster.take_snapshot()).await;
        Ok(Booted { cluster, options, _scratch: scratch, is_resettable })
    }

    async fn start(&self, options: &StartOptions, needs_new_servers: bool) -> Result<Cluster, Fault> {
        let ColumnRun { run: RunContext { engine, limits, events, .. }, planned, .. } = self.column;
        if !needs_new_servers && let Some(cluster) = engine.pool.borrow(planned, options).await {
            events.send(Event::Ready { column: self.column.column(), took: None });
            return Ok(cluster);
        }
        let _permit = limits.boots.acquire().await;
        events.send(Event::Booting(self.column.column()));
        let began = Instant::now();
        let cluster = match needs_new_servers && !engine.pool.keep_on_failure {
            true => planned.provider.start(options).await?,
            false => engine.pool.start(planned, options).await?,
        };
        events.send(Event::Ready { column: self.column.column(), took: Some(began.elapsed()) });
        Ok(cluster)
    }

    /// False if a signal comes first.
    async fn succeeds(&self, work: impl Future<Output = bool>) -> bool {
        self.column.run.engine.interrupt.token().run_until_cancelled(work).await == Some(true)
    }

    async fn retire(&self, booted: Booted, was_lost: bool) {
        booted.cluster.release().await;
        self.clear(&booted.options, was_lost || self.column.needs_attention()).await;
    }

    async fn clear(&self, options: &StartOptions, had_trouble: bool) {
        let keep_logs = had_trouble && !self.column.run.engine.interrupt.is_received();
        // The cells are right all the same, so this is no error.
        if let Err(fault) = self.column.planned.provider.clear(options, keep_logs).await {
            self.column.warn(format_args!("not everything was removed: {fault}"));
        }
    }

    /// `jobs` are those that `batch` starts with.
    async fn run_batch(&self, batch: &mut Batch, jobs: &[Job], booted: &Booted) -> Result<(), Fault> {
        let Booted { cluster, options, .. } = booted;
        let interrupt = &self.column.run.engine.interrupt;
        // Each batch has its own directory, since kubectl caches the served kinds there.
        let scratch = tempfile::tempdir_in(&options.scratch).doing("make a directory for a run")?;
        let testbed = interrupt.run_until_interrupted(self.testbed(cluster, jobs, scratch.path())).await?;
        let outcome = BatchRun::new(self.column, testbed.clone()).run(batch).await;
        let is_lost = outcome.is_err() && !interrupt.is_received();
        if let Ok(Some(namespace)) = &outcome
            && self.column.is_last_attempt()
        {
            testbed.resume_controllers().await.unwrap_or_else(|fault| self.column.warn(fault));
            self.leave_running(cluster, namespace).await;
        } else if testbed.capabilities.is_shared() {
            self.report_cleanup(testbed.clean_up(CleanupScope::Everything).await, jobs);
        } else if jobs.iter().all(|job| job.cleans_up()) {
            // After a fault the cluster may still work, but is not worth a long wait.
            let limit = if is_lost { LOST_CLUSTER_LIMIT } else { Duration::MAX };
            if let Ok(CleanupReport { forced, .. }) = timeout(limit, testbed.clean_up(CleanupScope::Finalizers)).await {
                self.report_cleanup(CleanupReport { forced, left: Vec::new() }, jobs);
            }
        }
        // Commands end while the cluster is up, since their traps may need it.
        testbed.commands.stop_all().await;
        if let Some(recorder) = &testbed.recorder {
            let calls = recorder.finish(testbed.api()).await;
            self.column.record.borrow_mut().absorb(calls);
        }
        outcome.map(drop)
    }

    async fn testbed(&self, cluster: &Cluster, jobs: &[Job], scratch: &Path) -> Result<Arc<Testbed>, Fault> {
        let ColumnRun { run: RunContext { engine, limits, .. }, planned, .. } = self.column;
        let column = &planned.column;
        let last_version = column.version.release;
        let version = cluster.api.expect_version(column.upgraded_from.unwrap_or(last_version)).await?;
        // A profile's suffix is no part of the release that was tested.
        if column.upgraded_from.is_none() && column.profile.is_none() {
            self.column.note_version(version.clone());
        }
        let options = TestbedOptions {
            last_version,
            apiserver_flags: planned.provider.apiserver_flags().await?,
            profile: planned.provider.profile().cloned(),
            records: engine.records,
            cleanup_timeout: engine.cleanup_timeout,
            roles: engine.roles.clone(),
            rig: is_trial(jobs).then(FaultRig::default),
        };
        let programs = planned.link_programs(&engine.store, scratch).await?;
        let kubectl = engine.store.kubectl(planned.kubectl.as_ref()).await?;
        let first_kubectl = engine.store.kubectl(planned.first_kubectl.as_ref()).await?;
        let dirs = Dirs { scratch: scratch.to_owned(), logs: self.logs.clone(), programs, kubectl, first_kubectl };
        let capabilities = planned.provider.capabilities(self.is_bare(jobs));
        let boots = limits.boots.clone();
        Ok(Arc::new(Testbed::new(cluster.clone(), version.release, capabilities, options, dirs, boots)))
    }

    fn is_bare(&self, jobs: &[Job]) -> bool {
        jobs.first().is_some_and(|job| self.column.planned.is_bare_for(&job.suite))
    }

    async fn leave_running(&self, cluster: &Cluster, namespace: &str) {
        if let Some(lease) = &cluster.lease
            && lease.leave_running(namespace).await.is_ok()
        {
            let column = self.column.column();
            let advice = format!("`kubematrix shell {}` opens it, and `down` ends it", column.id());
            self.column.run.events.notice(format_args!("{column}: kept; {advice}"));
        }
    }

    /// A finalizer that the final cleanup forced is reported on a test only if that had the cluster to itself.
    fn report_cleanup(&self, CleanupReport { forced, left }: CleanupReport, jobs: &[Job]) {
        match jobs {
            [job] if self.column.has_reported(job) => self.column.warn_on(job.index, forced),
            _ => forced.iter().for_each(|text| self.column.warn(text)),
        }
        left.iter().for_each(|text| self.column.warn(text));
    }
}

fn needs_new_servers(jobs: &[Job]) -> bool {
    jobs.iter().any(|job| job.test.body.reads_server_counters())
}

fn is_trial(jobs: &[Job]) -> bool {
    jobs.iter().any(|job| job.is_trial)
}
