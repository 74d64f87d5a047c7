//! Runs a batch of tests on one cluster, until they end or the cluster is lost.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use tokio::task::JoinSet;

use super::{
    column::ColumnRun,
    health::Health,
    queue::Batch,
    setup::{Setups, open_session},
};
use crate::{
    host::SERVER_TIMEOUT,
    host::{Instant, live_log_tail, timeout},
    model::{Fault, FaultContext, Requirement},
    plan::Job,
    session::{
        CleanupReport, CleanupScope, Naming, NodeSnapshot, NotPassed, Permit, Permits, Processes, RowResult, Session,
        SessionKind, Testbed,
    },
    suite::UpgradeRole,
};

pub(super) struct BatchRun<'a, 'run> {
    pub column: &'a ColumnRun<'run>,
    pub testbed: Arc<Testbed>,
    pub health: Arc<Health>,
    /// The jobs that are running, by their index, and when each began.
    running: BTreeMap<usize, (Job, Instant)>,
    /// Tests and cleanups. An `Err` means that the cluster is lost.
    tasks: JoinSet<Result<TaskResult, Fault>>,
    /// With `--keep`, the namespace of the first test that failed.
    kept_namespace: Option<String>,
}

enum TaskResult {
    Test(Box<TestResult>),
    /// The cleanup after the job with that index.
    Cleanup(usize, CleanupReport),
}

struct TestResult {
    job: usize,
    outcome: Result<Vec<RowResult>, NotPassed>,
    session: Option<Session>,
    /// Set if the test had the cluster to itself.
    nodes: Option<NodeSnapshot>,
    /// The setups' processes that were running before the test, if it may have stopped them.
    to_resume: Processes,
}

impl<'a, 'run> BatchRun<'a, 'run> {
    pub fn new(column: &'a ColumnRun<'run>, testbed: Arc<Testbed>) -> Self {
        let (health, running, tasks) = Default::default();
        Self { column, testbed, health, running, tasks, kept_namespace: None }
    }

    /// If the cluster is lost or a signal comes, the running tests get an error, and the others stay in `batch`. Gives
    /// a namespace if `--keep` has left a failed test's objects in it.
    pub async fn run(mut self, batch: &mut Batch) -> Result<Option<String>, Fault> {
        let testbed = self.testbed.clone();
        let health = self.health.clone();
        let interrupt = &self.column.run.engine.interrupt;
        let outcome = tokio::select! {
            biased;
            () = interrupt.token().cancelled() => Err(Fault::interrupted()),
            fault = health.lost(&testbed) => Err(fault),
            outcome = self.run_all(batch) => outcome,
        };
        self.tasks.shutdown().await;
        if let Err(fault) = &outcome {
            let log = fault.log.clone().or_else(|| live_log_tail(testbed.command_log.get()?));
            let fault = fault.clone().with_log(log);
            for (job, at) in self.running.into_values() {
                self.column.report(&job, Err(NotPassed::Fault(fault.clone())), at.elapsed());
            }
        }
        outcome.map(|()| self.kept_namespace)
    }

    async fn run_all(&mut self, batch: &mut Batch) -> Result<(), Fault> {
        let setups = self.run_setups(batch).await?;
        if self.testbed.has_upgrade_ahead() {
            self.run_while(batch, &setups, Job::spans_upgrade).await?;
            if !batch.waiting.is_empty() {
                self.testbed.upgrade().await?;
            }
        }
        self.run_while(batch, &setups, |_| true).await
    }

    /// Runs jobs from the front of the batch until one fails `accept`.
    async fn run_while(&mut self, batch: &mut Batch, setups: &Setups, accept: fn(&Job) -> bool) -> Result<(), Fault> {
        // The tests that span the upgrade share this permit, so the upgrade waits for the last of them.
        let mut upgrade_permit = Some(self.testbed.upgrade_gate.enter().await);
        loop {
            while let Some(job) = batch.start_next(self.tasks.len(), accept) {
                match setups.get(&job.suite.name).cloned().unwrap_or(Ok(None)) {
                    Ok(setup) => self.spawn(job, setup, upgrade_permit.as_ref()),
                    Err(not_passed) => self.column.report(&job, Err(not_passed), Duration::ZERO),
                }
            }
            upgrade_permit = None;
            let Some(joined) = self.tasks.join_next().await else { return Ok(()) };
            let task = joined.map_err(|cause| Fault::bug(format!("a bug in kubematrix stopped a test: {cause}")))?;
            match task? {
                TaskResult::Test(finished) => self.finish(*finished, batch),
                TaskResult::Cleanup(job, cleaned) => self.note_cleanup(job, cleaned, batch)?,
            }
        }
    }

