//! Results laid out as tests against columns.

use std::{collections::HashMap, fmt};

use super::{Cell, Results, Status, works_on};
use crate::{judge::Rule, model::Column};

pub struct Section<'a> {
    pub suite: &'a str,
    pub description: Option<&'a str>,
    pub install: bool,
    pub upgrade: bool,
    pub helm: Option<&'a str>,
    /// For an input to `check`: the row for it as a whole.
    own_row: Option<&'a str>,
    pub rows: Vec<Row<'a>>,
}

pub struct Row<'a> {
    pub test: &'a str,
    pub description: Option<&'a str>,
    /// One for each of the run's columns, in order.
    pub cells: Vec<Option<&'a Cell>>,
}

impl Results {
    pub fn columns(&self) -> Vec<&Column> {
        self.clusters.iter().map(|cluster| &cluster.column).collect()
    }

    /// For each column, how the rows of all suites came out.
    pub fn scores(&self) -> Scores<'_> {
        let sections = self.sections();
        let total = |index| sections.iter().map(|section| section.score(index)).fold(Score::default(), Score::and);
        Scores(
            self.columns()
                .into_iter()
                .enumerate()
                .map(|(index, column)| (column, total(index)))
                .collect(),
        )
    }

    /// A cell for each input to `check` and each column on which it got no verdict, though the user expects one.
    pub fn untested_inputs(&self) -> Vec<&Cell> {
        let sections = self.sections();
        let of = |section| (0..self.clusters.len()).filter_map(move |column| Section::untested(section, column));
        sections.iter().flat_map(of).collect()
    }

    /// Suites and tests come in the order of their first cell.
    pub fn sections(&self) -> Vec<Section<'_>> {
        let columns: HashMap<&Column, usize> = self.columns().into_iter().zip(0..).collect();
        let mut sections: Vec<Section<'_>> = Vec::new();
        let mut suites = HashMap::new();
        let mut rows = HashMap::new();
        let tests = self.suites.iter().flat_map(|suite| suite.tests.iter().map(move |test| (suite, test)));
        let descriptions: HashMap<_, _> = tests
            .filter_map(|(suite, test)| Some(((&suite.name, &test.name), test.description.as_deref()?)))
            .collect();
        for cell in &self.results {
            let section = *suites.entry(&cell.suite).or_insert_with(|| {
                let info = self.suites.iter().find(|suite| suite.name == cell.suite);
                let description = info.and_then(|suite| suite.description.as_deref());
                sections.push(Section {
                    suite: &cell.suite,
                    description,
                    install: info.is_some_and(|suite| suite.install),
                    upgrade: info.is_some_and(|suite| suite.upgrade),
                    helm: info.and_then(|suite| suite.helm.as_deref()),
                    own_row: info.filter(|suite| suite.install).and_then(|suite| Some(&*suite.tests.first()?.name)),
                    rows: Vec::new(),
                });
                sections.len() - 1
            });
            let section = &mut sections[section];
            let row = *rows.entry((&cell.suite, &cell.test)).or_insert_with(|| {
                let description = descriptions.get(&(&cell.suite, &cell.test)).copied();
                section
                    .rows
                    .push(Row { test: &cell.test, description, cells: vec![None; self.clusters.len()] });
                section.rows.len() - 1
            });
            if let Some(&column) = columns.get(&cell.column) {
                section.rows[row].cells[column] = Some(cell);
            }
        }
        sections
    }
}

