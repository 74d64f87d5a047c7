//! Which tests `--faults` is for, and which shard has a fault.

use itertools::Itertools;
use sha2::{Digest, Sha256};

use super::{Job, Plan};
use crate::{
    faults::FaultOptions,
    model::{Injection, Problem},
    results::SuiteInfo,
    suite::Rows,
};

impl Plan {
    pub fn with_faults(self, faults: FaultOptions) -> Result<Self, Problem> {
        if let Some(planned) = self.columns.iter().find(|planned| planned.provider.capabilities(false).is_shared()) {
            let problem = Problem::new(format!("faults cannot be injected on {}, an existing cluster", planned.column));
            return Err(
                problem.hint("each fault needs a cluster that is reset; choose other columns, or pass --faults=none")
            );
        }
        if !self.has_controller() {
            let hint = "faults are for a controller that a `start` step runs, in the test or in a `setup`";
            return Err(Problem::new("none of these tests can be run with faults").hint(hint));
        }
        Ok(Self { faults: Some(faults), ..self })
    }

    pub fn has_controller(&self) -> bool {
        Job::all_of(&self.suites).iter().any(|job| self.takes_faults(job))
    }

    pub(super) fn has_faults(&self, job: &Job) -> bool {
        self.faults.is_some() && self.takes_faults(job)
    }

    fn takes_faults(&self, job: &Job) -> bool {
        let has_controller = job.test.body.starts_controller()
            || self.setup.steps.iter().chain(&job.suite.setup).any(|setup| setup.starts_controller());
        has_controller && job.suite.rows == Rows::Tests && !job.spans_upgrade()
    }

    pub(super) fn suites_of_faults(&self, jobs: &[Job]) -> Vec<SuiteInfo> {
        let names = jobs.iter().filter(|job| self.has_faults(job)).map(|job| &job.suite.name);
        names.dedup().map(|name| SuiteInfo::of_faults(name)).collect()
    }

    /// By the fault's name, since each shard makes clean runs of its own, and their lists may differ.
    pub fn owns_fault(&self, column: usize, job: &Job, fault: &Injection) -> bool {
        let digest = Sha256::digest(format!("{} {fault}", job.index));
        let unit = usize::from(u16::from_be_bytes([digest[0], digest[1]]));
        self.shard.is_none_or(|shard| shard.owns(column, self.columns.len(), unit))
    }
}
