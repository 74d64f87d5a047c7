//! Runs a batch of tests on one cluster, until they end or the cluster is lost.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use tokio::task::JoinSet;

use super::{
    column::ColumnRun,
    health::{Health, REQUEST_LIMIT},
    queue::Batch,
    setup::{SetupRun, Setups, open_session},
};
use crate::{
    host::{Instant, live_log_tail, timeout},
    model::{Fault, FaultContext, Requirement},
    plan::Job,
    session::{
        Cleaned, Extent, Naming, NodeSnapshot, NotPassed, Owner, Permit, Permits, Processes, RowResult, Session,
        Testbed,
    },
    suite::UpgradeRole,
};

pub(super) struct BatchRun<'a, 'run> {
    column: &'a ColumnRun<'run>,
    testbed: Arc<Testbed>,
    health: Arc<Health>,
    /// By the job's index.
    running: BTreeMap<usize, Started>,
    /// Tests and cleanups. An `Err` means that the cluster is lost.
    tasks: JoinSet<Result<Done, Fault>>,
    /// With `--keep`, that of the first test that failed.
    kept_namespace: Option<String>,
}

struct Started {
    job: Job,
    at: Instant,
}

enum Done {
    Test(Box<Finished>),
    /// Of the job with that index.
    Cleanup(usize, Cleaned),
}

struct Finished {
    job: usize,
    outcome: Result<Vec<RowResult>, NotPassed>,
    session: Option<Session>,
    /// Set if it had the cluster to itself.
    nodes: Option<NodeSnapshot>,
    /// The setups' processes that it found running, if it may have stopped them.
    to_resume: Processes,
}

impl<'a, 'run> BatchRun<'a, 'run> {
    pub fn new(column: &'a ColumnRun<'run>, testbed: Arc<Testbed>) -> Self {
        Self {
            column,
            testbed,
            health: Arc::default(),
            running: BTreeMap::new(),
            tasks: JoinSet::new(),
            kept_namespace: None,
        }
    }

