use std::{sync::Arc, time::Duration};

use futures::{StreamExt, stream::FuturesUnordered};
use serde_json::Value;
use tokio::time::Instant;

use super::{
    Finding, Role, Stage,
    gate::Pass,
    miss::{Halt, Miss},
    namespace::Namespace,
    start::Started,
    webhook::Served,
};
use crate::{
    config::scalar::Timeout,
    diff::Observation,
    expression::Scope,
    fault::Fault,
    host::{Backoff, Process},
    results::Failure,
    suite::{Action, Body, Place, Requirement, Step, Test},
};

/// One test, or one suite's setup, on one cluster.
pub struct Session {
    pub(super) stage: Arc<Stage>,
    pub(super) namespace: Namespace,
    pub(super) scope: Scope,
    pub pass: Option<Pass>,
    /// Held until the test reaches its `upgrade` step.
    pub upgrade_pass: Option<Pass>,
    /// The server's answers, if the stage records them.
    pub transcript: Vec<Observation>,
    pub(super) hooks: Vec<Arc<Served>>,
    pub(super) processes: Vec<Arc<Started>>,
    /// The groups of commands that have ended, and may have left something running.
    pub(super) lingering: Vec<Process>,
    /// Whether CRDs were installed that the garbage collector may not know yet.
    pub(super) new_kinds: bool,
    /// Whether the test says that it relies on controllers.
    pub(super) needs_controllers: bool,
    /// What the current step is doing, such as `create Lease a`.
    pub(super) doing: String,
    /// When the current step's time runs out.
    pub(super) deadline: Instant,
    /// What a waiting step last saw, to report if its time runs out.
    pub(super) last_miss: Option<Box<Miss>>,
}

/// Why steps did not run to their end.
#[derive(Debug, Clone)]
pub enum Stopped {
    Failed(Box<Failure>),
    /// A step would have changed what is not ours.
    Skipped(String),
    Fault(Fault),
}

impl Session {
    /// Creates a fresh namespace. A test passes its suite's `setup`, to see what that saved and be served by its webhooks.
    pub async fn open(stage: Arc<Stage>, role: Role, named: Option<&str>, setup: Option<&Self>) -> Result<Self, Fault> {
        let namespace = Namespace::create(&stage, role, named, setup.map(|setup| &setup.namespace)).await?;
        let scope = (setup.map_or_else(|| stage.scope(), |setup| setup.scope.clone()))
            .with("namespace", Value::from(namespace.name()))
            .with("id", Value::from(namespace.id()));
        let hooks = setup.map(|setup| setup.hooks.clone()).unwrap_or_default();
        Ok(Self {
            stage,
            namespace,
            scope,
            pass: None,
            upgrade_pass: None,
            transcript: Vec::new(),
            hooks,
            processes: setup.map(|setup| setup.processes.clone()).unwrap_or_default(),
            lingering: Vec::new(),
            new_kinds: false,
            needs_controllers: false,
            doing: String::new(),
            deadline: Instant::now(),
            last_miss: None,
        })
    }

    /// Deletes what the session created, and then its namespace.
    pub async fn clean_up(mut self) -> Result<(), Fault> {
        self.hooks.clear();
        self.processes.clear();
        self.lingering.clear();
        self.stage.ledger.remove(&self.stage, Some(self.namespace.id())).await
    }

    pub fn namespace(&self) -> &str {
        self.namespace.name()
    }

    pub fn has_new_kinds(&self) -> bool {
        self.new_kinds
    }

    pub async fn test(&mut self, test: &Test) -> Result<Vec<Finding>, Stopped> {
        self.needs_controllers = test.requires.contains(&Requirement::Controllers);
        let began = std::time::Instant::now();
        let processes = self.processes.clone();
        let findings = match &test.body {
            Body::Steps(steps) => {
                let outcome = self.run(steps, test.timeout).await;
                return Ok(vec![Finding::new(&test.name, outcome, began.elapsed())]);
            }
            Body::Install(install) if self.stage.has_upgrade_ahead() => self.carry(install).await,
            Body::Install(install) => self.install(install).await,
            Body::Exec(exec) => while_alive(&processes, self.exec(exec, &test.name)).await.unwrap_or(Ok(Vec::new())),
        };
        match processes.iter().find_map(|process| process.death()) {
            Some(death) => Err(death.at(&Place { file: "matrix.yaml".into(), line: 0 })),
            None => findings.map_err(Stopped::Fault),
        }
    }

