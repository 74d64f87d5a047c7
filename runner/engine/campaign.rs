//! A column's faults: two clean runs of each test, and then a run for each fault that they suggest.

use std::{cell::RefCell, collections::VecDeque, sync::Arc, time::Duration};

use super::{
    column::ColumnRun,
    queue::Queue,
    trial::{Aim, Seen, Trial},
    verdict,
    worker::Worker,
};
use crate::{
    faults::{Attempt, Baseline, Chosen, Decision, FaultOptions, Observation, decide},
    judge::{KnownFailure, Rule},
    model::{Fault, Injection},
    plan::Job,
    results::{Cell, Event, Status, first_few},
    session::{LogDir, NotPassed, RowResult},
    suite::Test,
};

pub(super) struct Campaign<'a, 'run> {
    column: &'a ColumnRun<'run>,
    /// Of the column, among all the plan's.
    position: usize,
    /// The tests whose clean runs are yet to be done.
    waiting: VecDeque<&'a Job>,
    targets: VecDeque<Target<'a>>,
}

/// A test that passes cleanly, with the faults that are yet to be tried.
struct Target<'a> {
    job: &'a Job,
    faults: VecDeque<Injection>,
    baseline: Arc<Baseline>,
    /// Whether the baseline has a clean run that was watched for as long as a fault's.
    is_patient: bool,
}

struct Trials<'a, 'run> {
    column: &'a ColumnRun<'run>,
    worker: Worker<'a, 'run>,
    options: &'a FaultOptions,
}

impl<'a, 'run> Campaign<'a, 'run> {
    pub fn new(column: &'a ColumnRun<'run>, position: usize, jobs: &'a [Job]) -> Self {
        let mut waiting = VecDeque::new();
        for job in jobs {
            match column.planned.skip_reason(job, &column.run.plan.setup) {
                Some(skip) => report(column, job, None, NotPassed::Skipped(skip)),
                None => waiting.push_back(job),
            }
        }
        Self { column, position, waiting, targets: VecDeque::new() }
    }

    pub fn is_done(&self) -> bool {
        self.waiting.is_empty() && self.targets.is_empty()
    }

    /// Gives an error to all that has no row yet.
    pub fn give_up(self, cause: &Fault) {
        let faults = self
            .targets
            .iter()
            .flat_map(|target| target.faults.iter().map(|fault| (target.job, Some(fault))));
        for (job, fault) in self.waiting.iter().map(|job| (*job, None)).chain(faults) {
            report(self.column, job, fault, cause.clone().into());
        }
    }

    pub async fn run(&mut self, logs: &Arc<LogDir>) -> Result<(), Fault> {
        let column = self.column;
        let Some(options) = &column.run.plan.faults else { return Ok(()) };
        let mut trials = Trials { column, worker: Worker::new(column, logs.clone(), 0), options };
        let outcome = self.run_with(&mut trials).await;
        trials.worker.end().await;
        outcome
    }

    async fn run_with(&mut self, trials: &mut Trials<'a, 'run>) -> Result<(), Fault> {
        let column = self.column;
        while let Some(job) = self.waiting.front().copied() {
            match trials.clean_pair(job).await? {
                Ok(clean) => self.add_target(job, clean, trials.options),
                Err(not_passed) => report(column, job, None, not_passed),
            }
            self.waiting.pop_front();
        }
        let count = self.targets.iter().map(|target| target.faults.len()).sum();
        column.run.events.send(Event::FaultsPlanned { column: column.column(), count });
        while let Some(target) = self.targets.front_mut() {
            while let Some(fault) = target.faults.front().cloned() {
                column.report_fault(target.job, trials.judge(target, &fault).await?);
                target.faults.pop_front();
            }
            self.targets.pop_front();
        }
        Ok(())
    }

    fn add_target(&mut self, job: &'a Job, clean: [Observation; 2], options: &FaultOptions) {
        let column = self.column.column();
        let applies = |known: &&KnownFailure| known.applies_to(column.version.release, column.profile.as_ref());
        let marked = job.test.known_failures.iter().filter(applies).flat_map(|known| &known.faults.0);
        let marked: Vec<_> = marked.map(|spec| spec.0.clone()).collect();
        let Chosen { mut faults, over_budget } = options.choose(clean.each_ref().map(|run| &run.traffic), &marked);
        if !over_budget.is_empty() {
            let reason =
                format!("--fault-budget leaves out {} more: {}", over_budget.len(), first_few(&over_budget, ", "));
            report(self.column, job, None, unproven(&reason));
        } else if faults.is_empty() {
            let reason = "its processes do nothing that these faults could disturb";
            report(self.column, job, None, NotPassed::Skipped(Rule::NothingToTest.skip(reason)));
        }
        faults.retain(|fault| self.column.run.plan.owns_fault(self.position, job, fault));
        let baseline = Arc::new(Baseline::of(clean, &options.ignored));
        self.targets.push_back(Target { job, faults: faults.into(), baseline, is_patient: false });
    }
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

