//! The steps of our own suite format: one file for each, with its type and how it runs.

mod actor;
mod in_cluster;
mod install;
mod launch;
mod objects;
mod process;
mod request;
mod restart;
mod run;
mod script;
mod start;
mod stays;
mod wait;
mod watch;
mod webhook;

use std::{sync::Arc, time::Duration};

pub use actor::Identity;
use async_trait::async_trait;
pub use install::InstallStep;
pub use launch::Ready;
pub use objects::{CallOptions, ObjectStep, Patch, Verb};
pub use request::{RawBody, RawRequest};
pub use run::{Command, CommandLine, CommandOutput};
use serde_json::Value;
pub use start::{ServiceAccount, Start};
pub use webhook::{Admission, Conversion, Hook};

use self::stays::Stays;
use crate::{
    api::{Actor, Call},
    expression::Expression,
    host::{Backoff, Instant},
    matching::{Answer, Expect, Lists},
    model::{Place, Range, Requirement, Timeout, Version},
    session::{Failure, Limit, NotPassed, Operation, Session, StepError, StepState, Timing, run_step},
};

#[derive(Debug, Clone)]
pub struct Step {
    pub place: Place,
    pub name: Option<String>,
    pub versions: Option<Range>,
    pub action: Action,
    pub expect: Expect,
    pub lists: Lists,
    pub save: Option<String>,
    pub timeout: Timeout,
    pub retry: bool,
    /// How long what it has found must go on holding.
    pub stays: Option<Timeout>,
    pub identity: Option<Identity>,
    /// It is one of a test's `finally`.
    pub is_final: bool,
}

#[derive(Debug, Clone)]
pub enum Action {
    Objects(ObjectStep),
    /// An `assert` of an expression instead of an object.
    Until(Expression),
    Request(RawRequest),
    Run(Command),
    Install(Arc<InstallStep>),
    Start(Box<Start>),
    Webhook(Arc<Hook>),
    /// These two have the name of a started process.
    Stop(String),
    RestartProcess(String),
    Restart,
    /// The moment at which the cluster is upgraded. The test is for paths that start in `from`.
    Upgrade {
        from: Option<Range>,
    },
}

/// Runs `steps` in order, until one does not succeed, and then each that is final. `timeout` is for the others together.
pub async fn run_steps(session: &mut Session, steps: &[Step], timeout: Option<Timeout>) -> Result<(), NotPassed> {
    let mut overall = timeout.map(|timeout| Limit { name: format!("the test's {timeout}"), ..Limit::after(timeout) });
    let mut outcome = Ok(());
    for step in steps {
        if !step.is_for(session.testbed.version()) || (outcome.is_err() && !step.is_final) {
            continue;
        }
        let began = Instant::now();
        if step.may_need_controllers() || !session.processes.is_empty() {
            session.testbed.resume_controllers().await?;
            overall.iter_mut().for_each(|overall| overall.deadline += began.elapsed());
        }
        let began = Instant::now();
        match (step.run(session, overall.as_ref().filter(|_| !step.is_final)).await, &mut outcome) {
            (Err(stopped), Ok(())) => outcome = Err(stopped),
            (Err(NotPassed::Failed(later)), Err(NotPassed::Failed(first))) => {
                first.append_log(&format!("in `finally`, {}", later.message));
            }
            _ => {}
        }
        if let Some(overall) = overall.as_mut().filter(|_| step.action.stops_the_server()) {
            // Waiting for the other tests is not this test's time.
            overall.deadline += began.elapsed();
        }
        // A final step goes on without the controller, but may well be what killed it.
        if let Some(death) = session.processes.death().filter(|_| step.is_final && outcome.is_ok()) {
            outcome = Err(death.at(&step.place));
        }
    }
    outcome
}

#[async_trait]
impl Operation for Step {
    fn place(&self) -> &Place {
        &self.place
    }

    fn name(&self) -> Option<&str> {
        self.name.as_deref()
    }

    fn timing(&self) -> Timing {
        match self.action {
            _ if self.action.stops_the_server() => Timing::Unlimited,
            Action::Run(_) => Timing::SelfTimed,
            _ => Timing::Cancelled,
        }
    }

    fn needs_processes(&self) -> bool {
        !self.is_final
    }

