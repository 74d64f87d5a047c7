//! Decides which of a column's jobs share a cluster, in what order, and how many run at once. No I/O.

use std::collections::{BTreeSet, VecDeque};

use itertools::Itertools;

use crate::plan::Job;

/// The jobs of one column that have not begun.
pub(super) struct Queue {
    waiting: VecDeque<Job>,
    /// How many tests may run at once on a cluster.
    limit: usize,
    has_upgrade: bool,
}

/// The jobs for one cluster that have not begun.
pub(super) struct Batch {
    pub waiting: VecDeque<Job>,
    limit: usize,
    /// Whether the job that began last must be alone.
    is_exclusive: bool,
}

impl Queue {
    pub fn new(mut jobs: Vec<Job>, limit: usize, has_upgrade: bool) -> Self {
        // Exclusive tests go first, so that nothing has to be cleaned up for them.
        jobs.sort_by(|a, b| (a.cluster_group(), !a.test.exclusive).cmp(&(b.cluster_group(), !b.test.exclusive)));
        Self { waiting: jobs.into(), limit, has_upgrade }
    }

    /// How many clusters could be busy at once.
    pub fn most_workers(&self) -> usize {
        let groups = self.waiting.iter().filter(|job| job.runs_beside_others).map(Job::cluster_group);
        groups.unique().count() + usize::from(!self.waiting.iter().all(|job| job.runs_beside_others))
    }

    pub fn is_empty(&self) -> bool {
        self.waiting.is_empty()
    }

    /// Only worker 0 gets the jobs that must not run beside one another.
    pub fn next_batch(&mut self, worker: usize) -> Option<Batch> {
        let start = self.waiting.iter().position(|job| worker == 0 || job.runs_beside_others)?;
        let group = self.waiting.get(start)?.cluster_group();
        let size = self.waiting.iter().skip(start).take_while(|job| job.cluster_group() == group).count();
        let mut jobs: VecDeque<Job> = self.waiting.drain(start..start + size).collect();
        if self.has_upgrade {
            // A cluster is upgraded once, so the tests that span the upgrade must all run at the same time.
            let (mut spanning, others): (VecDeque<_>, VecDeque<_>) = jobs.into_iter().partition(Job::spans_upgrade);
            let room = if spanning.front().is_some_and(|job| job.test.exclusive) { 1 } else { self.limit };
            self.put_back(spanning.split_off(room.min(spanning.len())));
            jobs = spanning.into_iter().chain(others).collect();
        }
        Some(Batch { waiting: jobs, limit: self.limit, is_exclusive: false })
    }

    /// Puts jobs that have not begun at the front of the queue.
    pub fn put_back(&mut self, mut jobs: VecDeque<Job>) {
        jobs.append(&mut self.waiting);
        self.waiting = jobs;
    }
}

impl Batch {
    /// Puts jobs that have begun at the front of the batch, to run again.
    pub fn requeue(&mut self, jobs: impl DoubleEndedIterator<Item = Job>) {
        let waiting: BTreeSet<usize> = self.waiting.iter().map(|job| job.index).collect();
        for job in jobs.rev().filter(|job| !waiting.contains(&job.index)) {
            self.waiting.push_front(job);
        }
    }

    /// The next job, if it passes `accept` and there is room beside the `busy` tests and cleanups.
    pub fn start_next(&mut self, busy: usize, accept: fn(&Job) -> bool) -> Option<Job> {
        let job = self.waiting.front().filter(|job| accept(job))?;
        let own_limit = job.suite.isolation.as_ref().map_or(usize::MAX, |isolation| isolation.parallel);
        let room = if self.is_exclusive || job.test.exclusive { 1 } else { own_limit.min(self.limit) };
        if busy >= room {
            return None;
        }
        self.is_exclusive = job.test.exclusive;
        self.waiting.pop_front()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        exec::ExecInput,
        suite::{
            Suite,
            sample::{isolated, suite},
        },
    };

    fn queue(suites: Vec<Suite>, limit: usize, has_upgrade: bool) -> Queue {
        Queue::new(Job::all_of(&suites.into_iter().map(Into::into).collect::<Vec<_>>()), limit, has_upgrade)
    }

