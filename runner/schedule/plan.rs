use std::{path::PathBuf, sync::Arc};

use crate::{
    binaries::{Store, Tool},
    cluster::Provider,
    config::providers::ProviderKind,
    fault::Fault,
    results::Column,
    suite::{Body, Requirement, Wanted},
    suite::{Step, Suite, Test},
};

/// What will run. Everything in it has been checked.
pub struct Plan {
    pub columns: Vec<PlannedColumn>,
    pub setup: Vec<Step>,
    pub suites: Vec<Arc<Suite>>,
    pub rerun: Rerun,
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
        let rows = self.suites.iter().flat_map(|suite| suite.tests.iter().map(move |test| (suite, test)));
        rows.enumerate().map(|(index, (suite, test))| Job { index, suite: suite.clone(), test: test.clone() }).collect()
    }
}

impl PlannedColumn {
    pub async fn fetch_kubectl(&self, store: &Store) -> Result<Option<PathBuf>, Fault> {
        match &self.kubectl {
            Some(tool) => store.tool(tool).await.map(Some),
            None => Ok(None),
        }
    }

    pub(super) fn is_bare_for(&self, suite: &Suite) -> bool {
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
