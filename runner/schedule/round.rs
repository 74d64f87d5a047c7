//! Runs a column's tests on one cluster, until they end or the cluster is lost.

use std::{
    collections::{BTreeMap, HashMap, VecDeque},
    sync::Arc,
    time::{Duration, Instant},
};

use futures::{FutureExt, future::join_all};
use http::StatusCode;
use tokio::{task::JoinSet, time::timeout};

use super::{column::Sheet, plan::Job, verdict::Ending};
use crate::{
    api::Request,
    fault::Fault,
    steps::{Session, Stage, Stopped},
    suite::{Requirement, Step, Suite},
};

/// For the runner's own requests. A server that takes longer counts as hung.
const PATIENCE: Duration = Duration::from_secs(30);
const CLEAN_UP_LIMIT: Duration = Duration::from_secs(60);
/// A process is seen to have died a moment after its connections are seen to close.
const DEATH_NOTICE: Duration = Duration::from_millis(250);

type Setups = HashMap<String, Result<Arc<Session>, Stopped>>;

pub(super) struct Round<'a, 'run> {
    sheet: &'a mut Sheet<'run>,
    stage: Arc<Stage>,
    running: BTreeMap<usize, (Job, Instant)>,
    tasks: JoinSet<Result<Progress, Fault>>,
}

enum Progress {
    Ran { index: usize, outcome: Result<(), Stopped>, session: Option<Box<Session>> },
    CleanedUp,
}

impl<'a, 'run> Round<'a, 'run> {
    pub fn new(sheet: &'a mut Sheet<'run>, stage: Arc<Stage>) -> Self {
        Self { sheet, stage, running: BTreeMap::new(), tasks: JoinSet::new() }
    }

    /// If the cluster is lost, the tests that were running get an error, and those not begun stay in `waiting`.
    pub async fn play(mut self, waiting: &mut VecDeque<Job>) -> Result<(), Fault> {
        let cluster = self.stage.cluster.clone();
        let outcome = tokio::select! {
            biased;
            fault = cluster.died() => Err(fault),
            outcome = self.run_all(waiting) => outcome,
        };
        self.tasks.shutdown().await;
        if let Err(fault) = &outcome {
            for (job, began) in self.running.into_values() {
                self.sheet.record(&job, Ending::Ran(Err(Stopped::Fault(fault.clone())), began.elapsed()));
            }
        }
        outcome
    }

    async fn run_all(&mut self, waiting: &mut VecDeque<Job>) -> Result<(), Fault> {
        let setups = self.set_up(waiting).await?;
        let mut alone = false;
        loop {
            while let Some(job) = waiting.pop_front_if(|job| self.has_room(alone || job.test.exclusive)) {
                alone = job.test.exclusive;
                match setups.get(&job.suite.name).cloned().transpose() {
                    Err(stopped) => self.sheet.record(&job, Ending::Ran(Err(stopped), Duration::ZERO)),
                    Ok(setup) => {
                        self.running.insert(job.index, (job.clone(), Instant::now()));
                        self.tasks.spawn(run_test(self.stage.clone(), setup, job));
                    }
                }
            }
            let Some(joined) = self.tasks.join_next().await else { return Ok(()) };
            let progress =
                joined.map_err(|cause| Fault::new(format!("a bug in kubematrix stopped a test: {cause}")))?;
            if let Progress::Ran { index, outcome, session } = progress? {
                if let Some((job, began)) = self.running.remove(&index) {
                    self.sheet.record(&job, Ending::Ran(outcome, began.elapsed()));
                }
                // Once no test is left to start, the end of the column does the cleaning.
                if let Some(session) = session.filter(|_| !waiting.is_empty()) {
                    self.tasks.spawn(clean_up(*session));
                }
            }
        }
    }

    fn has_room(&self, exclusive: bool) -> bool {
        self.tasks.len() < if exclusive { 1 } else { self.sheet.run.limits.tests }
    }

    /// Setups that only install CRDs go before the controllers start, so that those know the new kinds at once.
    async fn set_up(&self, waiting: &VecDeque<Job>) -> Result<Setups, Fault> {
        let suites: BTreeMap<&str, &Suite> = waiting.iter().map(|job| (job.suite.name.as_str(), &*job.suite)).collect();
        let (early, late): (Vec<&Suite>, Vec<&Suite>) = (suites.into_values().filter(|suite| !suite.setup.is_empty()))
            .partition(|suite| suite.setup.iter().all(Step::only_defines_types));
        let mut setups = join_all(early.into_iter().map(|suite| run_setup(&self.stage, suite))).await;
        self.stage.cluster.sync_controllers().await?;
        let late = join_all(late.into_iter().map(|suite| run_setup(&self.stage, suite))).await;
        if late.iter().flatten().any(|(_, setup)| setup.as_ref().is_ok_and(|session| session.has_new_kinds())) {
            self.stage.cluster.sync_controllers().await?;
        }
        setups.extend(late);
        setups.into_iter().collect()
    }
}

async fn run_setup(stage: &Arc<Stage>, suite: &Suite) -> Result<(String, Result<Arc<Session>, Stopped>), Fault> {
    let mut session = open(stage, None).await?;
    let outcome = match confirmed(stage, session.run(&suite.setup, None).await).await? {
        Ok(()) => Ok(Arc::new(session)),
        Err(Stopped::Failed(mut failure)) => {
            failure.message.insert_str(0, "setup: ");
            Err(Stopped::Failed(failure))
        }
        Err(fault) => Err(fault),
    };
    Ok((suite.name.clone(), outcome))
}

async fn run_test(stage: Arc<Stage>, setup: Option<Arc<Session>>, job: Job) -> Result<Progress, Fault> {
    let pass = stage.gate.enter().await;
    let (outcome, session) = match open(&stage, setup.as_deref()).await {
        Ok(mut session) => {
            session.pass = Some(pass);
            session.needs_controllers = job.test.requires.contains(&Requirement::Controllers);
            (session.run(&job.test.steps, job.test.timeout).await, Some(Box::new(session)))
        }
        Err(fault) => (Err(Stopped::Fault(fault)), None),
    };
    Ok(Progress::Ran { index: job.index, outcome: confirmed(&stage, outcome).await?, session })
}

async fn open(stage: &Arc<Stage>, setup: Option<&Session>) -> Result<Session, Fault> {
    let opened = timeout(2 * PATIENCE, Session::open(stage.clone(), setup)).await;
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