    fn names(batch: &Batch) -> String {
        batch.waiting.iter().map(|job| &*job.test.name).join(" ")
    }

    fn batches(mut queue: Queue) -> Vec<String> {
        std::iter::from_fn(|| queue.next_batch(0)).map(|batch| names(&batch)).collect()
    }

    /// The jobs that start together, if each wave ends before the next begins.
    fn waves(mut batch: Batch) -> Vec<String> {
        let mut waves = Vec::new();
        while !batch.waiting.is_empty() {
            let mut wave = Vec::new();
            while let Some(job) = batch.start_next(wave.len(), |_| true) {
                wave.push(job.test.name.clone());
            }
            waves.push(wave.join(" "));
        }
        waves
    }

    #[test]
    fn plain_suites_share_a_cluster_and_an_isolated_one_has_its_own() {
        let suites =
            vec![isolated("k", 8, &["k1", "k2"]), suite("a", &["a1"]), isolated("l", 8, &["l1"]), suite("b", &["b1"])];
        assert_eq!(batches(queue(suites, 128, false)), ["a1 b1", "k1 k2", "l1"]);
    }

    #[test]
    fn what_may_hold_a_port_keeps_to_the_first_worker() {
        let command = |name: &str| ExecInput { words: vec![name.into()], junit: Vec::new(), timeout: None }.suite();
        let mut queue =
            queue(vec![command("a"), command("b"), isolated("k", 1, &["k"]), isolated("l", 1, &["l"])], 8, false);
        assert_eq!(queue.most_workers(), 3);
        for (worker, suite) in [(1, Some("k")), (0, Some("a")), (1, Some("l")), (1, None), (0, Some("b"))] {
            assert_eq!(queue.next_batch(worker).as_ref().map(|batch| &*batch.waiting[0].suite.name), suite);
        }
    }

    #[test]
    fn exclusive_tests_go_first_and_run_alone() {
        let mut queue = queue(vec![suite("a", &["1", "!2", "3", "!4", "5"])], 2, false);
        assert_eq!(waves(queue.next_batch(0).unwrap()), ["!2", "!4", "1 3", "5"]);
    }

    #[test]
    fn the_lower_of_the_suites_limit_and_the_runs_applies() {
        let first_wave = |own, limit| {
            let mut queue = queue(vec![isolated("k", own, &["1", "2", "3", "4"])], limit, false);
            waves(queue.next_batch(0).unwrap()).remove(0)
        };
        assert_eq!([first_wave(2, 3), first_wave(4, 3)], ["1 2", "1 2 3"]);
    }

    #[test]
    fn tests_that_span_an_upgrade_go_first_and_those_with_no_room_get_another_cluster() {
        let tests = || vec![suite("a", &["1", "^2", "^3", "^4"])];
        assert_eq!(batches(queue(tests(), 2, true)), ["^2 ^3 1", "^4"]);
        assert_eq!(batches(queue(tests(), 2, false)), ["1 ^2 ^3 ^4"]);
        assert_eq!(batches(queue(vec![suite("a", &["^1", "!^2", "3"])], 8, true)), ["!^2 3", "^1"]);
    }

    #[test]
    fn a_job_that_may_not_start_holds_back_those_behind_it() {
        let mut batch = queue(vec![suite("a", &["^1", "2", "3"])], 8, true).next_batch(0).unwrap();
        assert!(batch.start_next(0, Job::spans_upgrade).is_some());
        assert!(batch.start_next(1, Job::spans_upgrade).is_none());
        assert_eq!(names(&batch), "2 3");
    }

    #[test]
    fn what_a_lost_cluster_had_not_begun_comes_next() {
        let mut queue = queue(vec![suite("a", &["1", "2"]), isolated("k", 1, &["3"])], 8, false);
        let mut batch = queue.next_batch(0).unwrap();
        batch.start_next(0, |_| true);
        queue.put_back(batch.waiting);
        assert_eq!(batches(queue), ["2", "3"]);
    }
}
