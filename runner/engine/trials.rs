//! The runs that one test needs: clean ones, and as many of each fault as its verdict takes.

use std::{cell::RefCell, collections::VecDeque, sync::Arc, time::Duration};

use super::{
    column::ColumnRun,
    queue::Queue,
    trial::{Aim, Seen, Trial},
    verdict,
    worker::Worker,
};
use crate::{
    faults::{Attempt, Baseline, Decision, FaultOptions, Observation, Outcome, decide},
    judge::Rule,
    model::{Fault, Injection},
    plan::Job,
    results::{Cell, Status, first_few},
    session::{NotPassed, RowResult},
    suite::Test,
};

/// A test that passes cleanly, with the faults that are yet to be tried.
pub(super) struct Target<'a> {
    pub job: &'a Job,
    pub faults: VecDeque<Injection>,
    pub baseline: Arc<Baseline>,
    /// Whether [`Trials::add_controls`] has run.
    pub has_controls: bool,
}

pub(super) struct Trials<'a, 'run> {
    pub column: &'a ColumnRun<'run>,
    pub worker: Worker<'a, 'run>,
    pub options: &'a FaultOptions,
}

impl Trials<'_, '_> {
    async fn run(&mut self, job: &Job, aim: Aim) -> Result<(RowResult, Seen), Fault> {
        let seen = Arc::default();
        let trial = Trial { body: job.test.body.clone(), aim, seen: Arc::clone(&seen) };
        let test = Test { body: Arc::new(trial), exclusive: false, ..Test::clone(&job.test) };
        self.worker.run(&RefCell::new(Queue::new(vec![job.trial(test)], 1, false))).await?;
        let row = match self.column.trial_outcome.take() {
            Some(Ok(mut rows)) => rows.pop(),
            Some(Err(not_passed)) => Some(RowResult::new(&job.test.name, Err(not_passed), Duration::ZERO)),
            None => None,
        };
        Ok((row.ok_or_else(|| Fault::bug("a trial has no result"))?, std::mem::take(&mut *seen.lock())))
    }

    async fn clean(&mut self, job: &Job, aim: Aim) -> Result<Result<Observation, NotPassed>, Fault> {
        let (row, seen) = self.run(job, aim).await?;
        Ok(match row.outcome {
            Ok(()) => Ok(seen.observation.unwrap_or_default()),
            Err(NotPassed::Failed(failure)) => Err(unstable(&format!("a clean run failed: {}", failure.message))),
            Err(other) => Err(other),
        })
    }

    pub async fn clean_pair(&mut self, job: &Job) -> Result<Result<[Observation; 2], NotPassed>, Fault> {
        if self.column.has_status(job, Status::Flaky) {
            return Ok(Err(unstable("it passed only on a retry, so nothing was injected")));
        }
        if self.column.has_reported(job) && !self.column.has_status(job, Status::Passed) {
            return Ok(Err(unproven("the test does not pass cleanly, so nothing was injected")));
        }
        let aim = || Aim::Clean { wait: Duration::ZERO, is_slow: false };
        Ok(match self.clean(job, aim()).await? {
            Ok(first) => self.clean(job, aim()).await?.map(|second| [first, second]),
            Err(not_passed) => Err(not_passed),
        })
    }

    /// What looks like a fault's doing may be what the controller does anyway, given that much time, or after any delay.
    async fn add_controls(&mut self, target: &mut Target<'_>) -> Result<Result<(), NotPassed>, Fault> {
        let (wait, baseline) = (self.options.timeout, Arc::make_mut(&mut target.baseline));
        match self.clean(target.job, Aim::Clean { wait, is_slow: false }).await? {
            Ok(patient) => baseline.add(patient),
            Err(not_passed) => return Ok(Err(not_passed)),
        }
        baseline.slow = match self.clean(target.job, Aim::Clean { wait, is_slow: true }).await? {
            Err(fault @ NotPassed::Fault(_)) => return Ok(Err(fault)),
            // If the delays fail the test's own steps, they excuse nothing.
            slow => slow.ok(),
        };
        target.has_controls = true;
        Ok(Ok(()))
    }

