//! Lines up the rows that each column found for one job.

use std::collections::{HashMap, HashSet};

use serde::{Deserialize, Serialize};

use super::{Cell, Column};

/// What one job gave on one column.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Entry {
    /// Each with whether it adds nothing to the others.
    Rows(Vec<(Cell, bool)>),
    /// The job gave no rows of its own, so this stands for any that other columns have.
    Whole(Box<Cell>),
}

impl Entry {
    pub fn cells(&self) -> Vec<&Cell> {
        self.all().into_iter().filter(|(_, incidental)| !incidental).map(|(cell, _)| cell).collect()
    }

    pub(super) fn first(&self) -> Option<&Cell> {
        self.all().first().map(|(cell, _)| *cell)
    }

    fn all(&self) -> Vec<(&Cell, bool)> {
        match self {
            Self::Rows(rows) => rows.iter().map(|(cell, incidental)| (cell, *incidental)).collect(),
            Self::Whole(cell) => vec![(cell, false)],
        }
    }

    /// Cells recorded before the server gave its version take that too.
    pub fn in_column(mut self, column: &Column) -> Self {
        match &mut self {
            Self::Rows(rows) => rows.iter_mut().for_each(|(cell, _)| cell.column = column.clone()),
            Self::Whole(cell) => cell.column = column.clone(),
        }
        self
    }
}

/// One cell for each row and column, row by row.
pub fn line_up(entries: &[Entry]) -> Vec<Cell> {
    let mut seen = HashSet::new();
    let found = entries.iter().flat_map(|entry| if let Entry::Rows(rows) = entry { &rows[..] } else { &[] });
    let names: Vec<&str> = found
        .filter(|(cell, incidental)| !incidental && seen.insert(&cell.test))
        .map(|(cell, _)| &*cell.test)
        .collect();
    if names.is_empty() {
        return entries.iter().flat_map(Entry::cells).cloned().collect();
    }
    let by_name = |entry| Entry::all(entry).into_iter().map(|(cell, _)| (&*cell.test, cell)).collect::<HashMap<_, _>>();
    let columns: Vec<_> = entries.iter().map(|entry| (entry, by_name(entry))).collect();
    let cell = |name: &str, entry: &Entry, cells: &HashMap<&str, &Cell>| match (entry, cells.get(name)) {
        (Entry::Whole(cell), _) => Some(Cell { test: name.to_owned(), ..Cell::clone(cell) }),
        (Entry::Rows(_), Some(cell)) => Some(Cell::clone(cell)),
        (Entry::Rows(rows), None) => rows.first().map(|(like, _)| Cell::filler(like, name)),
    };
    names.iter().flat_map(|name| columns.iter().filter_map(move |(entry, cells)| cell(name, entry, cells))).collect()
}