    fn spawn(&mut self, job: Job, setup: Option<Arc<Session>>, upgrade_permit: Option<&Permit>) {
        self.running.insert(job.index, (job.clone(), Instant::now()));
        let waits_for_upgrade = matches!(job.test.body.upgrade_role(), UpgradeRole::Needs { .. });
        let upgrade_permit = upgrade_permit.filter(|_| waits_for_upgrade).cloned();
        let test = run_test(self.testbed.clone(), self.health.clone(), setup, job, upgrade_permit);
        self.tasks.spawn(async move { Ok(TaskResult::Test(Box::new(test.await?))) });
    }

    fn finish(&mut self, TestResult { job, outcome, session, nodes, to_resume }: TestResult, batch: &Batch) {
        let Some((job, at)) = self.running.remove(&job) else { return };
        self.column.report(&job, outcome, at.elapsed());
        let Some(mut session) = session else { return };
        self.column.report_answers(&job.suite.name, &job.test.name, &mut session);
        let is_kept = self.column.keep_if_failed(&job, &session);
        if is_kept {
            self.kept_namespace.get_or_insert_with(|| session.namespace.name().to_owned());
        }

        let is_last = batch.waiting.is_empty() && !self.testbed.capabilities.is_shared();
        let scope = if is_last { CleanupScope::Finalizers } else { CleanupScope::Everything };
        let testbed = self.testbed.clone();
        self.tasks.spawn(async move {
            // The cleanup needs the controller. If that does not restart, the remaining tests get a new cluster.
            if let Err(fault) = to_resume.resume(&testbed).await
                && !is_last
            {
                return Err(fault);
            }
            if !job.cleans_up() || is_kept {
                session.close().await;
                return Ok(TaskResult::Cleanup(job.index, CleanupReport::default()));
            }
            let cleaned = session.clean_up(scope).await;
            if let Some(nodes) = nodes.filter(|_| !is_last) {
                let restored = timeout(SERVER_TIMEOUT.get(), nodes.restore(&testbed)).await;
                restored.doing("put the simulated nodes back")??;
            }
            Ok(TaskResult::Cleanup(job.index, cleaned))
        });
    }

    /// An object that cannot be removed could affect a later test, so a cluster of our own is then replaced.
    fn note_cleanup(&mut self, job: usize, report: CleanupReport, batch: &Batch) -> Result<(), Fault> {
        let CleanupReport { forced, left } = report;
        let has_more_tests = !batch.waiting.is_empty() || !self.running.is_empty();
        self.column.warn_on(job, forced);
        if self.testbed.capabilities.is_shared() {
            self.column.warn_on(job, left);
        } else if !left.is_empty() && has_more_tests {
            return Err(Fault::timeout(format!("what a test created could not be removed: {}", left.join("; "))));
        }
        Ok(())
    }
}

async fn run_test(
    testbed: Arc<Testbed>,
    health: Arc<Health>,
    setup: Option<Arc<Session>>,
    Job { index, suite, test, is_trial, .. }: Job,
    upgrade_permit: Option<Permit>,
) -> Result<TestResult, Fault> {
    let restart_permit = testbed.restart_gate.enter().await;
    let nodes = if test.exclusive { Some(NodeSnapshot::take(&testbed).await?) } else { None };
    let relies_on_controllers = test.requires.contains(&Requirement::Controllers);
    let exclusive_setup = setup.as_ref().filter(|_| test.exclusive);
    let to_resume = exclusive_setup.map(|setup| setup.processes.running()).unwrap_or_default();
    let naming = match test.namespace.as_deref() {
        None => Naming::Fresh,
        // Another tool's tests run side by side in the namespace that they name.
        Some(name) if suite.isolation.is_some() => Naming::Shared(name),
        Some(name) => Naming::Fixed(name),
    };
    let mut finished = match open_session(&testbed, SessionKind::Test, naming, setup.as_deref()).await {
        Ok(mut session) => {
            session.permits = Permits { restart: Some(restart_permit), upgrade: upgrade_permit };
            session.new_kinds.test_needs_controllers = relies_on_controllers;
            let mut outcome = test.body.run(&test.name, &mut session).await;
            if let (Ok(rows), false) = (&mut outcome, is_trial) {
                session.add_writes(rows).await;
            }
            session.learn_secrets().await;
            match &mut outcome {
                Ok(rows) => session.add_context(rows.iter_mut().filter_map(|row| row.outcome.as_mut().err())),
                Err(not_passed) => session.add_context([not_passed]),
            }
            TestResult { job: index, outcome, session: Some(session), nodes, to_resume }
        }
        Err(fault) => TestResult { job: index, outcome: Err(fault.into()), session: None, nodes, to_resume },
    };
    let waited = match &finished.outcome {
        Ok(rows) => rows.iter().filter_map(|row| row.outcome.as_ref().err()?.waited()).max(),
        Err(not_passed) => not_passed.waited(),
    };
    if let Some(stall) = health.confirm(&testbed, waited, relies_on_controllers).await? {
        finished.outcome = Err(stall.into());
    }
    Ok(finished)
}
