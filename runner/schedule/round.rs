//! Runs a column's tests on one cluster, until they end or the cluster is lost.

use std::{
    collections::{BTreeMap, HashMap, VecDeque},
    sync::Arc,
    time::{Duration, Instant},
};

use futures::{FutureExt, future::try_join_all};
use http::StatusCode;
use tokio::{task::JoinSet, time::timeout};

use super::{column::Sheet, plan::Job};
use crate::{
    api::Request,
    fault::Fault,
    steps::{Finding, Pass, Role, Session, Stage, Stopped},
    suite::{Step, Suite},
};

/// For the runner's own requests. A server that takes longer counts as hung.
const PATIENCE: Duration = Duration::from_secs(30);
const CLEAN_UP_LIMIT: Duration = Duration::from_secs(60);
/// A process is seen to have died a moment after its connections are seen to close.
const DEATH_NOTICE: Duration = Duration::from_millis(250);

/// What the tests after a setup build on, if there was one.
type Setup = Result<Option<Arc<Session>>, Stopped>;

pub(super) struct Round<'a, 'run> {
    sheet: &'a mut Sheet<'run>,
    stage: Arc<Stage>,
    running: BTreeMap<usize, (Job, Instant)>,
    tasks: JoinSet<Result<Progress, Fault>>,
}

enum Progress {
    Ran { index: usize, outcome: Result<Vec<Finding>, Stopped>, session: Option<Box<Session>> },
    CleanedUp,
}

impl<'a, 'run> Round<'a, 'run> {
    pub fn new(sheet: &'a mut Sheet<'run>, stage: Arc<Stage>) -> Self {
        Self { sheet, stage, running: BTreeMap::new(), tasks: JoinSet::new() }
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
        let cluster = self.stage.cluster.clone();
        let outcome = tokio::select! {
            biased;
            fault = cluster.died() => Err(fault),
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
                        self.tasks.spawn(run_test(self.stage.clone(), setup, job, upgrade_pass));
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
                try_join_all(suites.iter().map(|suite| run_setup(self.sheet, stage, Some(suite), &suite.setup, base)))
                    .await?;
            Ok::<Vec<_>, Fault>(suites.iter().map(|suite| suite.name.clone()).zip(setups).collect())
        };
        let early = all(&early, &Ok(None)).await?;
        let defined_kinds = |setup: &Setup| matches!(setup, Ok(Some(session)) if session.has_new_kinds());
        match early.iter().any(|(_, setup)| defined_kinds(setup)) {
            true => stage.cluster.sync_controllers().await?,
            false => stage.cluster.start_controllers().await?,
        }
        let base = run_setup(self.sheet, stage, None, common, &Ok(None)).await?;
        let late = all(&late, &base).await?;
        if defined_kinds(&base) || late.iter().any(|(_, setup)| defined_kinds(setup)) {
            stage.cluster.sync_controllers().await?;
        }
        Ok(early.into_iter().chain(late).collect())
    }
}

async fn run_setup(
    sheet: &Sheet<'_>,
    stage: &Arc<Stage>,
    suite: Option<&Suite>,
    steps: &[Step],
    base: &Setup,
) -> Result<Setup, Fault> {
    let (Ok(parent), false) = (base, steps.is_empty()) else { return Ok(base.clone()) };
    let role = if suite.is_some() { Role::Suite } else { Role::Cluster };
    let namespace = suite.and_then(|suite| suite.tenancy.as_ref()).map(|_| "default");
    let mut session = open(stage, role, namespace, parent.as_deref()).await?;
    let outcome = session.run(steps, None).await;
    sheet.transcribe(suite.map_or("matrix.yaml", |suite| &suite.name), "(setup)", &mut session);
    Ok(match confirmed(stage, outcome).await? {
        Ok(()) => Ok(Some(Arc::new(session))),
        Err(Stopped::Failed(mut failure)) => {
            failure.message.insert_str(0, "setup: ");
            Err(Stopped::Failed(failure))
        }
        Err(other) => Err(other),
    })
}

async fn run_test(
    stage: Arc<Stage>,
    setup: Option<Arc<Session>>,
    job: Job,
    upgrade_pass: Option<Pass>,
) -> Result<Progress, Fault> {
    let pass = stage.gate.enter().await;
    let (outcome, session) = match open(&stage, Role::Test, job.test.namespace.as_deref(), setup.as_deref()).await {
        Ok(mut session) => {
            (session.pass, session.upgrade_pass) = (Some(pass), upgrade_pass);
            (session.test(&job.test).await, Some(Box::new(session)))
        }
        Err(fault) => (Err(Stopped::Fault(fault)), None),
    };
    Ok(Progress::Ran { index: job.index, outcome: confirmed(&stage, outcome).await?, session })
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

/// An outcome counts only if the cluster is still sound after it: a dying etcd makes a healthy apiserver answer 500.
async fn confirmed<T>(stage: &Stage, outcome: T) -> Result<T, Fault> {
    let cause = match timeout(PATIENCE, stage.api().send(&Request::get("/api/v1/namespaces/kube-system"))).await {
        Ok(Ok(response)) if response.is_success() || response.status == StatusCode::FORBIDDEN => {
            return stage.cluster.died().now_or_never().map_or(Ok(outcome), Err);
        }
        Ok(Ok(response)) => response.to_string(),
        Ok(Err(fault)) => fault.message,
        Err(_) => format!("no answer in {} s", PATIENCE.as_secs()),
    };
    let death = timeout(DEATH_NOTICE, stage.cluster.died()).await;
    Err(death.unwrap_or_else(|_| Fault::new(format!("the cluster stopped working: {cause}"))))
}