    pub async fn run(&mut self, steps: &[Step], limit: Option<Timeout>) -> Result<(), Stopped> {
        let mut whole = limit.map(|limit| (Instant::now() + limit.0, format!("the test's {limit}")));
        for step in steps {
            if step.versions.as_ref().is_some_and(|range| !range.contains(self.stage.version())) {
                continue;
            }
            let began = Instant::now();
            let own = (began + step.timeout.0, step.timeout.to_string());
            let (deadline, limit) = whole.clone().filter(|whole| whole.0 < own.0).unwrap_or(own);
            (self.deadline, self.last_miss) = (deadline, None);
            let processes = self.processes.clone();
            let outcome = match step.action {
                _ if step.action.stops_the_server() => Some(self.persist(step).await),
                // It watches the deadline itself, to keep its output.
                Action::Run(_) => while_alive(&processes, self.persist(step)).await,
                _ => while_alive(&processes, tokio::time::timeout_at(deadline, self.persist(step)))
                    .await
                    .and_then(Result::ok),
            };
            if let Some((end, _)) = whole.as_mut().filter(|_| step.action.stops_the_server()) {
                // Waiting for the other tests is not this test's time.
                *end += began.elapsed();
            }
            // A dead controller, or a webhook that could not work out its answer, is the cause of whatever the step saw.
            let cause = self.processes.iter().find_map(|process| process.death());
            let cause = cause.or_else(|| self.hooks.iter().find_map(|hook| hook.mistake()));
            let (miss, waited) = match cause.map_or(outcome.unwrap_or(Err(Halt::OutOfTime)), |cause| Err(cause.into()))
            {
                Ok(()) => continue,
                Err(Halt::Fault(fault)) => return Err(Stopped::Fault(fault)),
                Err(Halt::Forbidden(reason)) => return Err(Stopped::Skipped(reason)),
                Err(Halt::Missed(miss)) => {
                    // A command or the server may have a time limit of its own.
                    let waited =
                        ["timed out", "deadline exceeded", "Timeout"].iter().any(|sign| miss.message.contains(sign));
                    (miss, waited)
                }
                Err(Halt::OutOfTime) => (self.out_of_time(&limit), true),
            };
            return Err(self.failure(step, *miss, waited.then(|| began.elapsed())).await);
        }
        Ok(())
    }

    async fn failure(&self, step: &Step, mut miss: Miss, waited: Option<Duration>) -> Stopped {
        let own = || (step.name.as_ref().unwrap_or(&self.doing).clone(), step.place.clone());
        let (doing, place) = miss.about.take().unwrap_or_else(own);
        miss.message = format!("{doing}: {}", miss.message);
        if self.stage.has_upgrade_ahead() {
            miss.message += &format!(" (on {}, before the upgrade)", self.stage.version());
        }
        if waited.is_some() && self.lacked_pods(&miss).await {
            miss.message +=
                " (Pods do not run on a native cluster; if the test needs them, use --provider kind or k3s)";
        }
        let mut stopped = miss.at(&place);
        if let Stopped::Failed(failure) = &mut stopped {
            (failure.log, failure.waited) = (self.collect(step).await, waited);
        }
        stopped
    }

    async fn persist(&mut self, step: &Step) -> Result<(), Halt> {
        let mut backoff = Backoff::up_to(Duration::from_millis(500));
        let recorded = self.transcript.len();
        loop {
            self.transcript.truncate(recorded);
            match self.perform(step).await {
                Err(Halt::Missed(miss)) if step.retry => self.last_miss = Some(miss),
                outcome => return outcome,
            }
            backoff.pause().await;
            if Instant::now() >= self.deadline {
                return Err(Halt::OutOfTime);
            }
        }
    }

    async fn perform(&mut self, step: &Step) -> Result<(), Halt> {
        step.action.key().clone_into(&mut self.doing);
        let body = match &step.action {
            Action::Objects { verb, objects, options } => self.objects(step, verb, objects, options).await?,
            Action::Request(request) => self.request(step, request).await?,
            Action::Run(command) => self.command(step, command).await?,
            Action::Start(start) => self.start(start).await?,
            Action::Install(install) => return self.install_all(install).await,
            Action::Until(expression) => return self.until_true(expression).await,
            Action::Hold(checks) => return self.hold(step, checks).await,
            Action::Webhook(hook) => return self.webhook(step, hook).await,
            Action::Upgrade { .. } => {
                // A test that restarts first must not be kept waiting by those that are here already.
                self.pass = None;
                self.stage.upgrade_gate.alone(&mut self.upgrade_pass, self.stage.upgrade()).await?;
                (self.upgrade_pass, self.pass) = (None, Some(self.stage.gate.enter().await));
                return Ok(());
            }
            Action::Restart => {
                return Ok(self
                    .stage
                    .gate
                    .alone(&mut self.pass, self.stage.swap(self.stage.cluster.restart(&self.stage.boots)))
                    .await?);
            }
        };
        if let Some(name) = &step.save {
            self.scope.set(name, body);
        }
        Ok(())
    }

    pub(super) fn out_of_time(&mut self, limit: &str) -> Box<Miss> {
        let Some(mut miss) = self.last_miss.take() else { return Miss::new(format!("timed out after {limit}")) };
        miss.message = format!("timed out after {limit}: {}", miss.message);
        miss
    }
}

/// Gives up `work` if one of `processes` ends.
async fn while_alive<T>(processes: &[Arc<Started>], work: impl Future<Output = T>) -> Option<T> {
    let mut ends: FuturesUnordered<_> = processes.iter().map(|process| process.ended()).collect();
    tokio::select! {
        done = work => Some(done),
        Some(()) = ends.next() => None,
    }
}
