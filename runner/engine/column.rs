//! One column's life: fetch, boot, test, stop; and a new cluster if one is lost with tests still to run.

use std::{sync::Arc, time::Duration};

use super::{
    Run,
    batch::BatchRun,
    queue::{Batch, Queue},
    verdict,
};
use crate::{
    cluster::{Cluster, StartOptions},
    host::{Instant, Scratch, timeout},
    model::{Column, Fault, Requirement},
    plan::{Audience, Job, PlannedColumn, Share},
    results::{CallRecord, ClusterInfo, Entries, Event, Status, Transcript},
    session::{Cleaned, Dirs, Extent, Features, Finding, LogDir, Session, Stopped, Testbed},
};

const LOST_CLUSTER_LIMIT: Duration = Duration::from_secs(10);

pub(super) struct ColumnRun<'a> {
    pub run: &'a Run<'a>,
    /// Its position in the run.
    index: usize,
    planned: &'a PlannedColumn,
    /// With the version as the server reports it, once it has.
    column: Column,
    /// What it has reported so far, to decide on retries and on keeping logs.
    reported: Entries,
    logs: Option<Arc<LogDir>>,
    record: CallRecord,
    /// Set if the cluster in use holds a failed test's objects, for the user to look at: the first such test's.
    kept_namespace: Option<String>,
    retries_left: u8,
}

impl<'a> ColumnRun<'a> {
    /// Reports every job at least once.
    pub async fn run(run: &'a Run<'a>, index: usize, Share { planned, jobs }: &'a Share<'a>) {
        let mut this = Self {
            run,
            index,
            planned,
            column: planned.column.clone(),
            reported: Entries::default(),
            logs: None,
            record: CallRecord::default(),
            kept_namespace: None,
            retries_left: run.engine.retries,
        };
        let mut runnable = Vec::new();
        for job in jobs {
            match planned.skip_reason(job, &run.plan.setup) {
                Some(reason) => this.report(job, Err(Stopped::Skipped(reason)), Duration::ZERO),
                None => runnable.push(job.clone()),
            }
        }
        if let Err(fault) = this.run_jobs(&runnable).await {
            if !run.engine.interrupt.is_received() {
                this.report_broken(&fault);
            }
            for job in &runnable {
                if !this.reported.contains(job.index) {
                    this.report(job, Err(Stopped::Fault(fault.clone())), Duration::ZERO);
                }
            }
        }
        let logs = this.logs.map(|dir| dir.path().display().to_string());
        let cluster = ClusterInfo { logs, record: this.record, ..ClusterInfo::new(this.column) };
        run.events
            .send(Event::ColumnFinished { column: index, cluster, tally: this.reported.tally() });
    }

    pub fn report(&mut self, job: &Job, outcome: Result<Vec<Finding>, Stopped>, took: Duration) {
        let mut entry = verdict::entry(job, &self.column, outcome, took);
        entry.each_cell(|cell| {
            if !matches!(cell.status, Status::Passed | Status::Skipped) {
                let command = |audience| Some(self.run.plan.rerun.command(self.planned, job, audience));
                cell.rerun = command(Audience::Public);
                cell.full_rerun = command(Audience::User);
            }
        });
        self.reported.record(job.index, entry.clone());
        self.run.events.send(Event::JobFinished { column: self.index, job: job.index, entry });
    }

    /// Adds to what has been reported for the job with that index.
    pub fn warn_on(&self, job: usize, warnings: Vec<String>) {
        if !warnings.is_empty() {
            self.run.events.send(Event::CleanupWarnings { column: self.index, job, warnings });
        }
    }

    pub fn report_answers(&self, suite: &str, test: &str, session: &mut Session) {
        if self.run.engine.records {
            self.run.events.send(Event::Recorded(Transcript {
                column: self.column.clone(),
                suite: suite.to_owned(),
                test: test.to_owned(),
                observations: std::mem::take(&mut session.observations),
            }));
        }
    }

