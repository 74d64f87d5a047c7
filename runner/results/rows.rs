//! Lines up the rows that each column found for one job.

use std::collections::{HashMap, HashSet};

use serde::{Deserialize, Serialize};

use super::{Cell, Status};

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

    pub fn each_cell(&mut self, mut change: impl FnMut(&mut Cell)) {
        match self {
            Self::Rows(rows) => rows.iter_mut().for_each(|(cell, _)| change(cell)),
            Self::Whole(cell) => change(cell),
        }
    }

    /// This, as a retry of `earlier`. An error says nothing, so it does not replace a verdict.
    #[must_use]
    pub fn after(mut self, mut earlier: Self) -> Self {
        if let Self::Whole(error) = &self
            && error.status == Status::Error
            && earlier.cells().iter().any(|cell| cell.status == Status::Failed)
        {
            earlier.each_cell(|cell| cell.attempts.extend((cell.status == Status::Failed).then(|| Cell::clone(error))));
            return earlier;
        }
        let (is_whole, before) = (matches!(earlier, Self::Whole(_)), earlier.cells());
        let by_name: HashMap<&str, &Cell> = before.iter().map(|cell| (&*cell.test, *cell)).collect();
        let mut told = HashSet::new();
        self.each_cell(|cell| {
            if let Some(old) = by_name.get(&*cell.test).or(before.first().filter(|_| is_whole)) {
                cell.follow(old);
            }
            told.insert(cell.test.clone());
        });
        if let Self::Rows(rows) = &mut self {
            rows.iter_mut().for_each(|(cell, incidental)| *incidental &= cell.status != Status::Flaky);
            // A failure that the retry did not run again stands.
            let dropped = before.iter().filter(|old| old.status == Status::Failed && !told.contains(&old.test));
            rows.extend(dropped.map(|old| (Cell::clone(old), false)));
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
