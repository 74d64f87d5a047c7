//! Runs a column's tests on one cluster, until they end or the cluster is lost.

use std::{
    collections::{BTreeMap, HashMap, VecDeque},
    sync::Arc,
    time::{Duration, Instant},
};

use futures::future::try_join_all;
use tokio::{task::JoinSet, time::timeout};

use super::{
    column::Sheet,
    health::{Health, PATIENCE},
    plan::Job,
};
use crate::{
    fault::Fault,
    steps::{Finding, Pass, Role, Session, Stage, Stopped},
    suite::{Requirement, Step, Suite},
};

const CLEAN_UP_LIMIT: Duration = Duration::from_secs(60);

/// What the tests after a setup build on, if there was one.
type Setup = Result<Option<Arc<Session>>, Stopped>;

pub(super) struct Round<'a, 'run> {
    sheet: &'a mut Sheet<'run>,
    stage: Arc<Stage>,
    health: Arc<Health>,
    running: BTreeMap<usize, (Job, Instant)>,
    tasks: JoinSet<Result<Progress, Fault>>,
}

enum Progress {
    Ran { index: usize, outcome: Result<Vec<Finding>, Stopped>, session: Option<Box<Session>> },
    CleanedUp,
}

impl<'a, 'run> Round<'a, 'run> {
    pub fn new(sheet: &'a mut Sheet<'run>, stage: Arc<Stage>) -> Self {
        Self { sheet, stage, health: Arc::default(), running: BTreeMap::new(), tasks: JoinSet::new() }
    }

    /// If the cluster is lost, the tests that were running get an error, and those not begun stay in `waiting`.
    pub async fn play(self, waiting: &mut VecDeque<Job>) -> Result<(), Fault> {
        let tenant = waiting.front().and_then(Job::tenant);
        let sharing = waiting.iter().take_while(|job| job.tenant() == tenant).count();
        let mut later = waiting.split_off(sharing);
        if self.stage.has_upgrade_ahead() {
            // A cluster is upgraded once, so the tests that span that must all run together.
            let (mut spanning, rest): (VecDeque<_>, VecDeque<_>) = waiting.drain(..).partition(Job::spans_upgrade);
            let alone = spanning.front().is_some_and(|job| job.test.exclusive);
            let surplus = spanning.split_off(spanning.len().min(if alone { 1 } else { self.sheet.run.limits.tests }));
            (*waiting, later) =
                (spanning.into_iter().chain(rest).collect(), surplus.into_iter().chain(later).collect());
        }
        let outcome = self.play_all(waiting).await;
        waiting.append(&mut later);
        outcome
    }

    async fn play_all(mut self, waiting: &mut VecDeque<Job>) -> Result<(), Fault> {
        let (stage, health) = (self.stage.clone(), self.health.clone());
        let outcome = tokio::select! {
            biased;
            fault = health.lost(&stage) => Err(fault),
            outcome = self.run_all(waiting) => outcome,
        };
        self.tasks.shutdown().await;
        if let Err(fault) = &outcome {
            for (job, began) in self.running.into_values() {
                self.sheet.record(&job, Err(Stopped::Fault(fault.clone())), began.elapsed());
            }
        }
        outcome
    }

    async fn run_all(&mut self, waiting: &mut VecDeque<Job>) -> Result<(), Fault> {
        let setups = self.set_up(waiting).await?;
        if self.stage.has_upgrade_ahead() {
            self.run_some(waiting, &setups, Job::spans_upgrade).await?;
            if !waiting.is_empty() {
                self.stage.upgrade().await?;
            }
        }
        self.run_some(waiting, &setups, |_| true).await
    }

    /// Runs the jobs from the front for as long as they are `due`.
    async fn run_some(
        &mut self,
        waiting: &mut VecDeque<Job>,
        setups: &HashMap<String, Setup>,
        due: fn(&Job) -> bool,
    ) -> Result<(), Fault> {
        let mut alone = false;
        // The tests that span the upgrade share it, so the upgrade waits for the last of them.
        let mut starting = Some(self.stage.upgrade_gate.enter().await);
        loop {
            while let Some(job) = waiting.pop_front_if(|job| due(job) && self.has_room(job, alone)) {
                alone = job.test.exclusive;
                match setups.get(&job.suite.name).cloned().unwrap_or(Ok(None)) {
                    Err(stopped) => self.sheet.record(&job, Err(stopped), Duration::ZERO),
                    Ok(setup) => {
                        self.running.insert(job.index, (job.clone(), Instant::now()));
                        let upgrade_pass = starting.as_ref().filter(|_| job.test.upgrades_from().is_some()).cloned();
                        self.tasks.spawn(run_test(self.stage.clone(), self.health.clone(), setup, job, upgrade_pass));
                    }
                }
            }
            starting = None;
            let Some(joined) = self.tasks.join_next().await else { return Ok(()) };
            let progress =
                joined.map_err(|cause| Fault::new(format!("a bug in kubematrix stopped a test: {cause}")))?;
            if let Progress::Ran { index, outcome, mut session } = progress? {
                let Some((job, began)) = self.running.remove(&index) else { continue };
                self.sheet.record(&job, outcome, began.elapsed());
                if let Some(session) = &mut session {
                    self.sheet.transcribe(&job.suite.name, &job.test.name, session);
                }
                let session = session.and_then(|session| self.sheet.unless_kept(&job, *session));
                let tidy = job.suite.tenancy.as_ref().is_none_or(|tenancy| tenancy.tidy);
                // Once no test is left to start, the end of the column does the cleaning.
                if let Some(session) = session.filter(|_| tidy && !waiting.is_empty()) {
                    self.tasks.spawn(clean_up(session));
                }
            }
        }
    }