    async fn perform(&self, session: &mut Session, state: &mut StepState) -> Result<(), StepError> {
        let mut backoff = Backoff::up_to(Duration::from_millis(500));
        let recorded = session.observations.len();
        loop {
            session.observations.truncate(recorded);
            match self.attempt(session, state).await {
                Err(StepError::Failed(failure)) if self.retry => state.last_failure = Some(failure),
                outcome => return outcome,
            }
            backoff.pause().await;
            if Instant::now() >= state.limit.deadline {
                return Err(StepError::TimedOut);
            }
        }
    }
}

impl Step {
    pub fn new(place: Place, action: Action, timeout: Timeout) -> Self {
        Self {
            place,
            name: None,
            versions: None,
            action,
            expect: Expect::default(),
            lists: Lists::default(),
            save: None,
            timeout,
            retry: false,
            stays: None,
            identity: None,
            is_final: false,
        }
    }

    pub fn is_for(&self, version: Version) -> bool {
        self.versions.as_ref().is_none_or(|range| range.contains(version))
    }

    /// Only a single look at an object, or a single change of one, cannot tell whether they are running.
    fn may_need_controllers(&self) -> bool {
        let is_single = matches!(&self.action, Action::Objects(step) if matches!(step.verb, Verb::Get | Verb::Patch(_) | Verb::Update));
        !is_single || self.retry
    }

    pub fn requires(&self) -> Option<Requirement> {
        match &self.action {
            Action::Webhook(_) => Some(Requirement::Webhooks),
            Action::Start(start) if start.webhook_port.is_some() => Some(Requirement::Webhooks),
            Action::Restart => Some(Requirement::Restart),
            _ => None,
        }
    }

    async fn run(&self, session: &mut Session, overall: Option<&Limit>) -> Result<(), NotPassed> {
        let limit = |time| {
            let own = Limit::after(time);
            overall.filter(|overall| overall.deadline < own.deadline).cloned().unwrap_or(own)
        };
        run_step(session, self, limit(self.timeout)).await?;
        let Some(time) = self.stays else { return Ok(()) };
        run_step(session, &Stays { step: self, time }, limit(Timeout(time.0 + self.timeout.0))).await
    }

    fn actor(&self, session: &Session) -> Result<Option<Actor>, StepError> {
        self.identity.as_ref().map(|identity| identity.actor(session)).transpose()
    }

    async fn attempt(&self, session: &mut Session, state: &mut StepState) -> Result<(), StepError> {
        self.action.key().clone_into(&mut state.activity);
        let body = match &self.action {
            Action::Objects(objects) => objects.run(self, session, state).await?,
            Action::Request(request) => request.run(self, session, state).await?,
            Action::Run(command) => command.run(self, session, state).await?,
            Action::Start(start) => start.run(self.timeout, session, state).await?,
            Action::Install(install) => return install.run(session, self.timeout).await,
            Action::Until(expression) => return wait::until_true(expression, session, state).await,
            Action::Webhook(hook) => return webhook::serve(hook, self, session, state).await,
            Action::Stop(name) => return process::stop(name, session, state).await,
            Action::RestartProcess(name) => return process::restart(name, session, state).await,
            Action::Restart => return Ok(restart::restart(session).await?),
            Action::Upgrade { .. } => return Ok(restart::upgrade(session).await?),
        };
        if let Some(name) = &self.save {
            session.scope.set(name, body);
        }
        Ok(())
    }

    /// Gives the body, if the answer is as the step expects.
    fn judge(&self, session: &mut Session, call: &Call) -> Result<Arc<Value>, Box<Failure>> {
        session.record(&self.place, call);
        let answer = Answer::from(&call.response);
        match self.expect.judge(&answer, self.lists, &session.scope) {
            Ok(()) => Ok(answer.body),
            Err(mismatch) => Err(Box::<Failure>::from(mismatch).seen_in(call)),
        }
    }
}

impl Action {
    pub fn stops_the_server(&self) -> bool {
        matches!(self, Self::Restart | Self::Upgrade { .. })
    }

    pub fn key(&self) -> &'static str {
        match self {
            Self::Objects(step) => step.verb.key(),
            Self::Until(_) => "assert",
            Self::Request(_) => "request",
            Self::Run(_) => "run",
            Self::Install(_) => "install",
            Self::Start(_) => "start",
            Self::Webhook(_) => "webhook",
            Self::Stop(_) => "stop",
            Self::RestartProcess(_) | Self::Restart => "restart",
            Self::Upgrade { .. } => "upgrade",
        }
    }
}
