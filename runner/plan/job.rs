use std::sync::Arc;

use crate::suite::{Suite, Test, UpgradeRole};

/// One test of the plan, which each column runs or skips.
#[derive(Clone)]
pub struct Job {
    pub index: usize,
    /// Jobs of one unit stay in one shard. The tests of a suite with a cluster of its own may rely on one another.
    pub(super) unit: usize,
    has_own_cluster: bool,
    /// Whether the job may run while another of its column's clusters is busy. A project's commands and processes may
    /// have been written to use the same files and ports in turn.
    pub runs_beside_others: bool,
    /// Whether this is one of the runs that `--faults` makes of a test. It has no row of its own.
    pub is_trial: bool,
    pub suite: Arc<Suite>,
    pub test: Arc<Test>,
}

impl Job {
    pub fn all_of(suites: &[Arc<Suite>]) -> Vec<Self> {
        let mut jobs = Vec::new();
        let mut unit = 0;
        let mut sharing: Vec<&Suite> = Vec::new();
        for suite in suites {
            let has_own_cluster = suite.isolation.is_some()
                || sharing.iter().any(|other| other.footprint.conflicts_with(&suite.footprint));
            if !has_own_cluster {
                sharing.push(suite);
            }
            let is_shardable = suite.isolation.as_ref().is_none_or(|isolation| isolation.is_shardable);
            let runs_beside_others = suite.isolation.is_some() && !suite.starts_processes();
            for test in suite.tests.iter().cloned() {
                let index = jobs.len();
                jobs.push(Self {
                    index,
                    unit,
                    has_own_cluster,
                    runs_beside_others,
                    is_trial: false,
                    suite: suite.clone(),
                    test,
                });
                unit += usize::from(is_shardable);
            }
            unit += usize::from(!is_shardable);
        }
        jobs
    }

    /// After a trial the cluster is reset.
    pub fn cleans_up(&self) -> bool {
        self.suite.cleans_up() && !self.is_trial
    }

    /// A job that runs `test` in place of this one's.
    pub fn trial(&self, test: Test) -> Self {
        Self { index: usize::MAX, is_trial: true, test: Arc::new(test), ..self.clone() }
    }

    /// Whether the job begins before its column's upgrade. Any other runs after the upgrade.
    pub fn spans_upgrade(&self) -> bool {
        self.test.body.upgrade_role() != UpgradeRole::After
    }

    /// Jobs can share a cluster if this is the same for both.
    pub fn cluster_group(&self) -> Option<(&str, Option<usize>)> {
        self.has_own_cluster.then_some((&self.suite.name, self.test.scenario.map(|_| self.index)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        results::Shard,
        suite::sample::{isolated, suite},
    };

    #[test]
    fn an_isolated_suite_stays_in_one_shard_and_other_tests_are_spread() {
        let suites = [suite("a", &["1", "2"]), isolated("k", 8, &["3", "4"]), suite("b", &["5"])];
        let jobs = Job::all_of(&suites.map(Arc::new));
        let owned = |index| {
            let own = jobs.iter().filter(|job| Shard { index, count: 2 }.owns(0, 1, job.unit));
            own.map(|job| &*job.test.name).collect::<String>()
        };
        assert_eq!([owned(1), owned(2)], ["134", "25"]);
    }
}