    fn has_room(&self, job: &Job, alone: bool) -> bool {
        let own = job.suite.tenancy.as_ref().map_or(usize::MAX, |tenancy| tenancy.parallel);
        self.tasks.len() < if alone || job.test.exclusive { 1 } else { own.min(self.sheet.run.limits.tests) }
    }

    /// Setups that only install CRDs go before the controllers start, so that those know the new kinds at once.
    async fn set_up(&self, waiting: &VecDeque<Job>) -> Result<HashMap<String, Setup>, Fault> {
        let (stage, common) = (&self.stage, &self.sheet.run.plan.setup);
        let suites: BTreeMap<&str, &Suite> = waiting.iter().map(|job| (job.suite.name.as_str(), &*job.suite)).collect();
        let (early, late): (Vec<&Suite>, Vec<&Suite>) = suites
            .into_values()
            .partition(|suite| common.is_empty() && suite.setup.iter().all(Step::only_defines_types));
        let all = async |suites: &[&Suite], base: &Setup| {
            let setups =
                try_join_all(suites.iter().map(|suite| self.run_setup(Some(suite), &suite.setup, base))).await?;
            Ok::<Vec<_>, Fault>(suites.iter().map(|suite| suite.name.clone()).zip(setups).collect())
        };
        let early = all(&early, &Ok(None)).await?;
        let defined_kinds = |setup: &Setup| matches!(setup, Ok(Some(session)) if session.has_new_kinds());
        match early.iter().any(|(_, setup)| defined_kinds(setup)) {
            true => stage.cluster.sync_controllers().await?,
            false => stage.cluster.start_controllers().await?,
        }
        let base = self.run_setup(None, common, &Ok(None)).await?;
        let late = all(&late, &base).await?;
        if defined_kinds(&base) || late.iter().any(|(_, setup)| defined_kinds(setup)) {
            stage.cluster.sync_controllers().await?;
        }
        Ok(early.into_iter().chain(late).collect())
    }

    async fn run_setup(&self, suite: Option<&Suite>, steps: &[Step], base: &Setup) -> Result<Setup, Fault> {
        let (Ok(parent), false) = (base, steps.is_empty()) else { return Ok(base.clone()) };
        let role = if suite.is_some() { Role::Suite } else { Role::Cluster };
        let namespace = suite.and_then(|suite| suite.tenancy.as_ref()).map(|_| "default");
        let mut session = open(&self.stage, role, namespace, parent.as_deref()).await?;
        let outcome = session.run(steps, None).await;
        session.note_secrets().await;
        self.sheet.transcribe(suite.map_or("matrix.yaml", |suite| &suite.name), "(setup)", &mut session);
        if matches!(&outcome, Err(Stopped::Failed(failure)) if failure.waited.is_some()) {
            // They are about to be looked for, and an early setup comes before them.
            self.stage.cluster.start_controllers().await?;
        }
        let paused = self.health.confirm(&self.stage, &Vec::from_iter(outcome.as_ref().err()), false).await?;
        Ok(match paused.map_or(outcome, |fault| Err(Stopped::Fault(fault))) {
            Ok(()) => Ok(Some(Arc::new(session))),
            Err(Stopped::Failed(mut failure)) => {
                failure.message.insert_str(0, "setup: ");
                Err(Stopped::Failed(failure))
            }
            Err(other) => Err(other),
        })
    }
}

async fn run_test(
    stage: Arc<Stage>,
    health: Arc<Health>,
    setup: Option<Arc<Session>>,
    job: Job,
    upgrade_pass: Option<Pass>,
) -> Result<Progress, Fault> {
    let pass = stage.gate.enter().await;
    let (outcome, session) = match open(&stage, Role::Test, job.test.namespace.as_deref(), setup.as_deref()).await {
        Ok(mut session) => {
            (session.pass, session.upgrade_pass) = (Some(pass), upgrade_pass);
            let outcome = session.test(&job.test).await;
            session.note_secrets().await;
            (outcome, Some(Box::new(session)))
        }
        Err(fault) => (Err(Stopped::Fault(fault)), None),
    };
    let stops: Vec<&Stopped> = match &outcome {
        Ok(findings) => findings.iter().filter_map(|finding| finding.outcome.as_ref().err()).collect(),
        Err(stopped) => vec![stopped],
    };
    let paused = health.confirm(&stage, &stops, job.test.requires.contains(&Requirement::Controllers)).await?;
    Ok(Progress::Ran { index: job.index, outcome: paused.map_or(outcome, |fault| Err(Stopped::Fault(fault))), session })
}

async fn open(
    stage: &Arc<Stage>,
    role: Role,
    namespace: Option<&str>,
    setup: Option<&Session>,
) -> Result<Session, Fault> {
    let opened = timeout(2 * PATIENCE, Session::open(stage.clone(), role, namespace, setup)).await;
    opened.unwrap_or_else(|_| Err(Fault::new("the apiserver did not create the test's namespace in time")))
}

/// What cannot be removed could sway a later test, so the cluster is given up.
async fn clean_up(session: Session) -> Result<Progress, Fault> {
    match timeout(CLEAN_UP_LIMIT, session.clean_up()).await {
        Ok(cleaned) => cleaned.map(|()| Progress::CleanedUp),
        Err(_) => Err(Fault::new("what a test created could not be removed")),
    }
}
