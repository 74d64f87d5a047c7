//! Decides which jobs can reuse an earlier run's cells.

use std::collections::{BTreeMap, BTreeSet};
use tracing::debug;

use super::Engine;
use crate::{
    plan::{ColumnJobs, Job, Plan},
    results::{Entry, Fingerprints, Status},
};

impl Engine {
    /// The earlier cells that can be reused, by job index.
    pub(super) fn reusable(
        &self,
        plan: &Plan,
        ColumnJobs { planned, jobs, .. }: &ColumnJobs<'_>,
        fingerprints: impl Fn(&Job) -> Option<Fingerprints>,
    ) -> BTreeMap<usize, Entry> {
        let find = |job: &Job| {
            let Fingerprints { plain, failing } =
                fingerprints(job).ok_or("it depends on more than can be fingerprinted")?;
            let entry = |fingerprint| self.earlier.entry(fingerprint, &job.test.name, job.suite.has_dynamic_rows());
            let entry = entry(plain).or_else(|| entry(failing)).ok_or("no earlier cell has its fingerprint")?;
            let is_to_keep =
                self.pool.keep_on_failure && entry.cells().iter().any(|cell| cell.status == Status::Failed);
            if is_to_keep { Err("--keep needs the cluster of its failure") } else { Ok(entry) }
        };
        let runnable = jobs.iter().filter(|job| planned.skip_reason(job, &plan.setup).is_none());
        let found: Vec<(&Job, Result<Entry, &str>)> = runnable.map(|job| (job, find(job))).collect();
        let changed = found.iter().filter(|(job, entry)| entry.is_err() && job.suite.has_dependent_tests());
        let suites_to_rerun: BTreeSet<&str> = changed.map(|(job, _)| &*job.suite.name).collect();
        let mut reused = BTreeMap::new();
        for (Job { index, suite, test, .. }, entry) in found {
            let why = match entry {
                Ok(_) if suites_to_rerun.contains(&*suite.name) => "a test that it may depend on runs again",
                Ok(entry) => {
                    reused.insert(*index, entry);
                    continue;
                }
                Err(why) => why,
            };
            if self.earlier.is_enabled {
                debug!("{}: {}/{} is not reused: {why}", planned.column, suite.name, test.name);
            }
        }
        reused
    }
}
