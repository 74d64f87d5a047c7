//! A column's faults: two clean runs of each test, and then a run for each fault that they suggest.

use std::{collections::VecDeque, sync::Arc, time::Duration};

use super::{
    column::ColumnRun,
    trials::{Target, Trials, cell, unproven},
    worker::Worker,
};
use crate::{
    faults::{Baseline, Chosen, FaultOptions, Observation},
    judge::{KnownFailure, Rule},
    model::{Fault, Injection},
    plan::Job,
    results::{Event, first_few},
    session::{LogDir, NotPassed, RowResult},
};

pub(super) struct Campaign<'a, 'run> {
    column: &'a ColumnRun<'run>,
    /// Of the column, among all the plan's.
    position: usize,
    /// The tests whose clean runs are yet to be done.
    waiting: VecDeque<&'a Job>,
    targets: VecDeque<Target<'a>>,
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
        self.targets
            .push_back(Target { job, faults: faults.into(), baseline, has_controls: false });
    }
}

fn report(column: &ColumnRun<'_>, job: &Job, fault: Option<&Injection>, not_passed: NotPassed) {
    column.report_fault(job, cell(column, job, fault, RowResult::new(&job.test.name, Err(not_passed), Duration::ZERO)));
}
