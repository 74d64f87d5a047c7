//! The steps of our own suite format: one file for each, with its type and how it runs.

mod account;
mod actor;
mod build;
pub mod deployment;
mod install;
mod launch;
mod objects;
mod request;
mod restart;
mod run;
mod script;
mod settles;
mod start;
mod stays;
mod wait;
mod webhook;

use std::{sync::Arc, time::Duration};

pub use actor::Impersonation;
use async_trait::async_trait;
pub use build::Build;
use derive_more::Display;
pub use install::InstallStep;
pub use objects::{ObjectStep, Patch, Verb};
pub use request::RawRequest;
pub use run::{CommandLine, CommandOutput, UserCommand};
use serde_json::Value;
pub use start::{NamespacedName, ReadyCheck, RunsAs, StartStep};
pub use webhook::{HookType, WebhookStep};

use self::stays::Stays;
use crate::{
    api::{Actor, Call},
    expression::Expression,
    host::{Backoff, Instant},
    matching::{Answer, Expect, Lists},
    model::{Place, Range, Requirement, Timeout, Version},
    session::{Failure, Limit, NotPassed, RunnableStep, Session, StepError, StepState, Timing, run_step},
};

pub type StepResult<T = ()> = Result<T, StepError>;
/// The body of a step's answer, which `save` keeps.
type Saved = Arc<Value>;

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
    /// How long an `assert` or `absent` must stay true.
    pub stays: Option<Timeout>,
    pub impersonation: Option<Impersonation>,
    /// Whether the step is in a test's `finally`.
    pub is_final: bool,
}

/// Displays as its key in a suite file.
#[derive(Display)]
pub enum Action {
    #[display("{}", _0.verb)]
    Objects(ObjectStep),
    #[display("assert")]
    AssertExpression(Expression),
    #[display("request")]
    Request(RawRequest),
    #[display("run")]
    Run(UserCommand),
    #[display("install")]
    Install(Box<InstallStep>),
    #[display("start")]
    Start(Box<StartStep>),
    #[display("webhook")]
    Webhook(Arc<WebhookStep>),
    /// The process makes no write for that long.
    #[display("settles")]
    Settles { process: String, quiet: Option<Timeout> },
    #[display("stop")]
    StopProcess(String),
    #[display("restart")]
    RestartProcess(String),
    #[display("restart")]
    RestartApiserver,
    /// The moment at which the cluster is upgraded. The test is for paths that start in `from`.
    #[display("upgrade")]
    Upgrade { from: Option<Range> },
}

/// Runs `steps` until one does not succeed, and then the `finally` steps. `timeout` covers all but `finally`.
pub async fn run_steps(session: &mut Session, steps: &[Step], timeout: Option<Timeout>) -> Result<(), NotPassed> {
    let mut overall = timeout.map(|timeout| Limit { name: format!("the test's {timeout}"), ..Limit::after(timeout) });
    let mut outcome = Ok(());
    // What is installed for a process, such as its webhooks, would be in the way without it.
    let only_commands = !session.starts_processes && steps.iter().any(|step| matches!(step.action, Action::Start(_)));
    for step in steps.iter().take_while(|step| !only_commands || matches!(step.action, Action::Run(_))) {
        if !step.is_for(session.testbed.version()) || (outcome.is_err() && !step.is_final) {
            continue;
        }
        let began = Instant::now();
        // A first build may take minutes, which are not the step's or the test's.
        if let Action::Start(start) = &step.action
            && let Some(build) = &start.build
        {
            build.once(&start.name, session).await?;
        }
        if step.may_need_controllers() || !session.processes.is_empty() {
            session.testbed.resume_controllers().await?;
            overall.iter_mut().for_each(|overall| overall.deadline += began.elapsed());
        }
        let began = Instant::now();
        match (step.run(session, overall.as_ref().filter(|_| !step.is_final)).await, &mut outcome) {
            (Err(not_passed), Ok(())) => outcome = Err(not_passed),
            (Err(NotPassed::Failed(later)), Err(NotPassed::Failed(first))) => {
                first.append_log(&format!("in `finally`, {}", later.message));
            }
            _ => {}
        }
        if let Some(overall) = overall.as_mut().filter(|_| step.action.stops_the_server()) {
            // Waiting for the other tests is not this test's time.
            overall.deadline += began.elapsed();
        }
        // A `finally` step goes on without the controller, but may well be what killed it.
        if let Some(death) = session.processes.death().filter(|_| step.is_final && outcome.is_ok()) {
            outcome = Err(death.at(&step.place));
        }
    }
    outcome
}

