//! Runs one step of any format within its time limit, and turns what went wrong into a failure with a place.

use std::time::Duration;

use async_trait::async_trait;

use super::{Failure, NotPassed, Processes, Session, Source, StepError, StepOrigin, pod_wait};
use crate::{
    audit::{LastCall, LogPosition},
    host::{Instant, timeout_at},
    judge::Evidence,
    model::{Fault, Place, Timeout},
};

/// A failure that only may be a time-out is taken to have waited this long, so that only a long stall is blamed for it.
pub const SHORTEST_WAIT: Duration = Duration::from_secs(10);

/// One step, in our own format or another.
#[async_trait]
pub trait RunnableStep: Sync {
    fn place(&self) -> &Place;

    /// The name of the step in failure messages, in place of [`StepState::activity`].
    fn name(&self) -> Option<&str> {
        None
    }

    fn timing(&self) -> Timing;

    /// False if the step runs even after a controller has died.
    fn needs_processes(&self) -> bool {
        true
    }

    async fn perform(&self, session: &mut Session, state: &mut StepState) -> Result<(), StepError>;
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Timing {
    /// The step is dropped at its deadline.
    Cancelled,
    /// The step watches its deadline itself, so that a command's output is kept.
    SelfTimed,
    /// The step waits for other tests, and cannot be left half done.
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

pub async fn run_step(session: &mut Session, step: &dyn RunnableStep, limit: Limit) -> Result<(), NotPassed> {
    let began = Instant::now();
    let mark = session.testbed.audit_mark();
    let deadline = limit.deadline;
    let mut state = StepState::new(limit);
    let processes = if step.needs_processes() { session.processes.clone() } else { Processes::default() };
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
        // The time-outs of servers and commands keep running while the runner is suspended.
        Err(StepError::Failed(failure)) if failure.may_be_time_out() && began.was_suspended_since() => {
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
    let origin =
        StepOrigin { activity: step.name().map_or(state.activity, str::to_owned), place: step.place().clone() };
    Err(explain(session, failure, origin, mark, began.elapsed()).await)
}

/// Adds evidence and hints to the failure of a `step` that began at `mark` in the audit log.
async fn explain(
    session: &Session,
    mut failure: Box<Failure>,
    step: StepOrigin,
    mark: LogPosition,
    took: Duration,
) -> NotPassed {
    let StepOrigin { activity, place } = failure.origin.take().unwrap_or(step);
    // A process may have died before the step began.
    let mut failure = if activity.is_empty() { failure } else { failure.context(activity) };
    if session.testbed.has_upgrade_ahead() {
        failure.message += &format!(" (on {}, before the upgrade)", session.testbed.version());
    }
    let last_call = session.testbed.recorder.as_ref().and_then(|log| log.last_call(session.namespace.id()));
    let last_call = last_call.filter(|call| call.mark > mark && matches!(failure.source, Source::Command));
    let container_need = last_call.as_ref().and_then(LastCall::container_need);
    failure.evidence.extend(container_need.map(Evidence::NeededContainer));
    pod_wait::add_evidence(session, &mut failure, last_call).await;
    let waited = if failure.timed_out { took } else { took.max(SHORTEST_WAIT) };
    let waited = failure.may_be_time_out().then_some(waited);
    let mut outcome = failure.at(&place);
    if let NotPassed::Failed(failure) = &mut outcome {
        failure.waited = waited;
    }
    outcome
}

/// A dead controller, or a webhook that could not work out its answer, is the cause of whatever the step saw.
fn hidden_cause(session: &Session) -> Option<Box<Failure>> {
    let webhook_error = || session.webhooks.iter().find_map(|webhook| webhook.0.error());
    let death = session.processes.death();
    death.or_else(|| webhook_error().map(|error| Failure::new(format!("a webhook {error}"))))
}
