use std::{
    fs,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
    sync::Arc,
};

use sha2::{Digest, Sha256};

use crate::{
    binaries::{Store, Tool},
    cluster::Provider,
    config::providers::ProviderKind,
    fault::{Doing, Fault},
    results::{Column, Shard},
    suite::{Body, Requirement, Wanted},
    suite::{Step, Suite, Test},
};

/// What will run. Everything in it has been checked.
pub struct Plan {
    pub columns: Vec<PlannedColumn>,
    pub setup: Vec<Step>,
    pub suites: Vec<Arc<Suite>>,
    pub rerun: Rerun,
    pub shard: Option<Shard>,
}

pub struct PlannedColumn {
    pub column: Column,
    pub provider: Box<dyn Provider>,
    /// One that fits the version, if commands will run.
    pub kubectl: Option<Tool>,
    /// The flags that select this column alone.
    pub selecting: Vec<String>,
}

/// How to run one cell again.
#[derive(Clone)]
pub struct Rerun {
    pub words: Vec<String>,
    pub selecting: Selecting,
}

/// The words that end the command, and select one test.
pub type Selecting = Arc<dyn Fn(&Suite, &Test) -> Vec<String> + Send + Sync>;

/// One row of the table.
#[derive(Clone)]
pub(super) struct Job {
    pub index: usize,
    /// Jobs of one unit stay in one shard. The tests of a suite with a cluster of its own may rely on one another.
    unit: usize,
    pub suite: Arc<Suite>,
    pub test: Arc<Test>,
}

impl Job {
    /// Whether it begins before its column's upgrade. Any other runs after it.
    pub fn spans_upgrade(&self) -> bool {
        self.test.upgrades_from().is_some() || matches!(self.test.body, Body::Install(_))
    }

    /// Jobs with the same answer can share a cluster.
    pub fn tenant(&self) -> Option<&str> {
        self.suite.tenancy.as_ref().map(|_| self.suite.name.as_str())
    }
}

impl Plan {
    pub(super) fn jobs(&self) -> Vec<Job> {
        let (mut jobs, mut unit) = (Vec::new(), 0);
        for suite in &self.suites {
            for test in &suite.tests {
                jobs.push(Job { index: jobs.len(), unit, suite: suite.clone(), test: test.clone() });
                unit += usize::from(suite.tenancy.is_none());
            }
            unit += usize::from(suite.tenancy.is_some());
        }
        jobs
    }

    /// The columns that `shard` has a part in, each with its jobs.
    pub(super) fn share(&self, shard: Shard) -> Vec<(&PlannedColumn, Vec<Job>)> {
        let jobs = self.jobs();
        let own =
            |column| jobs.iter().filter(|job| shard.owns(column, self.columns.len(), job.unit)).cloned().collect();
        let shares = self.columns.iter().enumerate().map(|(index, planned)| (planned, own(index)));
        shares.filter(|(_, jobs): &(_, Vec<Job>)| !jobs.is_empty()).collect()
    }

    /// For each column of `shard`, how many tests would run and how many would be skipped.
    pub fn outline(&self, shard: Shard) -> Vec<(&Column, usize, usize)> {
        let skipped = |planned: &PlannedColumn, jobs: &[Job]| {
            jobs.iter().filter(|job| planned.skips(job, &self.setup).is_some()).count()
        };
        let shares =
            self.share(shard).into_iter().map(|(planned, jobs)| (&planned.column, jobs.len(), skipped(planned, &jobs)));
        shares.map(|(column, all, skipped)| (column, all - skipped, skipped)).collect()
    }

    /// With more, some would be empty.
    pub fn most_shards(&self) -> usize {
        self.columns.len() * self.jobs().last().map_or(1, |job| job.unit + 1)
    }

    pub(super) fn digest(&self) -> String {
        let columns: Vec<String> = self.columns.iter().map(|planned| planned.column.id()).collect();
        let jobs = self.jobs();
        let rows: Vec<_> = jobs.iter().map(|job| (&job.suite.name, &job.test.name, job.unit)).collect();
        hex::encode(&Sha256::digest(serde_json::json!([columns, rows]).to_string())[..8])
    }
}

impl PlannedColumn {
    pub async fn fetch_kubectl(&self, store: &Store) -> Result<Option<PathBuf>, Fault> {
        match &self.kubectl {
            Some(tool) => store.tool(tool).await.map(Some),
            None => Ok(None),
        }
    }

    /// A folder of links to this version's kubectl and control plane, inside `parent`.
    pub async fn link_programs(&self, store: &Store, parent: &Path) -> Result<PathBuf, Fault> {
        let folder = parent.join("bin");
        fs::create_dir(&folder).doing("make a folder for kubectl")?;
        for program in self.provider.programs().await?.into_iter().chain(self.fetch_kubectl(store).await?) {
            symlink(&program, folder.join(program.file_name().unwrap_or_default())).doing("link a program")?;
        }
        Ok(folder)
    }

    pub fn is_bare_for(&self, suite: &Suite) -> bool {
        self.column.provider == ProviderKind::Native && *suite.wants() == Wanted::Bare
    }

    /// Why the test does not run here, if it does not.
    pub(super) fn skips(&self, Job { suite, test, .. }: &Job, setup: &[Step]) -> Option<String> {
        if test.skip.is_some() {
            return test.skip.clone();
        }
        match (self.column.upgraded_from, test.upgrades_from()) {
            (Some(_), _) if self.column.provider != ProviderKind::Native => {
                return Some("only a native cluster can be upgraded".into());
            }
            (None, Some(_)) => return Some("needs an upgrade: pass --upgrade FROM:TO".into()),
            (Some(from), Some(Some(range))) if !range.contains(from) => {
                return Some(format!("only for upgrades from {range}"));
            }
            _ => {}
        }
        if self.is_bare_for(suite) && test.requires.contains(&Requirement::Controllers) {
            return Some("needs controllers: `startControlPlane` starts none".into());
        }
        if let Some(range) = test.versions.as_ref().filter(|range| !range.contains(self.column.version.release)) {
            return Some(format!("only for {range}"));
        }
        test.requires
            .iter()
            .copied()
            .chain(setup.iter().filter_map(Step::implies))
            .find_map(|need| Some(format!("needs {need}: {}", self.provider.lacks(need)?)))
    }
}

impl Rerun {
    pub(super) fn command(&self, column: &PlannedColumn, job: &Job) -> String {
        shell_words::join(self.words.iter().chain(&column.selecting).chain(&(self.selecting)(&job.suite, &job.test)))
    }
}
