//! Decides which jobs an earlier run's cells stand in for.

use std::collections::{BTreeMap, BTreeSet};

use super::Engine;
use crate::{
    plan::{Job, Plan, Share},
    results::{Entry, Fingerprints, Status},
};

impl Engine {
    /// By the job's index. `fingerprints` gives a job's, if it has any.
    pub(super) fn reusable(
        &self,
        plan: &Plan,
        Share { planned, jobs }: &Share<'_>,
        fingerprints: impl Fn(&Job) -> Option<Fingerprints>,
    ) -> BTreeMap<usize, Entry> {
        let find = |job: &Job| {
            let Fingerprints { plain, failing } = fingerprints(job)?;
            let entry = |fingerprint| self.earlier.entry(fingerprint, &job.test.name, job.suite.finds_its_rows());
            // `--keep` is asked for the cluster of a failure.
            let is_wanted = |entry: &Entry| {
                !self.pool.keep_on_failure || entry.cells().iter().all(|cell| cell.status != Status::Failed)
            };
            entry(plain).or_else(|| entry(failing)).filter(is_wanted)
        };
        let runnable = jobs.iter().filter(|job| planned.skip_reason(job, &plan.setup).is_none());
        let found: Vec<(&Job, Option<Entry>)> = runnable.map(|job| (job, find(job))).collect();
        let to_run_whole: BTreeSet<&str> = found
            .iter()
            .filter(|(job, entry)| entry.is_none() && job.suite.has_dependent_tests())
            .map(|(job, _)| &*job.suite.name)
            .collect();
        let reused = found.into_iter().filter(|(job, _)| !to_run_whole.contains(&*job.suite.name));
        reused.filter_map(|(job, entry)| Some((job.index, entry?))).collect()
    }
}
