//! `results.json`.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::{CallRecord, Concern, Difference, ProcessWrites, RowList, ShardInfo, StepFailure};
use crate::{
    judge::{Rule, Status},
    model::{Column, Digest, Injection, Scenario},
};

pub const FORMAT: u32 = 1;
/// Part of the format: it marks a filler in stored results.
pub(super) const NO_SUCH_ROW: &str = "there is no such row on this version";

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Results {
    pub format: u32,
    /// RFC 3339.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub started_at: Option<String>,
    /// Set if this is only a part of a run.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shard: Option<ShardInfo>,
    /// What `--deny` has added rows for.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub deny: BTreeSet<Concern>,
    /// Sources that did not answer when a range of versions was resolved, so the range may lack releases.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub unreachable_sources: BTreeSet<String>,
    pub clusters: Vec<ClusterInfo>,
    #[serde(default)]
    pub suites: Vec<SuiteInfo>,
    pub results: Vec<Cell>,
    /// For `--reuse`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub row_lists: Vec<RowList>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ClusterInfo {
    #[serde(flatten)]
    pub column: Column,
    /// The directory with the cluster's logs, if the cluster was started.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub logs: Option<String>,
    #[serde(rename = "api", default, skip_serializing_if = "CallRecord::is_empty")]
    pub record: CallRecord,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct SuiteInfo {
    pub name: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    /// The suite is an input to `check`, and its rows are objects.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub install: bool,
    /// The input is installed as an upgrade from an earlier release.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub upgrade: bool,
    /// That release.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub from: Option<String>,
    /// The rows are known only after a run. `tests` then has the one row that stands for the input or command itself.
    #[serde(rename = "findsRows", default, skip_serializing_if = "std::ops::Not::not")]
    pub finds_rows: bool,
    /// The rows are faults, which may differ between columns.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub faults: bool,
    /// The version of helm that installed the input.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub helm: Option<String>,
    /// For `--reuse`: the input's charts that helm could render.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub charts: Vec<Digest>,
    pub tests: Vec<TestInfo>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct TestInfo {
    pub name: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
}

/// One test on one cluster.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Cell {
    pub suite: String,
    pub test: String,
    /// Set for a row of `check --lifecycle`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub scenario: Option<Scenario>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fault: Option<Injection>,
    #[serde(flatten)]
    pub column: Column,
    pub status: Status,
    /// `None` in the results of a release that had no rules.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rule: Option<Rule>,
    /// What went wrong, why the test was skipped, or what a pass does not show.
    #[serde(default)]
    pub message: Option<String>,
    /// Such as the server's warnings, the fields that it dropped, and what a cleanup forced or left.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
    /// Guesses at the cause of a failure.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub hints: Vec<String>,
    /// The row is a workload that was accepted, but whose Pods do not start.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub pods_blocked: bool,
    /// The `reason` of the known failure that applied.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    #[serde(default)]
    pub duration_ms: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub step: Option<StepFailure>,
    /// For a failure: what the server forbade to the test's commands and processes.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub denials: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub writes: Vec<ProcessWrites>,
    /// For an error, the end of the log of whatever failed; for a failure, those of collectors and started processes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub log: Option<String>,
    /// A command that runs this cell alone, without the values that were given on the command line.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rerun: Option<String>,
    /// `rerun` with the command line's values. Only the terminal shows it.
    #[serde(skip)]
    pub full_rerun: Option<String>,
    /// With `--retries`, the attempts that came before this one.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub attempts: Vec<Cell>,
    /// A digest of all that decided the cell. Set if a later run may reuse the cell.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fingerprint: Option<Digest>,
    /// For a reused cell: the start time of the run that produced it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reused_from: Option<String>,
    /// Time ran out, so another run may well differ.
    #[serde(skip)]
    pub is_transient: bool,
    /// The cell fills the gap in a row that only other columns have.
    #[serde(skip)]
    pub is_filler: bool,
}

/// A row of the table.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RowId {
    pub suite: String,
    pub test: String,
}

impl ClusterInfo {
    pub fn new(column: Column) -> Self {
        Self { column, logs: None, record: CallRecord::default() }
    }
}

impl SuiteInfo {
    /// The suite that holds the faults of the tests of `suite`.
    pub fn of_faults(suite: &str) -> Self {
        Self { name: format!("{suite} (faults)"), faults: true, ..Self::default() }
    }
}

impl RowId {
    pub fn new(suite: &str, test: &str) -> Self {
        Self { suite: suite.to_owned(), test: test.to_owned() }
    }
}