impl<'r> Section<'r> {
    pub fn scores<'a>(&self, columns: &[&'a Column]) -> Scores<'a> {
        Scores(columns.iter().enumerate().map(|(index, column)| (*column, self.score(index))).collect())
    }

    /// The versions on which it installs, but with a workload whose Pods do not start.
    pub fn pods_blocked_on(&self, columns: &[&Column]) -> Option<String> {
        let is_blocked = |index: usize| self.score(index).works() == Some(true) && self.score(index).pods_blocked > 0;
        let verdicts: Vec<_> = columns.iter().enumerate().map(|(index, column)| (*column, is_blocked(index))).collect();
        verdicts.iter().any(|(_, is_blocked)| *is_blocked).then(|| works_on(verdicts))
    }

    /// For an input that was skipped as a whole: the cell that says why.
    fn skipped_input(&self, column: usize) -> Option<&'r Cell> {
        let cells = self
            .rows
            .iter()
            .filter_map(|row| row.cells[column])
            .filter(|cell| self.install && !cell.is_filler);
        let is_skipped = |cell: &&Cell| cell.status == Status::Skipped;
        let own = cells.clone().find(|cell| Some(&*cell.test) == self.own_row);
        own.or(cells.clone().next().filter(|_| cells.clone().all(|cell| is_skipped(&cell))))
            .filter(is_skipped)
    }

    pub fn untested(&self, column: usize) -> Option<&'r Cell> {
        // Results with no rules tell only that helm stopped part way.
        let is_unfinished = || {
            self.rows
                .iter()
                .filter_map(|row| row.cells[column])
                .any(|cell| cell.status == Status::Passed)
        };
        self.skipped_input(column)
            .filter(|cell| cell.rule.map_or_else(is_unfinished, Rule::leaves_input_untested))
    }

    pub fn score(&self, column: usize) -> Score {
        let cells = self.rows.iter().map(|row| row.cells[column]);
        // Runs that were merged may not all have had every test. An input's objects may differ between versions.
        let is_absent = cells.clone().all(|cell| cell.is_none());
        let count = |status| cells.clone().flatten().filter(|cell| cell.status == status).count();
        let untested = self.untested(column);
        let marked = Score {
            marked_inputs: self.skipped_input(column).iter().filter(|cell| cell.rule == Some(Rule::Marked)).count(),
            known: count(Status::KnownFailure),
            surprises: count(Status::Failed) + count(Status::UnexpectedPass),
            warnings: cells.clone().flatten().map(|cell| cell.warnings.len()).sum(),
            pods_blocked: cells.clone().flatten().filter(|cell| cell.pods_blocked).count(),
            ..Score::default()
        };
        cells.fold(marked, |sum, cell| match cell.map(|cell| (cell.status, cell.status.works())) {
            Some((_, Some(true))) => Score { working: sum.working + 1, ..sum },
            Some((_, Some(false))) => Score { broken: sum.broken + 1, ..sum },
            Some((Status::Skipped, _)) if cell.zip(untested).is_some_and(|(cell, cause)| cell.test == cause.test) => {
                Score { unknown: sum.unknown + 1, ..sum }
            }
            Some((Status::Skipped, _)) if cell.is_some_and(|cell| !cell.is_filler) => {
                Score { skipped: sum.skipped + 1, ..sum }
            }
            Some((Status::Error, _)) => Score { unknown: sum.unknown + 1, ..sum },
            None if is_absent || !self.install => Score { unknown: sum.unknown + 1, ..sum },
            _ => sum,
        })
    }
}

/// How the rows of one column came out.
#[derive(Debug, Clone, Copy, Default)]
pub struct Score {
    pub working: usize,
    pub broken: usize,
    pub unknown: usize,
    pub skipped: usize,
    /// Of the broken ones.
    pub known: usize,
    /// Unexpected failures and unexpected passes.
    pub surprises: usize,
    pub warnings: usize,
    /// Workloads whose Pods do not start.
    pub pods_blocked: usize,
    /// Inputs that the user has marked as not for this version.
    pub marked_inputs: usize,
}

pub struct Scores<'a>(Vec<(&'a Column, Score)>);

/// What can be said of where something works.
#[derive(Debug, PartialEq, Eq)]
pub enum Claim {
    NotTested,
    Nowhere,
    Works { range: String, skips: Option<Skips> },
}

/// The most rows that were skipped on any version of a claim.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Skips {
    pub count: usize,
    /// With those that ran.
    pub rows: usize,
    /// Whether some of the versions had fewer.
    pub varies: bool,
}

impl<'a> Scores<'a> {
    /// For each column that tells, whether all that ran works there.
    pub fn verdicts(&self) -> Vec<(&'a Column, bool)> {
        self.0.iter().filter_map(|(column, score)| Some((*column, score.works()?))).collect()
    }

    pub fn columns(&self) -> &[(&'a Column, Score)] {
        &self.0
    }

    pub fn has_known_failures_everywhere(&self) -> bool {
        self.0.iter().all(|(_, score)| score.known > 0 || score.works().is_none())
    }

    pub fn skips(&self) -> Option<Skips> {
        Skips::most_of(&Vec::from_iter(self.0.iter().map(|(_, score)| *score)))
    }

    pub fn claim(&self) -> Claim {
        let working =
            Vec::from_iter(self.0.iter().map(|(_, score)| *score).filter(|score| score.works() == Some(true)));
        if working.is_empty() {
            return if self.verdicts().is_empty() { Claim::NotTested } else { Claim::Nowhere };
        }
        Claim::Works { range: works_on(self.verdicts()), skips: Skips::most_of(&working) }
    }
}

impl Skips {
    pub fn most_of(scores: &[Score]) -> Option<Self> {
        let most = scores.iter().max_by_key(|score| score.skipped).filter(|most| most.skipped > 0)?;
        let varies = scores.iter().any(|score| score.skipped != most.skipped);
        Some(Self { count: most.skipped, rows: most.rows(), varies })
    }

    /// "2 of 3 tests skipped".
    pub fn of(self, noun: &str) -> String {
        format!("{} {noun}s skipped", self.share())
    }

    fn share(self) -> String {
        format!("{}{} of {}", if self.varies { "up to " } else { "" }, self.count, self.rows)
    }

