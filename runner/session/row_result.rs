use std::time::Duration;

use super::NotPassed;
use crate::{judge::Rule, results::ProcessWrites};

/// How one row came out. A test has one; an install has one for each object, and a command for each of its tests.
#[derive(Debug, Clone)]
pub struct RowResult {
    pub name: String,
    pub outcome: Result<(), NotPassed>,
    pub took: Duration,
    pub warnings: Vec<String>,
    pub writes: Vec<ProcessWrites>,
    /// What a pass does not show.
    pub note: Option<String>,
    /// The rule for a pass, where that is not the usual one.
    pub passed_by: Option<Rule>,
    /// Why the failure is expected, if the input itself says so.
    pub known_failure: Option<String>,
    /// The row is a workload that was accepted, and whose Pods do not start.
    pub pods_blocked: bool,
    /// The other rows say all that this one does, so it is shown only if another column needs it.
    pub incidental: bool,
}

impl RowResult {
    pub fn new(name: impl Into<String>, outcome: Result<(), NotPassed>, took: Duration) -> Self {
        Self {
            name: name.into(),
            outcome,
            took,
            warnings: Vec::new(),
            writes: Vec::new(),
            note: None,
            passed_by: None,
            known_failure: None,
            pods_blocked: false,
            incidental: false,
        }
    }

    pub fn has_failed(&self) -> bool {
        matches!(self.outcome, Err(NotPassed::Failed(_)))
    }
}