impl Cell {
    pub fn new(suite: &str, test: &str, column: &Column, status: Status) -> Self {
        Self {
            suite: suite.to_owned(),
            test: test.to_owned(),
            scenario: None,
            fault: None,
            column: column.clone(),
            status,
            rule: None,
            hints: Vec::new(),
            is_transient: false,
            message: None,
            warnings: Vec::new(),
            pods_blocked: false,
            reason: None,
            duration_ms: 0,
            step: None,
            denials: Vec::new(),
            writes: Vec::new(),
            log: None,
            rerun: None,
            full_rerun: None,
            attempts: Vec::new(),
            fingerprint: None,
            reused_from: None,
            is_filler: false,
        }
    }

    pub fn by_rule(suite: &str, test: &str, column: &Column, rule: Rule) -> Self {
        Self { rule: Some(rule), ..Self::new(suite, test, column, rule.status()) }
    }

    /// A pass that says what it did not exercise.
    pub fn has_note(&self) -> bool {
        self.status == Status::Passed && self.message.is_some()
    }

    pub fn is_reused(&self) -> bool {
        self.reused_from.is_some()
    }

    /// What identifies the cell in the table: suite, test and column.
    pub fn key(&self) -> (&str, &str, &Column) {
        (&self.suite, &self.test, &self.column)
    }

    pub fn row(&self) -> RowId {
        RowId::new(&self.suite, &self.test)
    }

    /// A pass after a failed attempt becomes flaky.
    pub fn add_earlier_attempt(&mut self, earlier: &Self) {
        self.attempts.clone_from(&earlier.attempts);
        if matches!(earlier.status, Status::Failed | Status::Error) {
            self.attempts.push(Self { attempts: Vec::new(), ..earlier.clone() });
        }
        let failure = self.attempts.iter().rfind(|attempt| attempt.status == Status::Failed);
        if let Some(failure) = failure.filter(|_| self.status == Status::Passed) {
            let cause = failure.message.as_deref().unwrap_or_default();
            self.message = Some(format!("passed on a retry, after: {cause}"));
            (self.status, self.rule) = (Status::Flaky, Some(Rule::PassedOnRetry));
            self.rerun = failure.rerun.clone();
            self.full_rerun = failure.full_rerun.clone();
        }
    }

    pub(super) fn redact(&mut self) {
        self.texts_mut().into_iter().for_each(|text| *text = crate::secrets::redact(text));
        self.attempts.iter_mut().for_each(Self::redact);
    }

    /// The fields that may hold what a server or a command said.
    pub fn texts_mut(&mut self) -> Vec<&mut String> {
        let mut texts = vec![&mut self.test];
        texts.extend(self.message.iter_mut().chain(&mut self.log));
        texts.extend(self.warnings.iter_mut().chain(&mut self.hints).chain(&mut self.denials));
        texts.extend(self.writes.iter_mut().filter_map(|writes| Some(&mut writes.hot_loop.as_mut()?.object)));
        if let Some(StepFailure { file, exchange, differences, .. }) = &mut self.step {
            texts.push(file);
            texts.extend(exchange.iter_mut().flat_map(|exchange| [&mut exchange.request, &mut exchange.answer]));
            for Difference { path, expected, actual } in differences {
                texts.extend([path, expected].into_iter().chain(actual));
            }
        }
        texts
    }

    pub(super) fn filler(like: &Self, test: &str) -> Self {
        let cell = Self::by_rule(&like.suite, test, &like.column, Rule::NothingToTest);
        Self { message: Some(NO_SUCH_ROW.into()), is_filler: true, ..cell }
    }

    /// The warnings, and the note on a cell that passed.
    pub fn remarks(&self) -> impl Iterator<Item = &String> {
        self.warnings.iter().chain(self.message.iter().filter(|_| self.status == Status::Passed))
    }
}

impl Results {
    /// Whether `cell` stands for an input or a command as a whole, and not for one of the rows that it found.
    pub fn is_own_row(&self, cell: &Cell) -> bool {
        let suite = self.suites.iter().find(|suite| suite.name == cell.suite && suite.finds_rows);
        suite.is_some_and(|suite| suite.tests.iter().any(|test| test.name == cell.test))
    }

    /// Whether faults were asked for, and none got a verdict or some test was too unstable for one.
    pub fn lacks_faults(&self) -> bool {
        let has_none = self.suites.iter().any(|suite| suite.faults) && !self.has_fault_verdicts();
        self.shard.is_none() && (has_none || self.has_unstable_tests())
    }

    pub fn has_fault_verdicts(&self) -> bool {
        self.results.iter().any(|cell| cell.fault.is_some() && cell.status.works().is_some())
    }

    pub fn has_unstable_tests(&self) -> bool {
        self.results.iter().any(|cell| cell.rule == Some(Rule::Unstable))
    }

    pub fn logs(&self, column: &Column) -> Option<&str> {
        self.clusters.iter().find(|cluster| cluster.column == *column)?.logs.as_deref()
    }
}