    /// With `--keep`, marks the cluster of a failed job to be left as it is. Gives whether it did.
    pub fn keep_if_failed(&mut self, job: &Job, session: &Session) -> bool {
        if !self.run.engine.pool.keep_on_failure || !self.reported.has_status(job.index, Status::Failed) {
            return false;
        }
        if !job.suite.finds_its_rows() {
            let name = format!("{}/{}", job.suite.name, job.test.name);
            let namespace = session.namespace.name();
            self.run
                .events
                .notice(format_args!("{}: {name} is left in the namespace {namespace}", self.column));
        }
        self.kept_namespace.get_or_insert_with(|| session.namespace.name().to_owned());
        true
    }

    async fn run_jobs(&mut self, jobs: &[Job]) -> Result<(), Fault> {
        if jobs.is_empty() {
            return Ok(());
        }
        let Run { engine, limits, .. } = self.run;
        engine.interrupt.unless_received(self.planned.prepare(&engine.store)).await?;
        let _permit = engine
            .interrupt
            .unless_received(async { Ok::<_, Fault>(limits.clusters.acquire().await) })
            .await?;
        let logs = Arc::new(LogDir::create(self.run.logs.join(self.column.id()))?);
        self.logs = Some(logs.clone());

        let mut queue = Queue::new(jobs.to_vec(), limits.tests, self.column.upgraded_from.is_some());
        while let Some(mut batch) = queue.next_batch() {
            let size = batch.waiting().len();
            match self.run_on_new_cluster(&mut batch, &logs).await {
                Ok(()) => {}
                // If no test began, another cluster would fare no better.
                Err(fault) if batch.waiting().len() == size || engine.interrupt.is_received() => return Err(fault),
                Err(fault) => self.report_broken(&fault),
            }
            queue.put_back(batch);
            // On a new cluster, so that nothing of the first attempt can sway the next.
            if queue.is_empty() && self.retries_left > 0 {
                self.retries_left -= 1;
                queue.add(jobs.iter().filter(|job| self.went_wrong(job)).cloned().collect());
            }
        }
        Ok(())
    }

    async fn run_on_new_cluster(&mut self, batch: &mut Batch, logs: &Arc<LogDir>) -> Result<(), Fault> {
        let interrupt = &self.run.engine.interrupt;
        let scratch = Scratch::new()?;
        let bare = batch.waiting().front().is_some_and(|job| self.planned.is_bare_for(&job.suite));
        let needs_new_servers = batch.waiting().iter().any(|job| job.test.body.reads_history());
        let options = StartOptions { scratch: scratch.path().to_owned(), logs: logs.path().to_owned(), bare };
        let outcome = match interrupt.unless_received(self.boot(&options, needs_new_servers)).await {
            Ok(cluster) => {
                let outcome = self.run_batch(batch, &cluster, &options, logs).await;
                cluster.release().await;
                outcome
            }
            Err(fault) => Err(fault),
        };
        let had_trouble = outcome.is_err() || self.reported.tally().statuses().any(Status::needs_attention);
        if let Err(fault) = self.planned.provider.clear(&options, had_trouble && !interrupt.is_received()).await {
            self.warn_left_behind(&fault);
        }
        outcome
    }

    async fn run_batch(
        &mut self,
        batch: &mut Batch,
        cluster: &Cluster,
        options: &StartOptions,
        logs: &Arc<LogDir>,
    ) -> Result<(), Fault> {
        let interrupt = &self.run.engine.interrupt;
        let testbed = interrupt.unless_received(self.testbed(cluster, options, logs)).await?;
        let jobs: Vec<Job> = batch.waiting().iter().cloned().collect();
        let outcome = BatchRun::new(self, testbed.clone()).run(batch).await;
        let kept = self.kept_namespace.take().filter(|_| outcome.is_ok() && self.retries_left == 0);
        let is_lost = outcome.is_err() && !interrupt.is_received();
        if let Some(namespace) = kept {
            self.leave_running(cluster, &namespace).await;
        } else if !cluster.is_disposable() {
            self.report_cleanup(testbed.clean_up(Extent::Everything).await, &jobs);
        } else if jobs.iter().all(|job| job.suite.cleans_up()) {
            // After a fault the cluster may still work, but is not worth a long wait.
            let limit = if is_lost { LOST_CLUSTER_LIMIT } else { Duration::MAX };
            if let Ok(Cleaned { forced, .. }) = timeout(limit, testbed.clean_up(Extent::Finalized)).await {
                self.report_cleanup(Cleaned { forced, left: Vec::new() }, &jobs);
            }
        }
        // While the cluster is up, since a trap may need it.
        testbed.commands.stop_all().await;
        if let Some(recorder) = &testbed.recorder {
            self.record.absorb(recorder.finish(testbed.api()).await);
        }
        outcome
    }

