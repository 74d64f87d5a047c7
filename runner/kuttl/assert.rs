//! The asserts and errors of a KUTTL step, which must all pass at the same time.

use std::time::Duration;

use derive_more::Display;
use futures::future::select_all;

use super::{command::KuttlCommand, step::RULES};
use crate::{
    expression::{Expression, Scope},
    host::{Backoff, Instant, timeout},
    input::Manifest,
    model::{Object, Place},
    results::{FailureReport, clip},
    session::{Changes, Failure, Lookup, Session, StepError, StepOrigin, StepState, Target},
    steps::StepResult,
};

/// A command may be what brings the change about, so it is run again even if nothing is seen to change.
const COMMAND_INTERVAL: Duration = Duration::from_millis(500);
const COLLECTOR_LIMIT: Duration = Duration::from_secs(30);

pub(super) struct Asserts {
    pub checks: Vec<Assert>,
    /// Commands whose output is added to a failure.
    pub collectors: Vec<KuttlCommand>,
}

pub(super) struct Assert {
    pub place: Place,
    pub condition: Condition,
}

#[derive(Display)]
pub(super) enum Condition {
    #[display("assert {}", _0.header)]
    Present(Manifest),
    #[display("errors {}", _0.header)]
    Absent(Manifest),
    #[display("assert `{}`", _0.text().lines().next().unwrap_or_default())]
    Succeeds(KuttlCommand),
    #[display("assert")]
    Cel(CelAsserts),
}

/// `assertAll` and `assertAny`.
pub(super) struct CelAsserts {
    /// The `resourceRefs`: each variable, and the object that is read into it.
    pub references: Vec<(String, Object)>,
    pub all: Vec<Expression>,
    pub any: Vec<Expression>,
}

/// The first check that does not pass, and the objects whose change could make it pass.
struct FailedCheck {
    index: usize,
    watched: Vec<Target>,
}

impl Asserts {
    pub fn has_commands(&self) -> bool {
        self.checks.iter().any(|check| matches!(check.condition, Condition::Succeeds(_)))
    }

    pub async fn until_all_pass(&self, session: &Session, state: &mut StepState) -> StepResult {
        "assert".clone_into(&mut state.activity);
        let mut backoff = Backoff::up_to(COMMAND_INTERVAL / 2);
        let mut watched_check = None;
        let mut watches = Vec::new();
        while let Some(FailedCheck { index, watched }) = self.check_once(session, state).await? {
            if watched_check.replace(index) != Some(index) {
                watches = watched.iter().map(|_| Changes::new(session.api())).collect();
            }
            if self.has_commands() || watched.is_empty() {
                backoff.pause().await;
            }
            if !watched.is_empty() {
                let changes = watches.iter_mut().zip(&watched).map(|(watch, target)| Box::pin(watch.next(target)));
                let change = select_all(changes);
                match self.has_commands() {
                    true => drop(timeout(COMMAND_INTERVAL, change).await),
                    false => drop(change.await),
                }
            }
        }
        Ok(())
    }

    pub async fn collect(&self, session: &Session, failure: &mut FailureReport) {
        for collector in &self.collectors {
            let Ok(command) = collector.prepare(session).await else { continue };
            let captured = session.testbed.commands.capture(&command, Instant::now() + COLLECTOR_LIMIT, None).await;
            let output = captured.map_or_else(|cause| cause.to_string(), |captured| captured.text());
            failure.append_log(&clip(&format!("$ {}\n{output}", collector.text())));
        }
    }

    /// Once a check has failed, only the commands still run. The first failure is left in `state`.
    async fn check_once(&self, session: &Session, state: &mut StepState) -> StepResult<Option<FailedCheck>> {
        let mut first_failed = None;
        for (index, Assert { place, condition }) in self.checks.iter().enumerate() {
            if first_failed.is_some() && !matches!(condition, Condition::Succeeds(_)) {
                continue;
            }
            let origin = Some(StepOrigin { activity: condition.to_string(), place: place.clone() });
            let from_this_check = |failure: Box<Failure>| Box::new(Failure { origin: origin.clone(), ..*failure });
            state.last_failure.get_or_insert_with(|| from_this_check(Failure::new("no answer")));
            let mut watched = Vec::new();
            match condition.check(&mut watched, session, state).await? {
                Some(failure) if first_failed.is_none() => {
                    state.last_failure = Some(from_this_check(failure));
                    first_failed = Some(FailedCheck { index, watched });
                }
                _ => drop(state.last_failure.take_if(|failure| failure.origin == origin)),
            }
        }
        Ok(first_failed)
    }
}

impl Condition {
    /// Gives the failure, if the condition is not met. Adds the objects that it looks up to `watched`.
    async fn check(
        &self,
        watched: &mut Vec<Target>,
        session: &Session,
        state: &mut StepState,
    ) -> StepResult<Option<Box<Failure>>> {
        let outcome = match self {
            Self::Present(manifest) | Self::Absent(manifest) => {
                let target = watched.push_mut(Target::locate(session, manifest.object()?).await?);
                let lookup = target.look_up(session).await?;
                return Ok(match self {
                    Self::Present(_) => target.find_match(lookup, RULES, |_| Ok(())).err(),
                    _ => target.check_absent(&lookup, RULES).err(),
                });
            }
            Self::Succeeds(command) => command.run_as_check(session, state).await,
            Self::Cel(asserts) => asserts.check(watched, session).await,
        };
        match outcome {
            Err(StepError::Failed(failure)) => Ok(Some(failure)),
            other => other.map(|()| None),
        }
    }
}

impl CelAsserts {
    async fn check(&self, watched: &mut Vec<Target>, session: &Session) -> StepResult {
        for (_, object) in &self.references {
            watched.push(Target::locate(session, object.clone()).await?);
        }
        let mut scope = Scope::default();
        let mut reads = Vec::new();
        for ((variable, object), target) in self.references.iter().zip(watched) {
            let Lookup { call, mut candidates } = target.look_up(session).await?;
            let missing = || Failure::new(format!("{object}: got {}", call.response)).seen_in(&call);
            scope.set(variable, candidates.pop().ok_or_else(missing)?);
            reads.push((variable, call));
        }
        let Some((message, failed)) = self.first_failure(&scope) else { return Ok(()) };
        let expressions = failed.iter().map(Expression::to_string).collect();
        let failure = Box::new(Failure { message, expressions, ..Failure::default() });
        match reads.iter().find(|(variable, _)| failed.iter().any(|one| one.uses(variable))) {
            Some((_, call)) => Err(failure.seen_in(call).into()),
            None => Err(failure.into()),
        }
    }

    /// Why the asserts fail, and the expressions that are to blame.
    fn first_failure(&self, scope: &Scope) -> Option<(String, &[Expression])> {
        let why_not = |expression: &Expression| expression.require_true(scope).err();
        if let Some(failure) = self.all.iter().find_map(|one| Some((why_not(one)?, std::slice::from_ref(one)))) {
            return Some(failure);
        }
        let causes: Vec<String> = self.any.iter().map(why_not).collect::<Option<_>>()?;
        (!causes.is_empty()).then(|| (format!("none of assertAny holds: {}", causes.join("; ")), &self.any[..]))
    }
}
