//! Runs one step of any format within its time limit, and turns what went wrong into a failure with a place.

use async_trait::async_trait;

use super::{Failure, NotPassed, Origin, Processes, Session, StepError, diagnostics};
use crate::{
    host::{Instant, timeout_at},
    model::{Fault, Place, Timeout},
};

/// One step, in our own format or another.
#[async_trait]
pub trait Operation: Sync {
    fn place(&self) -> &Place;

    /// What failure messages call it, in place of [`StepState::activity`].
    fn name(&self) -> Option<&str> {
        None
    }

    fn timing(&self) -> Timing;

    /// False if it is carried out even when a controller has died.
    fn needs_processes(&self) -> bool {
        true
    }

    async fn perform(&self, session: &mut Session, state: &mut StepState) -> Result<(), StepError>;
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Timing {
    /// It is dropped at its deadline.
    Cancelled,
    /// It watches its deadline itself, so that a command's output is kept.
    SelfTimed,
    /// It waits for other tests, and cannot be left half done.
    Unlimited,
}

/// When time runs out, and how a message names that limit.
#[derive(Clone)]
pub struct Limit {
    pub deadline: Instant,
    pub name: String,
}

/// What a step has done so far. It outlives the step's future, which may be dropped at any point.
pub struct StepState {
    /// Such as `create Lease a`.
    pub activity: String,
    pub limit: Limit,
    /// What a waiting step last saw, to report if its time runs out.
    pub last_failure: Option<Box<Failure>>,
}

impl Limit {
    pub fn after(timeout: Timeout) -> Self {
        Self { deadline: Instant::now() + timeout.0, name: timeout.to_string() }
    }
}

impl StepState {
    pub fn new(limit: Limit) -> Self {
        Self { activity: String::new(), limit, last_failure: None }
    }

    pub fn out_of_time(&mut self) -> Box<Failure> {
        let timed_out = format!("timed out after {}", self.limit.name);
        let mut failure = match self.last_failure.take() {
            Some(failure) => failure.context(timed_out),
            None => Failure::new(timed_out),
        };
        failure.timed_out = true;
        failure
    }
}

pub async fn run_step(session: &mut Session, step: &dyn Operation, limit: Limit) -> Result<(), NotPassed> {
    let began = Instant::now();
    let mark = session.audit_mark();
    let deadline = limit.deadline;
    let mut state = StepState::new(limit);
    let processes = if step.needs_processes() { session.processes.inherit() } else { Processes::default() };
    let work = step.perform(session, &mut state);
    let outcome = match step.timing() {
        Timing::Unlimited => Some(work.await),
        Timing::SelfTimed => processes.while_alive(work).await,
        Timing::Cancelled => processes.while_alive(timeout_at(deadline, work)).await.and_then(Result::ok),
    };
    let outcome = match hidden_cause(session).filter(|_| step.needs_processes()) {
        Some(cause) => Err(cause.into()),
        None => outcome.unwrap_or(Err(StepError::TimedOut)),
    };
    let failure = match outcome {
        Ok(()) => return Ok(()),
        Err(StepError::Fault(fault)) => return Err(NotPassed::Fault(fault)),
        Err(StepError::Skipped(reason)) => return Err(NotPassed::Skipped(reason)),
        // The limits of servers and commands go on running while the runner is stopped.
        Err(StepError::Failed(failure)) if failure.may_be_time_out() && began.was_stopped_since() => {
            let fault = Fault::timeout("the runner was stopped meanwhile; run the test again");
            Box::new(Failure { machine_fault: Some(fault), ..*failure })
        }
        Err(StepError::Failed(failure)) => failure,
        Err(StepError::TimedOut) => {
            let mut failure = state.out_of_time();
            failure.machine_fault = failure.machine_fault.take().or_else(|| session.api().ongoing_delay());
            failure
        }
    };
    let origin = Origin { activity: step.name().map_or(state.activity, str::to_owned), place: step.place().clone() };
    Err(diagnostics::explain(session, failure, origin, mark, began.elapsed()).await)
}

/// A dead controller, or a webhook that could not work out its answer, is the cause of whatever the step saw.
fn hidden_cause(session: &Session) -> Option<Box<Failure>> {
    let webhook_error = || session.webhooks.iter().find_map(|webhook| webhook.0.error());
    session
        .processes
        .death()
        .or_else(|| webhook_error().map(|error| Failure::new(format!("a webhook {error}"))))
}