    async fn boot(&self, options: &StartOptions, needs_new_servers: bool) -> Result<Cluster, Fault> {
        let Run { engine, limits, events, .. } = self.run;
        if !needs_new_servers && let Some(cluster) = engine.pool.borrow(self.planned, options).await {
            events.send(Event::Ready { column: self.column.clone(), took: None });
            return Ok(cluster);
        }
        let _permit = limits.boots.acquire().await;
        events.send(Event::Booting(self.column.clone()));
        let began = Instant::now();
        let cluster = match needs_new_servers && !engine.pool.keep_on_failure {
            true => self.planned.provider.start(options).await?,
            false => engine.pool.start(self.planned, options).await?,
        };
        events.send(Event::Ready { column: self.column.clone(), took: Some(began.elapsed()) });
        Ok(cluster)
    }

    async fn testbed(
        &mut self,
        cluster: &Cluster,
        options: &StartOptions,
        logs: &Arc<LogDir>,
    ) -> Result<Arc<Testbed>, Fault> {
        let last_version = self.column.version.release;
        let version = cluster.api.expect_version(self.column.upgraded_from.unwrap_or(last_version)).await?;
        if self.column.upgraded_from.is_none() {
            self.column.version = version.clone();
        }
        let has = |requirement| self.planned.provider.lacks(requirement).is_none();
        let features = Features {
            has_controllers: has(Requirement::Controllers) && !options.bare,
            has_pods: has(Requirement::Pods),
            has_simulated_nodes: self.column.simulated_nodes.is_some() && !options.bare,
            is_bare: options.bare,
            last_version,
            apiserver_flags: self.planned.provider.apiserver_flags().await?,
            records: self.run.engine.records,
            cleanup_timeout: self.run.engine.cleanup_timeout,
        };
        let programs = self.planned.link_programs(&self.run.engine.store, &options.scratch).await?;
        let first_kubectl = match &self.planned.first_kubectl {
            Some(tool) => Some(self.run.engine.store.tool(tool).await?),
            None => None,
        };
        let dirs = Dirs { scratch: options.scratch.clone(), logs: logs.clone(), programs, first_kubectl };
        Ok(Arc::new(Testbed::new(cluster.clone(), version.release, features, dirs, self.run.limits.boots.clone())))
    }

    async fn leave_running(&self, cluster: &Cluster, namespace: &str) {
        if let Some(lease) = &cluster.lease
            && lease.leave_running(namespace).await.is_ok()
        {
            let advice = format!("`kubematrix shell {}` opens it, and `down` ends it", self.column.id());
            self.run.events.notice(format_args!("{}: kept; {advice}", self.column));
        }
    }

    fn went_wrong(&self, job: &Job) -> bool {
        [Status::Failed, Status::Error]
            .into_iter()
            .any(|status| self.reported.has_status(job.index, status))
    }

    fn report_broken(&self, fault: &Fault) {
        self.run
            .events
            .send(Event::Broken { column: self.column.clone(), cause: fault.message.clone() });
    }

    /// What no test's own cleanup reached belongs to a test only if that had the cluster to itself.
    fn report_cleanup(&self, Cleaned { forced, left }: Cleaned, jobs: &[Job]) {
        match jobs {
            [job] if self.reported.contains(job.index) => self.warn_on(job.index, forced),
            _ => forced.iter().for_each(|text| self.run.events.warn_about(&self.column, text)),
        }
        left.iter().for_each(|text| self.run.events.warn_about(&self.column, text));
    }

    /// The cells are right all the same, so this is no error.
    fn warn_left_behind(&self, fault: &Fault) {
        self.run
            .events
            .warn_about(&self.column, format_args!("not everything was removed: {fault}"));
    }
}