    pub fn are_most(self) -> bool {
        2 * self.count >= self.rows
    }
}

impl fmt::Display for Claim {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NotTested => f.write_str("not tested"),
            Self::Nowhere => f.write_str("none"),
            Self::Works { range, skips: None } => f.write_str(range),
            Self::Works { range, skips: Some(skips) } => write!(f, "{range} ({skips})"),
        }
    }
}

impl fmt::Display for Skips {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} skipped", self.share())
    }
}

impl Score {
    pub fn works(self) -> Option<bool> {
        (self.broken > 0 || (self.working > 0 && self.unknown == 0)).then_some(self.broken == 0)
    }

    pub fn is_as_expected(self) -> bool {
        self.works().is_some() && self.surprises + self.unknown == 0
    }

    pub fn unexpected_failures(self) -> usize {
        self.broken - self.known
    }

    pub fn rows(self) -> usize {
        self.working + self.broken + self.unknown + self.skipped
    }

    pub fn and(self, other: Self) -> Self {
        Self {
            working: self.working + other.working,
            broken: self.broken + other.broken,
            unknown: self.unknown + other.unknown,
            skipped: self.skipped + other.skipped,
            known: self.known + other.known,
            surprises: self.surprises + other.surprises,
            warnings: self.warnings + other.warnings,
            marked_inputs: self.marked_inputs + other.marked_inputs,
            pods_blocked: self.pods_blocked + other.pods_blocked,
        }
    }
}

impl Row<'_> {
    /// Whether it works on one column and not on another.
    pub fn differs(&self) -> bool {
        [true, false]
            .iter()
            .all(|works| self.cells.iter().flatten().any(|cell| cell.status.works() == Some(*works)))
    }

    pub fn fails(&self) -> bool {
        self.cells.iter().flatten().any(|cell| cell.status.works() == Some(false))
    }

    pub fn fails_everywhere(&self) -> bool {
        self.cells.iter().all(|cell| cell.is_some_and(|cell| cell.status.works() == Some(false)))
    }

    pub fn works_on(&self) -> String {
        works_on(self.cells.iter().flatten().filter_map(|cell| Some((&cell.column, cell.status.works()?))))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::results::sample::grid;

    const VERSIONS: [&str; 5] = ["1.20.0", "1.21.0", "1.22.0", "1.23.0", "1.24.0"];

    fn verdicts(results: &Results) -> Vec<String> {
        results
            .scores()
            .verdicts()
            .iter()
            .map(|(column, works)| format!("{column} {works}"))
            .collect()
    }

    #[test]
    fn one_failure_settles_a_column_and_an_error_leaves_it_open() {
        let results = grid(&VERSIONS, &[("a", "PPPES"), ("b", "PKEFS")]);
        assert_eq!(verdicts(&results), ["1.20.0 true", "1.21.0 false", "1.23.0 false"]);
    }

    #[test]
    fn a_missing_cell_leaves_a_suite_open_but_not_an_input_whose_objects_differ() {
        let mut results = grid(&VERSIONS[..3], &[("a", "PP."), ("b", "P..")]);
        assert_eq!(verdicts(&results), ["1.20.0 true"]);
        results.suites[0].install = true;
        assert_eq!(verdicts(&results), ["1.20.0 true", "1.21.0 true"]);
    }

    #[test]
    fn an_install_that_helm_could_not_finish_is_not_claimed() {
        let mut results = grid(&VERSIONS[..2], &[("it installs", "PS"), ("a", "PP"), ("b", "SS")]);
        results.suites[0].install = true;
        results.suites[0].tests = vec![crate::results::TestInfo { name: "it installs".into(), description: None }];
        assert_eq!(verdicts(&results), ["1.20.0 true"]);
    }

    #[test]
    fn a_row_differs_and_works_by_its_verdicts_alone() {
        let results = grid(&VERSIONS, &[("a", "PPSPF"), ("b", "PESP.")]);
        let rows = &results.sections()[0].rows;
        assert_eq!((rows[0].differs(), rows[0].works_on()), (true, "1.20–1.21, 1.23".to_owned()));
        assert_eq!((rows[1].differs(), rows[1].works_on()), (false, "1.20, 1.23".to_owned()));
    }

    #[test]
    fn a_claim_says_what_was_skipped_on_its_own_versions() {
        let claim = |rows: &[(&str, &str)]| grid(&VERSIONS[..2], rows).scores().claim().to_string();
        assert_eq!(claim(&[("a", "PP"), ("b", "SS"), ("c", "SS")]), "1.20–1.21 (2 of 3 skipped)");
        assert_eq!(claim(&[("a", "PP"), ("b", "SP")]), "1.20–1.21 (up to 1 of 2 skipped)");
        assert_eq!(claim(&[("a", "FP"), ("b", "SP")]), "1.21");
        assert_eq!([claim(&[("a", "SE")]), claim(&[("a", "SF")])], ["not tested", "none"]);
    }
}
