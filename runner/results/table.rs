//! Results laid out as tests against columns.

use std::collections::HashMap;

use super::{Cell, Column, Results, Status, works_on};

pub struct Section<'a> {
    pub suite: &'a str,
    pub description: Option<&'a str>,
    pub install: bool,
    pub rows: Vec<Row<'a>>,
}

pub struct Row<'a> {
    pub test: &'a str,
    /// One for each of the run's columns, in order.
    pub cells: Vec<Option<&'a Cell>>,
}

impl Results {
    pub fn columns(&self) -> Vec<&Column> {
        self.clusters.iter().map(|cluster| &cluster.column).collect()
    }

    /// Suites and tests come in the order of their first cell.
    pub fn sections(&self) -> Vec<Section<'_>> {
        let columns: HashMap<&Column, usize> = self.columns().into_iter().zip(0..).collect();
        let mut sections: Vec<Section<'_>> = Vec::new();
        let (mut suites, mut rows) = (HashMap::new(), HashMap::new());
        for cell in &self.results {
            let section = *suites.entry(&cell.suite).or_insert_with(|| {
                let info = self.suites.iter().find(|suite| suite.name == cell.suite);
                let description = info.and_then(|suite| suite.description.as_deref());
                sections.push(Section {
                    suite: &cell.suite,
                    description,
                    install: info.is_some_and(|suite| suite.install),
                    rows: Vec::new(),
                });
                sections.len() - 1
            });
            let section = &mut sections[section];
            let row = *rows.entry((&cell.suite, &cell.test)).or_insert_with(|| {
                section.rows.push(Row { test: &cell.test, cells: vec![None; self.clusters.len()] });
                section.rows.len() - 1
            });
            if let Some(&column) = columns.get(&cell.column) {
                section.rows[row].cells[column] = Some(cell);
            }
        }
        sections
    }
}

impl Section<'_> {
    /// For each column that tells, whether all of the rows work there.
    pub fn verdicts<'a>(&self, columns: &[&'a Column]) -> Vec<(&'a Column, bool)> {
        let verdict = |index: usize| {
            let statuses = || self.rows.iter().filter_map(move |row| row.cells[index]).map(|cell| cell.status);
            let works = statuses().filter_map(Status::works).reduce(|a, b| a && b)?;
            (!works || statuses().all(|status| status != Status::Error)).then_some(works)
        };
        columns.iter().enumerate().filter_map(|(index, column)| Some((*column, verdict(index)?))).collect()
    }
}

impl Row<'_> {
    pub fn works_on(&self) -> String {
        works_on(self.cells.iter().flatten().filter_map(|cell| Some((&cell.column, cell.status.works()?))))
    }
}
