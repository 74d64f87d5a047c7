use std::sync::Arc;

use crate::{
    cluster::Provider,
    results::Column,
    suite::{Suite, Test},
};

/// What will run. Everything in it has been checked.
pub struct Plan {
    pub columns: Vec<PlannedColumn>,
    pub suites: Vec<Arc<Suite>>,
    pub rerun: Rerun,
}

pub struct PlannedColumn {
    pub column: Column,
    pub provider: Box<dyn Provider>,
    /// The flags that select this column alone.
    pub selecting: Vec<String>,
}

/// The words that begin a command to run one cell again.
pub struct Rerun(pub Vec<String>);

/// One row of the table.
#[derive(Clone)]
pub(super) struct Job {
    pub index: usize,
    pub suite: Arc<Suite>,
    pub test: Arc<Test>,
}

impl Plan {
    pub(super) fn jobs(&self) -> Vec<Job> {
        let rows = self.suites.iter().flat_map(|suite| suite.tests.iter().map(move |test| (suite, test)));
        rows.enumerate().map(|(index, (suite, test))| Job { index, suite: suite.clone(), test: test.clone() }).collect()
    }
}

impl PlannedColumn {
    /// Why `test` does not run here, if it does not.
    pub(super) fn skips(&self, test: &Test) -> Option<String> {
        if let Some(range) = test.versions.as_ref().filter(|range| !range.contains(self.column.version.release)) {
            return Some(format!("only for {range}"));
        }
        test.requires.iter().find_map(|need| Some(format!("needs {need}: {}", self.provider.lacks(*need)?)))
    }
}

impl Rerun {
    pub(super) fn command(&self, column: &PlannedColumn, job: &Job) -> String {
        // `regex::escape` also escapes `-` and `&`, which only makes the command harder to read.
        let name = regex::escape(&format!("{}/{}", job.suite.name, job.test.name)).replace(r"\-", "-");
        let filter = ["--filter".to_owned(), format!("^{name}$")];
        shell_words::join(self.0.iter().chain(&column.selecting).chain(&filter))
    }
}