#[async_trait]
impl RunnableStep for Step {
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

    async fn perform(&self, session: &mut Session, state: &mut StepState) -> StepResult {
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
            impersonation: None,
            is_final: false,
        }
    }

    pub fn is_for(&self, version: Version) -> bool {
        self.versions.as_ref().is_none_or(|range| range.contains(version))
    }

    /// False only for a single read or update of an object, which cannot tell whether the controllers are running.
    fn may_need_controllers(&self) -> bool {
        let Action::Objects(step) = &self.action else { return true };
        self.retry || !matches!(step.verb, Verb::Get | Verb::Patch(_) | Verb::Update)
    }

    pub fn starts_with_account(&self) -> bool {
        matches!(&self.action, Action::Start(start) if !matches!(start.runs_as, RunsAs::Admin))
    }

    pub fn requires(&self) -> Option<Requirement> {
        match &self.action {
            Action::Webhook(_) => Some(Requirement::Webhooks),
            Action::Start(start) if start.gets_certificates() => Some(Requirement::Webhooks),
            Action::RestartApiserver => Some(Requirement::Restart),
            _ => None,
        }
    }

    async fn run(&self, session: &mut Session, overall: Option<&Limit>) -> Result<(), NotPassed> {
        let limit = |time| {
            let own = Limit::after(time);
            overall.filter(|overall| overall.deadline < own.deadline).cloned().unwrap_or(own)
        };
        let quiet = if let Action::Settles { quiet: Some(quiet), .. } = self.action { quiet.0 } else { Duration::ZERO };
        run_step(session, self, limit(Timeout(self.timeout.0 + quiet))).await?;
        let Some(time) = self.stays else { return Ok(()) };
        run_step(session, &Stays { step: self, time }, limit(Timeout(time.0 + self.timeout.0))).await
    }

    fn actor(&self, session: &Session) -> StepResult<Option<Actor>> {
        self.impersonation.as_ref().map(|user| user.actor(session)).transpose()
    }

    async fn attempt(&self, session: &mut Session, state: &mut StepState) -> StepResult {
        state.activity = self.action.to_string();
        let body = match &self.action {
            Action::Objects(objects) => objects.run(self, session, state).await?,
            Action::Request(request) => request.run(self, session, state).await?,
            Action::Run(command) => command.run(self, session, state).await?,
            Action::Start(start) => start.run(self, session, state).await?,
            Action::Install(install) => return install.run(session, self.timeout).await,
            Action::AssertExpression(expression) => return wait::until_true(expression, session, state).await,
            Action::Webhook(hook) => return hook.serve(self, session, state).await,
            Action::Settles { process, quiet } => return settles::wait(process, *quiet, session, state).await,
            Action::StopProcess(name) => return restart::stop_process(name, session, state).await,
            Action::RestartProcess(name) => return restart::restart_process(name, session, state).await,
            Action::RestartApiserver => return restart::restart_apiserver(session).await,
            Action::Upgrade { .. } => return restart::upgrade(session).await,
        };
        if let Some(name) = &self.save {
            session.scope.set(name, body);
        }
        Ok(())
    }

    /// Gives the body, if the answer is as the step expects.
    fn judge(&self, session: &mut Session, call: &Call) -> StepResult<Saved> {
        session.record(&self.place, call);
        let answer = Answer::from(&call.response);
        let outcome = self.expect.judge(&answer, self.lists, &session.scope);
        outcome.map_err(|mismatch| Box::<Failure>::from(mismatch).seen_in(call))?;
        Ok(answer.body)
    }
}

impl Action {
    pub fn stops_the_server(&self) -> bool {
        matches!(self, Self::RestartApiserver | Self::Upgrade { .. })
    }
}