    /// One run with the fault. The inner `Err` says why no run can give a verdict.
    async fn attempt(
        &mut self,
        target: &mut Target<'_>,
        fault: &Injection,
    ) -> Result<Result<(Attempt, RowResult), NotPassed>, Fault> {
        let aim =
            Aim::Inject { fault: fault.clone(), baseline: target.baseline.clone(), timeout: self.options.timeout };
        let (mut row, Seen { observation, story }) = self.run(target.job, aim).await?;
        if let (Some(observation), Err(NotPassed::Failed(failure))) = (observation, &mut row.outcome) {
            if !target.has_controls
                && let Err(not_passed) = self.add_controls(target).await?
            {
                return Ok(Err(not_passed));
            }
            match target.baseline.judge(&observation) {
                Outcome::AsIfClean => row.outcome = Ok(()),
                Outcome::Harmed(differences) => failure.message = first_few(&differences, ";\n"),
                Outcome::AsIfSlow(differences) => {
                    let differences = first_few(&differences, "; ");
                    let how = format!("with slow answers and no fault it ends the same: {differences}");
                    return Ok(Ok((Attempt::AsIfSlow, RowResult { outcome: Err(unstable(&how)), ..row })));
                }
            }
        }
        let attempt = match (&mut row.outcome, story) {
            (Err(NotPassed::Fault(_)), _) => Attempt::Broke,
            (Ok(()), Some(_)) => Attempt::Passed,
            (Err(NotPassed::Failed(failure)), Some(story)) => {
                failure.message = format!("{story}; {}", failure.message);
                // Hints about the cluster's limits would be wrong, since the test passes there.
                failure.hints.clear();
                Attempt::Failed
            }
            _ => Attempt::NeverFired,
        };
        Ok(Ok((attempt, row)))
    }

    /// Runs the fault until [`decide`] has seen enough.
    pub async fn judge(&mut self, target: &mut Target<'_>, fault: &Injection) -> Result<Cell, Fault> {
        let (job, column) = (target.job, self.column);
        let cell = |row: &RowResult| cell(column, job, Some(fault), row.clone());
        let skipped = |not_passed| cell(&RowResult::new(&job.test.name, Err(not_passed), Duration::ZERO));
        let (mut attempts, mut rows) = (Vec::new(), Vec::new());
        let decision = loop {
            let (attempt, row) = match self.attempt(target, fault).await? {
                Ok(ended) => ended,
                Err(not_passed) => return Ok(skipped(not_passed)),
            };
            attempts.push(attempt);
            rows.push(row);
            if let Some(decision) = decide(&attempts) {
                break decision;
            }
        };
        let last = |wanted| {
            attempts
                .iter()
                .zip(&rows)
                .rfind(|(attempt, _)| **attempt == wanted)
                .map(|(_, row)| cell(row))
        };
        let decided = match decision {
            Decision::Is(Attempt::NeverFired) => None,
            Decision::Is(attempt) => last(attempt),
            Decision::Flaky => last(Attempt::Passed).zip(last(Attempt::Failed)).map(|(mut pass, failure)| {
                pass.add_earlier_attempt(&failure);
                pass
            }),
        };
        Ok(decided.unwrap_or_else(|| skipped(unproven("the fault did not fire, or not often enough for a verdict"))))
    }
}

fn unstable(how: &str) -> NotPassed {
    NotPassed::Skipped(Rule::Unstable.skip(format!("the test is not stable: {how}")))
}

pub(super) fn unproven(reason: &str) -> NotPassed {
    NotPassed::Skipped(Rule::NotExercised.skip(reason))
}

pub(super) fn cell(column: &ColumnRun<'_>, job: &Job, fault: Option<&Injection>, row: RowResult) -> Cell {
    verdict::of_fault(job, fault, &column.column(), column.planned.capabilities(&job.suite), row)
}