    async fn clean(&mut self, job: &Job, wait: Duration) -> Result<Result<Observation, NotPassed>, Fault> {
        let (row, seen) = self.run(job, Aim::Clean(wait)).await?;
        Ok(match row.outcome {
            Ok(()) => Ok(seen.observation.unwrap_or_default()),
            Err(NotPassed::Failed(failure)) => {
                Err(unproven(&format!("the test is not stable: a clean run failed: {}", failure.message)))
            }
            Err(other) => Err(other),
        })
    }

    async fn clean_pair(&mut self, job: &Job) -> Result<Result<[Observation; 2], NotPassed>, Fault> {
        if self.column.has_reported(job) && !self.column.has_status(job, Status::Passed) {
            return Ok(Err(unproven("the test does not pass cleanly, so nothing was injected")));
        }
        Ok(match self.clean(job, Duration::ZERO).await? {
            Ok(first) => self.clean(job, Duration::ZERO).await?.map(|second| [first, second]),
            Err(not_passed) => Err(not_passed),
        })
    }

    /// Runs the fault until [`decide`] has seen enough.
    async fn judge(&mut self, target: &mut Target<'_>, fault: &Injection) -> Result<Cell, Fault> {
        let (job, column, timeout) = (target.job, self.column, self.options.timeout);
        let cell = |row: &RowResult| cell(column, job, Some(fault), row.clone());
        let skipped = |not_passed| cell(&RowResult::new(&job.test.name, Err(not_passed), Duration::ZERO));
        let (mut rows, mut attempts) = (Vec::new(), Vec::new());
        loop {
            let aim = Aim::Inject { fault: fault.clone(), baseline: target.baseline.clone(), timeout };
            let (mut row, Seen { observation, has_fired }) = self.run(job, aim).await?;
            // What looks like the fault's doing may be what the controller does anyway, given that much time.
            if let Some(observation) = observation.filter(|_| !target.is_patient && row.has_failed()) {
                match self.clean(job, timeout).await? {
                    Ok(clean) => Arc::make_mut(&mut target.baseline).add(clean),
                    Err(not_passed) => return Ok(skipped(not_passed)),
                }
                target.is_patient = true;
                if target.baseline.differences(&observation).is_empty() {
                    row.outcome = Ok(());
                }
            }
            // Hints about the cluster's limits would be wrong, since the test passes there.
            if let Err(NotPassed::Failed(failure)) = &mut row.outcome {
                failure.hints.clear();
            }
            attempts.push(match &row.outcome {
                Err(NotPassed::Fault(_)) => Attempt::Broke,
                Ok(()) if has_fired => Attempt::Passed,
                Err(NotPassed::Failed(_)) if has_fired => Attempt::Failed,
                _ => Attempt::NeverFired,
            });
            rows.push(row);
            let last = |wanted| {
                attempts
                    .iter()
                    .zip(&rows)
                    .rfind(|(attempt, _)| **attempt == wanted)
                    .map(|(_, row)| cell(row))
            };
            let decided = match decide(&attempts) {
                None => continue,
                Some(Decision::Is(Attempt::NeverFired)) => None,
                Some(Decision::Is(attempt)) => last(attempt),
                Some(Decision::Flaky) => last(Attempt::Passed).zip(last(Attempt::Failed)).map(|(mut pass, failure)| {
                    pass.add_earlier_attempt(&failure);
                    pass
                }),
            };
            return Ok(decided
                .unwrap_or_else(|| skipped(unproven("the fault did not fire, or not often enough for a verdict"))));
        }
    }
}

fn unproven(reason: &str) -> NotPassed {
    NotPassed::Skipped(Rule::NotExercised.skip(reason))
}

fn cell(column: &ColumnRun<'_>, job: &Job, fault: Option<&Injection>, row: RowResult) -> Cell {
    verdict::of_fault(job, fault, &column.column(), column.planned.capabilities(&job.suite), row)
}

fn report(column: &ColumnRun<'_>, job: &Job, fault: Option<&Injection>, not_passed: NotPassed) {
    column.report_fault(job, cell(column, job, fault, RowResult::new(&job.test.name, Err(not_passed), Duration::ZERO)));
}