    /// If the cluster is lost or a signal comes, the tests that were running get an error, and those not begun stay in `batch`.
    /// Gives a namespace if `--keep` has left a failed test's objects in it.
    pub async fn run(mut self, batch: &mut Batch) -> Result<Option<String>, Fault> {
        let testbed = self.testbed.clone();
        let health = self.health.clone();
        let interrupt = self.column.run.engine.interrupt.clone();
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
            for Started { job, at } in self.running.into_values() {
                self.column.report(&job, Err(NotPassed::Fault(fault.clone())), at.elapsed());
            }
        }
        outcome.map(|()| self.kept_namespace)
    }

    async fn run_all(&mut self, batch: &mut Batch) -> Result<(), Fault> {
        let setups = SetupRun { column: self.column, testbed: &self.testbed, health: &self.health }
            .run(batch)
            .await?;
        if self.testbed.has_upgrade_ahead() {
            self.run_while(batch, &setups, Job::spans_upgrade).await?;
            if !batch.waiting().is_empty() {
                self.testbed.upgrade().await?;
            }
        }
        self.run_while(batch, &setups, |_| true).await
    }

    /// Runs jobs from the front of the batch for as long as the next `is_due`.
    async fn run_while(&mut self, batch: &mut Batch, setups: &Setups, is_due: fn(&Job) -> bool) -> Result<(), Fault> {
        // The tests that span the upgrade share this permit, so the upgrade waits for the last of them.
        let mut upgrade_permit = Some(self.testbed.upgrade_gate.enter().await);
        loop {
            while let Some(job) = batch.start_next(self.tasks.len(), is_due) {
                match setups.of(&job.suite) {
                    Ok(setup) => self.spawn(job, setup, upgrade_permit.as_ref()),
                    Err(stopped) => self.column.report(&job, Err(stopped), Duration::ZERO),
                }
            }
            upgrade_permit = None;
            let Some(joined) = self.tasks.join_next().await else { return Ok(()) };
            let task = joined.map_err(|cause| Fault::bug(format!("a bug in kubematrix stopped a test: {cause}")))?;
            match task? {
                Done::Test(finished) => self.finish(*finished, batch),
                Done::Cleanup(job, cleaned) => self.note_cleanup(job, cleaned, batch)?,
            }
        }
    }

    fn spawn(&mut self, job: Job, setup: Option<Arc<Session>>, upgrade_permit: Option<&Permit>) {
        self.running.insert(job.index, Started { job: job.clone(), at: Instant::now() });
        let waits_for_upgrade = matches!(job.test.body.upgrade_role(), UpgradeRole::Needs { .. });
        let upgrade_permit = upgrade_permit.filter(|_| waits_for_upgrade).cloned();
        let test = run_test(self.testbed.clone(), self.health.clone(), setup, job, upgrade_permit);
        self.tasks.spawn(async move { test.await.map(|finished| Done::Test(Box::new(finished))) });
    }

    fn finish(&mut self, Finished { job, outcome, session, nodes, to_resume }: Finished, batch: &Batch) {
        let Some(Started { job, at }) = self.running.remove(&job) else { return };
        self.column.report(&job, outcome, at.elapsed());
        let Some(mut session) = session else { return };
        self.column.report_answers(&job.suite.name, &job.test.name, &mut session);
        let is_kept = self.column.keep_if_failed(&job, &session);
        if is_kept {
            self.kept_namespace.get_or_insert_with(|| session.namespace.name().to_owned());
        }

        let is_last = batch.waiting().is_empty() && !self.testbed.capabilities.is_shared();
        let extent = if is_last { Extent::Finalized } else { Extent::Everything };
        let testbed = self.testbed.clone();
        self.tasks.spawn(async move {
            // Before the cleanup, which needs the controller. If it fails, the tests to come get a new cluster.
            if let Err(fault) = to_resume.resume(&testbed).await
                && !is_last
            {
                return Err(fault);
            }
            if job.suite.cleans_up() && !is_kept {
                let cleaned = session.clean_up(extent).await;
                if let Some(nodes) = nodes.filter(|_| !is_last) {
                    timeout(REQUEST_LIMIT, nodes.restore(&testbed))
                        .await
                        .doing("put the simulated nodes back")??;
                }
                return Ok(Done::Cleanup(job.index, cleaned));
            }
            session.close().await;
            Ok(Done::Cleanup(job.index, Cleaned::default()))
        });
    }

    /// What cannot be removed could sway a later test, so a cluster of our own is then given up.
    fn note_cleanup(&mut self, job: usize, Cleaned { forced, left }: Cleaned, batch: &Batch) -> Result<(), Fault> {
        let has_more_tests = !batch.waiting().is_empty() || !self.running.is_empty();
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
    Job { index, suite, test, .. }: Job,
    upgrade_permit: Option<Permit>,
) -> Result<Finished, Fault> {
    let restart_permit = testbed.restart_gate.enter().await;
    let nodes = if test.exclusive { Some(NodeSnapshot::take(&testbed).await?) } else { None };
    let relies_on_controllers = test.requires.contains(&Requirement::Controllers);
    let to_resume = setup
        .as_ref()
        .filter(|_| test.exclusive)
        .map(|setup| setup.processes.running())
        .unwrap_or_default();
    let naming = match test.namespace.as_deref() {
        None => Naming::Fresh,
        // Another tool's tests run side by side in theirs.
        Some(name) if suite.isolation.is_some() => Naming::Shared(name),
        Some(name) => Naming::Fixed(name),
    };
    let mut finished = match open_session(&testbed, Owner::Test, naming, setup.as_deref()).await {
        Ok(mut session) => {
            session.permits = Permits { restart: Some(restart_permit), upgrade: upgrade_permit };
            session.new_kinds.test_needs_controllers = relies_on_controllers;
            let mut outcome = test.body.run(&test.name, &mut session).await;
            session.learn_secrets().await;
            match &mut outcome {
                Ok(findings) => session.add_context(findings.iter_mut().filter_map(|one| one.outcome.as_mut().err())),
                Err(stopped) => session.add_context([stopped]),
            }
            Finished { job: index, outcome, session: Some(session), nodes, to_resume }
        }
        Err(fault) => Finished { job: index, outcome: Err(NotPassed::Fault(fault)), session: None, nodes, to_resume },
    };
    let waited = match &finished.outcome {
        Ok(findings) => findings.iter().filter_map(|finding| finding.outcome.as_ref().err()?.waited()).max(),
        Err(stopped) => stopped.waited(),
    };
    if let Some(stall) = health.confirm(&testbed, waited, relies_on_controllers).await? {
        finished.outcome = Err(NotPassed::Fault(stall));
    }
    Ok(finished)
}
