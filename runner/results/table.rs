//! Results laid out as tests against columns.

use std::collections::HashMap;

use itertools::Itertools;

use super::{Cell, Results, Status, SuiteInfo, works_on};
use crate::{judge::Rule, model::Column};

pub const MOST_UNFOLDED: usize = 25;

/// The rows of one suite.
#[derive(derive_more::Deref)]
pub struct Section<'a> {
    #[deref]
    suite: SuiteInfo,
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

    /// A cell for each input to `check` and each column on which it got no verdict, though the user expects one.
    pub fn untested_inputs(&self) -> Vec<&Cell> {
        let sections = self.sections();
        let of = |section| (0..self.clusters.len()).filter_map(move |column| Section::untested(section, column));
        sections.iter().flat_map(of).collect()
    }

    /// Suites and tests come in the order of their first cell.
    pub fn sections(&self) -> Vec<Section<'_>> {
        let columns = self.columns();
        let cells: HashMap<_, _> = self.results.iter().map(|cell| (cell.key(), cell)).collect();
        let tests = self.suites.iter().flat_map(|suite| suite.tests.iter().map(move |test| (suite, test)));
        let descriptions: HashMap<_, _> = tests
            .filter_map(|(suite, test)| Some(((&suite.name, &test.name), test.description.as_deref()?)))
            .collect();
        let rows = self.results.iter().map(|cell| (&cell.suite, &cell.test)).unique().map(|(suite, test)| {
            let cells = columns.iter().map(|column| cells.get(&(suite.as_str(), test.as_str(), *column)).copied());
            (suite, Row { test, description: descriptions.get(&(suite, test)).copied(), cells: cells.collect() })
        });
        let mut rows = rows.into_group_map();
        let sections = self.results.iter().map(|cell| &cell.suite).unique().map(|name| {
            let info = self.suites.iter().find(|suite| suite.name == *name).cloned().unwrap_or_default();
            Section { suite: SuiteInfo { name: name.clone(), ..info }, rows: rows.remove(name).unwrap_or_default() }
        });
        sections.collect()
    }
}

impl<'a> Section<'a> {
    pub fn cells(&self, column: usize) -> impl Iterator<Item = &'a Cell> {
        self.rows.iter().filter_map(move |row| row.cells[column])
    }

    /// Whether reports put its failures first, and fold its plain rows.
    pub fn is_long(&self) -> bool {
        self.rows.len() > MOST_UNFOLDED
    }

    pub fn lead_with_failures(&mut self) {
        if self.is_long() || self.faults {
            self.rows.sort_by_key(|row| (!row.fails(), row.is_plain()));
        }
    }

    /// Whether it holds the upgrade, the scenarios or the faults of another section.
    pub fn is_follow_up(&self) -> bool {
        self.upgrade || self.faults || self.has_scenarios()
    }

    pub fn has_scenarios(&self) -> bool {
        self.rows
            .iter()
            .flat_map(|row| row.cells.iter().flatten())
            .any(|cell| cell.scenario.is_some())
    }

    /// With the cells of those columns alone.
    pub fn on_columns(&self, columns: &[usize]) -> Self {
        let narrowed = |row: &Row<'a>| Row { cells: columns.iter().map(|index| row.cells[*index]).collect(), ..*row };
        Self { suite: self.suite.clone(), rows: self.rows.iter().map(narrowed).collect() }
    }

    /// For an input to `check` that was skipped as a whole: the cell that says why.
    pub(super) fn skipped_input(&self, column: usize) -> Option<&'a Cell> {
        let cells = || self.cells(column).filter(|cell| self.install && !cell.is_filler);
        let is_skipped = |cell: &Cell| cell.status == Status::Skipped;
        match cells().find(|cell| self.tests.first().is_some_and(|own| own.name == cell.test)) {
            Some(own) => is_skipped(own).then_some(own),
            None => cells().next().filter(|_| cells().all(is_skipped)),
        }
    }

    /// `skipped_input`, if the user expects a verdict on that column.
    pub fn untested(&self, column: usize) -> Option<&'a Cell> {
        self.skipped_input(column)
            .filter(|cell| cell.rule.is_some_and(Rule::leaves_input_untested))
    }
}

impl Row<'_> {
    /// Whether the row works on one column and not on another.
    pub fn differs(&self) -> bool {
        !self.verdicts().map(|(_, works)| works).all_equal()
    }

    pub fn fails(&self) -> bool {
        self.verdicts().any(|(_, works)| !works)
    }

    pub fn fails_everywhere(&self) -> bool {
        self.cells.iter().all(|cell| cell.is_some_and(|cell| cell.status.works() == Some(false)))
    }

    pub fn works_on(&self) -> String {
        let has_error = self.cells.iter().flatten().any(|cell| cell.status == Status::Error);
        match self.verdicts().map(|(_, works)| works).max() {
            Some(false) if has_error => "none known".to_owned(),
            None if has_error => "unknown".to_owned(),
            _ => works_on(self.verdicts()),
        }
    }

    /// Whether it passes wherever it is, with nothing more to say.
    pub fn is_plain(&self) -> bool {
        self.cells
            .iter()
            .flatten()
            .all(|cell| cell.status == Status::Passed && cell.remarks().next().is_none())
    }

    fn verdicts(&self) -> impl Iterator<Item = (&Column, bool)> {
        self.cells.iter().flatten().filter_map(|cell| Some((&cell.column, cell.status.works()?)))
    }
}

#[cfg(test)]
mod tests {
    use crate::results::sample::grid;

    #[test]
    fn a_row_differs_and_works_by_its_verdicts_alone() {
        let results = grid(&["1.20.0", "1.21.0", "1.22.0", "1.23.0", "1.24.0"], &[("a", "PPSPF"), ("b", "PESP.")]);
        let rows = &results.sections()[0].rows;
        assert_eq!((rows[0].differs(), rows[0].works_on()), (true, "1.20–1.21, 1.23".to_owned()));
        assert_eq!((rows[1].differs(), rows[1].works_on()), (false, "1.20, 1.23".to_owned()));
    }
}
