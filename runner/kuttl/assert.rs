//! The asserts and errors of a KUTTL step, which must all hold at the same time.

use std::{fmt, time::Duration};

use futures::future::select_all;

use super::{command::KuttlCommand, step::RULES};
use crate::{
    expression::{Expression, Scope},
    host::{Backoff, Instant, timeout},
    input::Manifest,
    model::{Fault, Object, Place},
    results::{FailureReport, clip},
    session::{Changes, Failure, Lookup, Origin, Session, StepError, StepState, Target},
};

/// A command may be what brings the change about, so it is run again even if nothing is seen to change.
const COMMAND_INTERVAL: Duration = Duration::from_millis(500);
const COLLECTOR_LIMIT: Duration = Duration::from_secs(30);

pub(super) struct Asserts {
    pub checks: Vec<Assert>,
    /// Their output goes with a failure.
    pub collectors: Vec<KuttlCommand>,
}

pub(super) struct Assert {
    pub place: Place,
    pub condition: Condition,
}

pub(super) enum Condition {
    Inventory(Manifest),
    Absent(Manifest),
    Succeeds(KuttlCommand),
    True(CelAsserts),
}

/// `assertAll` and `assertAny`.
pub(super) struct CelAsserts {
    pub references: Vec<ResourceRef>,
    pub all: Vec<Expression>,
    pub any: Vec<Expression>,
}

/// An object that is read into a variable.
pub(super) struct ResourceRef {
    pub variable: String,
    pub object: Object,
}

/// Why a check does not hold, and the objects whose change could make it.
struct Unmet {
    failure: Box<Failure>,
    watched: Vec<Target>,
}

/// The first check that does not hold.
struct Blocker {
    index: usize,
    watched: Vec<Target>,
}

impl Asserts {
    pub fn has_commands(&self) -> bool {
        self.checks.iter().any(Assert::is_command)
    }

    pub async fn until_all_hold(&self, session: &Session, state: &mut StepState) -> Result<(), StepError> {
        "assert".clone_into(&mut state.activity);
        let mut backoff = Backoff::up_to(COMMAND_INTERVAL / 2);
        let mut watched_check = None;
        let mut watches = Vec::new();
        while let Some(Blocker { index, watched }) = self.check_once(session, state).await? {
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
            let output = match session.testbed.commands.capture(&command, Instant::now() + COLLECTOR_LIMIT, None).await
            {
                Ok(captured) => captured.text(),
                Err(cause) => cause.to_string(),
            };
            failure.append_log(&clip(&format!("$ {}\n{output}", collector.text())));
        }
    }

    /// After a check that does not hold, only the commands still run. Its miss is left in `state`.
    async fn check_once(&self, session: &Session, state: &mut StepState) -> Result<Option<Blocker>, StepError> {
        let mut blocker = None;
        for (index, check) in self.checks.iter().enumerate() {
            if blocker.is_some() && !check.is_command() {
                continue;
            }
            let origin = Some(Origin { activity: check.condition.to_string(), place: check.place.clone() });
            let from_this_check = |failure: Box<Failure>| Box::new(Failure { origin: origin.clone(), ..*failure });
            state.last_failure.get_or_insert_with(|| from_this_check(Failure::new("no answer")));
            match check.condition.check(session, state).await? {
                Some(Unmet { failure, watched }) if blocker.is_none() => {
                    state.last_failure = Some(from_this_check(failure));
                    blocker = Some(Blocker { index, watched });
                }
                _ => drop(state.last_failure.take_if(|failure| failure.origin == origin)),
            }
        }
        Ok(blocker)
    }
}

impl Assert {
    fn is_command(&self) -> bool {
        matches!(self.condition, Condition::Succeeds(_))
    }
}

impl Condition {
    async fn check(&self, session: &Session, state: &mut StepState) -> Result<Option<Unmet>, StepError> {
        let mut watched = Vec::new();
        let outcome = match self {
            Self::Inventory(manifest) | Self::Absent(manifest) => {
                let mut target = Target::locate(session, manifest.object()?).await?;
                let lookup = target.look_up(session).await?;
                let outcome = match self {
                    Self::Inventory(_) => target.find_match(lookup, RULES, |_| Ok(())).map(drop),
                    _ => target.check_absent(&lookup, RULES),
                };
                watched.push(target);
                outcome
            }
            Self::Succeeds(command) => match command.run_as_check(session, state).await {
                Ok(()) => Ok(()),
                Err(StepError::Failed(failure)) => Err(failure),
                Err(other) => return Err(other),
            },
            Self::True(asserts) => {
                for reference in &asserts.references {
                    watched.push(Target::locate(session, reference.object.clone()).await?);
                }
                asserts.check(session, &mut watched).await?
            }
        };
        Ok(outcome.err().map(|failure| Unmet { failure, watched }))
    }
}

impl CelAsserts {
    /// `targets` has one for each reference.
    async fn check(&self, session: &Session, targets: &mut [Target]) -> Result<Result<(), Box<Failure>>, Fault> {
        let mut scope = Scope::default();
        let mut reads = Vec::new();
        for (ResourceRef { variable, object }, target) in self.references.iter().zip(targets) {
            let Lookup { call, mut candidates } = target.look_up(session).await?;
            let Some(found) = candidates.pop() else {
                return Ok(Err(Failure::new(format!("{object}: got {}", call.response)).seen_in(&call)));
            };
            scope.set(variable, found);
            reads.push((variable, call));
        }
        let Some((message, culprits)) = self.first_failure(&scope) else { return Ok(Ok(())) };
        let read = reads
            .iter()
            .find(|(variable, _)| culprits.iter().any(|expression| expression.uses(variable)));
        let expressions = culprits.iter().map(Expression::to_string).collect();
        let failure = Box::new(Failure { message, expressions, ..Failure::default() });
        Ok(Err(match read {
            Some((_, call)) => failure.seen_in(call),
            None => failure,
        }))
    }

    /// Why they do not hold, and the expressions that this is about.
    fn first_failure(&self, scope: &Scope) -> Option<(String, &[Expression])> {
        let why_not = |expression: &Expression| match expression.holds(scope) {
            Ok(true) => None,
            Ok(false) => Some(format!("`{expression}` is false")),
            Err(error) => Some(error.to_string()),
        };
        if let Some(failure) = self.all.iter().find_map(|one| Some((why_not(one)?, std::slice::from_ref(one)))) {
            return Some(failure);
        }
        let causes: Vec<String> = self.any.iter().map(why_not).collect::<Option<_>>()?;
        (!causes.is_empty()).then(|| (format!("none of assertAny holds: {}", causes.join("; ")), &self.any[..]))
    }
}

impl fmt::Display for Condition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Inventory(manifest) => write!(f, "assert {}", manifest.header),
            Self::Absent(manifest) => write!(f, "errors {}", manifest.header),
            Self::Succeeds(command) => write!(f, "assert `{}`", command.text().lines().next().unwrap_or_default()),
            Self::True(_) => f.write_str("assert"),
        }
    }
}
