//! Turns inputs, versions and flags into a plan: columns, jobs and shards. Nothing here starts a cluster.

mod column;
mod column_spec;
mod faults;
mod fingerprint;
mod input;
mod job;
mod planner;
mod profiles;
mod providers;
mod public_names;
mod rerun;
mod upgrade;
mod work;

use std::{sync::Arc, time::SystemTime};

pub use column::PlannedColumn;
pub use column_spec::{ColumnChoice, check_columns};
pub use input::Input;
use itertools::Itertools;
pub use job::Job;
pub use planner::Planner;
pub use rerun::{Audience, Rerun, RerunFlags};
use sha2::{Digest, Sha256};
pub use work::Work;

use crate::{
    faults::FaultOptions,
    judge::RowMarks,
    model::nearest,
    results::{Cell, Results, RunInfo, Shard, ShardInfo},
    suite::{SharedSetup, Suite},
};

/// What will run. Everything in it has been checked.
pub struct Plan {
    pub columns: Vec<PlannedColumn>,
    pub setup: SharedSetup,
    pub suites: Vec<Arc<Suite>>,
    pub rerun: Rerun,
    pub shard: Option<Shard>,
    pub faults: Option<FaultOptions>,
}

/// The jobs that one shard has on one column.
pub struct ColumnJobs<'a> {
    pub planned: &'a PlannedColumn,
    /// Among all the plan's columns.
    pub position: usize,
    pub jobs: Vec<Job>,
    /// The jobs whose faults the shard has a part in.
    pub fault_jobs: Vec<Job>,
}

impl Plan {
    /// The columns that `shard` has a part in.
    pub fn jobs_by_column(&self, shard: Shard) -> Vec<ColumnJobs<'_>> {
        let all = Job::all_of(&self.suites);
        let columns = self.columns.iter().enumerate().map(|(index, planned)| {
            let jobs = all.iter().filter(|job| shard.owns(index, self.columns.len(), job.unit));
            let fault_jobs = all.iter().filter(|job| self.has_faults(job) && shard.shares(index, self.columns.len()));
            ColumnJobs {
                planned,
                position: index,
                jobs: jobs.cloned().collect(),
                fault_jobs: fault_jobs.cloned().collect(),
            }
        });
        columns
            .filter(|column| !column.jobs.is_empty() || !column.fault_jobs.is_empty())
            .collect()
    }

    pub fn count_skipped(&self, ColumnJobs { planned, jobs, .. }: &ColumnJobs<'_>) -> usize {
        jobs.iter().filter(|job| planned.skip_reason(job, &self.setup).is_some()).count()
    }

    /// The most shards that leave none empty.
    pub fn most_shards(&self) -> usize {
        self.columns.len() * Job::all_of(&self.suites).last().map_or(1, |job| job.unit + 1)
    }

    /// What the results need to know of a run of `columns`.
    pub fn describe(&self, columns: &[ColumnJobs<'_>], started: SystemTime) -> RunInfo {
        let jobs = Job::all_of(&self.suites);
        RunInfo {
            started_at: humantime::format_rfc3339_seconds(started).to_string(),
            suites: self.suites.iter().map(|suite| suite.info()).chain(self.suites_of_faults(&jobs)).collect(),
            shard: self.shard.map(|shard| ShardInfo { shard, plan: self.digest(&jobs), entries: Vec::new() }),
            jobs_finding_rows: jobs.iter().filter(|job| job.suite.has_dynamic_rows()).map(|job| job.index).collect(),
            unreachable_sources: self.columns.iter().flat_map(|planned| planned.unreachable.clone()).collect(),
            columns: columns.len(),
            jobs: columns.iter().map(|column| column.jobs.len()).sum(),
        }
    }

    /// A warning for each of a command's marks that matches none of its reported tests. A shard may lack some tests.
    pub fn unused_marks(&self, results: &Results) -> Vec<String> {
        let mut warnings = Vec::new();
        for suite in self.suites.iter().filter(|_| self.shard.is_none()) {
            let is_reported = |cell: &&Cell| cell.suite == suite.name && !results.is_own_row(cell);
            let reported = results.results.iter().filter(is_reported);
            let rows: Vec<&str> = reported.map(|cell| &*cell.test).sorted().dedup().collect();
            for test in suite.tests.iter().filter(|_| !rows.is_empty()) {
                let is_used = |name: &str| name == test.name || rows.iter().any(|row| RowMarks::selects(name, row));
                for name in test.row_marks.keys().filter(|name| !is_used(name)) {
                    let hint = nearest(name, &rows).map(|row| format!("; did you mean `{row}`?")).unwrap_or_default();
                    warnings.push(format!("matrix.yaml: `{}` reported no test `{name}`{hint}", suite.name));
                }
            }
        }
        warnings
    }

    fn digest(&self, jobs: &[Job]) -> String {
        let columns: Vec<String> = self.columns.iter().map(|planned| planned.column.id()).collect();
        let rows: Vec<_> = jobs.iter().map(|job| (&job.suite.name, &job.test.name, job.unit)).collect();
        let faults = self.faults.as_ref().map(|faults| (&faults.kinds, &faults.named, faults.budget));
        hex::encode(&Sha256::digest(serde_json::json!([columns, rows, faults]).to_string())[..8])
    }
}
