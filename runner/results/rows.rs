//! Lines up the rows that each column found for one job.

use std::collections::{BTreeMap, HashMap, HashSet};

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::{Cell, Status};
use crate::judge::{Rule, judge_exit_code};

/// What one job gave on one column.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Entry {
    Rows(Vec<FoundRow>),
    /// The job gave no rows of its own, so this stands for any that other columns have.
    Whole(Box<Cell>),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, derive_more::From)]
#[serde(from = "(Cell, bool)", into = "(Cell, bool)")]
pub struct FoundRow {
    pub cell: Cell,
    /// The other rows say all that this one does, so it is shown only if another column needs it.
    pub incidental: bool,
}

/// What each job has given on one column so far, over all its attempts.
#[derive(Default)]
pub struct Entries(pub(super) BTreeMap<usize, Entry>);

impl Entries {
    pub fn record(&mut self, job: usize, entry: Entry) {
        let entry = match self.0.remove(&job) {
            Some(earlier) => entry.retry_of(earlier),
            None => entry,
        };
        self.0.insert(job, entry);
    }

    /// Puts the warnings on the job's own row if that passed, and else on the last row that is shown.
    pub(super) fn warn(&mut self, job: usize, warnings: &[String]) {
        let cell = match self.0.get_mut(&job) {
            Some(Entry::Whole(cell)) => cell,
            Some(Entry::Rows(rows)) => {
                let last = rows.iter_mut().rfind(|row| !row.incidental || row.cell.status == Status::Passed);
                let Some(row) = last else { return };
                row.incidental = false;
                &mut row.cell
            }
            None => return,
        };
        cell.warnings.extend_from_slice(warnings);
    }

    pub fn contains(&self, job: usize) -> bool {
        self.0.contains_key(&job)
    }

    pub fn has_status(&self, job: usize, status: Status) -> bool {
        self.0.get(&job).is_some_and(|entry| entry.has_status(status))
    }

    pub fn cells(&self) -> impl Iterator<Item = &Cell> {
        self.0.values().flat_map(Entry::cells)
    }
}

impl From<FoundRow> for (Cell, bool) {
    fn from(row: FoundRow) -> Self {
        (row.cell, row.incidental)
    }
}

impl Entry {
    pub fn cells(&self) -> Vec<&Cell> {
        match self {
            Self::Rows(rows) => rows.iter().filter(|row| !row.incidental).map(|row| &row.cell).collect(),
            Self::Whole(cell) => vec![cell],
        }
    }

    pub(super) fn first(&self) -> Option<&Cell> {
        self.all().next()
    }

    /// Every cell, even of incidental rows.
    pub(super) fn all(&self) -> impl Iterator<Item = &Cell> {
        let whole = if let Self::Whole(cell) = self { Some(&**cell) } else { None };
        self.rows().iter().map(|row| &row.cell).chain(whole)
    }

    pub(super) fn rows(&self) -> &[FoundRow] {
        if let Self::Rows(rows) = self { rows } else { &[] }
    }

    fn has_status(&self, status: Status) -> bool {
        self.cells().iter().any(|cell| cell.status == status)
    }

    pub fn each_cell(&mut self, mut change: impl FnMut(&mut Cell)) {
        match self {
            Self::Rows(rows) => rows.iter_mut().for_each(|row| change(&mut row.cell)),
            Self::Whole(cell) => change(cell),
        }
    }

    /// Names that differed only in a secret must still be two rows.
    pub(super) fn redact(&mut self) {
        let mut seen = HashMap::<String, usize>::new();
        self.each_cell(|cell| {
            cell.redact();
            let count = seen.entry(cell.test.clone()).or_default();
            *count += 1;
            if *count > 1 {
                cell.test += &format!(" #{count}");
            }
        });
    }

    /// An error says nothing about the test, so it does not replace an earlier failure.
    fn retry_of(mut self, mut earlier: Self) -> Self {
        if let Self::Whole(error) = &self
            && error.status == Status::Error
            && earlier.has_status(Status::Failed)
        {
            earlier.each_cell(|cell| cell.attempts.extend((cell.status == Status::Failed).then(|| Cell::clone(error))));
            return earlier;
        }
        let is_whole = matches!(earlier, Self::Whole(_));
        let before = earlier.cells();
        let by_name: HashMap<&str, &Cell> = before.iter().map(|cell| (&*cell.test, *cell)).collect();
        let retried: HashSet<String> = self.all().map(|cell| cell.test.clone()).collect();
        self.each_cell(|cell| {
            if let Some(old) = by_name.get(&*cell.test).or(before.first().filter(|_| is_whole)) {
                cell.add_earlier_attempt(old);
            }
        });
        if let Self::Rows(rows) = &mut self {
            rows.iter_mut().for_each(|row| row.incidental &= row.cell.status != Status::Flaky);
            // A failure that the retry did not run again stands.
            let dropped = before.iter().filter(|old| old.status == Status::Failed && !retried.contains(&old.test));
            rows.extend(dropped.map(|old| FoundRow { cell: Cell::clone(old), incidental: false }));
        }
        self
    }
}

/// A crash may leave tests out of a report whose other failures are all marked. Only the other columns show that.
fn with_missing_tests(entries: &[Entry]) -> Vec<Entry> {
    let reported = entries.iter().flat_map(Entry::rows).filter(|row| !row.incidental).map(|row| &row.cell);
    let all: HashSet<&str> = reported.filter(|cell| cell.status != Status::Skipped).map(|cell| &*cell.test).collect();
    let mut entries = entries.to_vec();
    for entry in &mut entries {
        let Entry::Rows(rows) = entry else { continue };
        let missing = all.len() - rows.iter().filter(|row| all.contains(&*row.cell.test)).count().min(all.len());
        let command_row = rows.iter_mut().find(|row| row.cell.rule == Some(Rule::MarkedTestFailed));
        if let Some((row, ruling)) = command_row.filter(|_| missing > 0).zip(judge_exit_code([].into_iter(), missing)) {
            (row.cell.status, row.cell.rule, row.cell.message) =
                (ruling.rule.status(), Some(ruling.rule), ruling.message);
            row.incidental = false;
        }
    }
    entries
}

/// One cell for each row and column, row by row.
pub(super) fn line_up(entries: &[Entry]) -> Vec<Cell> {
    let entries = &with_missing_tests(entries);
    let shown = entries.iter().flat_map(Entry::rows).filter(|row| !row.incidental);
    let names: Vec<&str> = shown.map(|row| &*row.cell.test).unique().collect();
    if names.is_empty() {
        return entries.iter().flat_map(Entry::cells).cloned().collect();
    }
    let by_name = |entry| Entry::all(entry).map(|cell| (&*cell.test, cell)).collect::<HashMap<_, _>>();
    let columns: Vec<_> = entries.iter().map(|entry| (entry, by_name(entry))).collect();
    let cell = |name: &str, entry: &Entry, cells: &HashMap<&str, &Cell>| match (entry, cells.get(name)) {
        (Entry::Whole(cell), _) => Some(Cell { test: name.to_owned(), ..Cell::clone(cell) }),
        (Entry::Rows(_), Some(cell)) => Some(Cell::clone(cell)),
        (Entry::Rows(rows), None) => rows.first().map(|like| Cell::filler(&like.cell, name)),
    };
    let places = names.iter().cartesian_product(&columns);
    places.filter_map(|(name, (entry, cells))| cell(name, entry, cells)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::results::sample::{cell, rows, shown};

    fn whole(version: &str, status: Status) -> Entry {
        Entry::Whole(Box::new(cell("job", version, status)))
    }

    #[test]
    fn a_row_that_a_column_lacks_is_skipped_there_and_a_fault_stands_for_every_row() {
        let entries = [
            rows("1.20.0", &[("a", Status::Passed)]),
            rows("1.21.0", &[("b", Status::Failed)]),
            whole("1.22.0", Status::Error),
        ];
        let cells = line_up(&entries);
        assert_eq!(shown(&cells)[..3], ["a 1.20.0 passed", "a 1.21.0 skipped", "a 1.22.0 error"]);
        assert_eq!(shown(&cells)[3..], ["b 1.20.0 skipped", "b 1.21.0 failed", "b 1.22.0 error"]);
        assert_eq!(cells.iter().filter(|cell| cell.is_filler).count(), 2);
    }

    #[test]
    fn an_incidental_row_is_shown_only_if_another_column_needs_it() {
        let quiet = || rows("1.20.0", &[("a", Status::Passed), ("(job)", Status::Passed)]);
        assert_eq!(shown(&line_up(&[quiet()])), ["a 1.20.0 passed"]);
        let cells = line_up(&[quiet(), rows("1.21.0", &[("job", Status::Failed)])]);
        assert_eq!(shown(&cells)[2..], ["job 1.20.0 passed", "job 1.21.0 failed"]);
    }

    #[test]
    fn with_no_rows_anywhere_the_job_is_its_own_row() {
        let cells = line_up(&[whole("1.20.0", Status::Skipped), whole("1.21.0", Status::Error)]);
        assert_eq!(shown(&cells), ["job 1.20.0 skipped", "job 1.21.0 error"]);
    }

    #[test]
    fn a_pass_is_flaky_after_a_failure_but_not_after_an_error() {
        let retry = || rows("1.20.0", &[("a", Status::Passed), ("b", Status::Passed)]);
        let after_failure = retry().retry_of(rows("1.20.0", &[("a", Status::Failed), ("b", Status::Passed)]));
        assert_eq!(shown(after_failure.cells()), ["a 1.20.0 flaky", "b 1.20.0 passed"]);
        let after_error = retry().retry_of(whole("1.20.0", Status::Error));
        assert_eq!(shown(after_error.cells()), ["a 1.20.0 passed", "b 1.20.0 passed"]);
        assert_eq!(shown(&after_error.cells()[0].attempts), ["job 1.20.0 error"]);
    }

    #[test]
    fn a_failure_stands_if_its_retry_breaks_down_or_leaves_it_out() {
        let first = || rows("1.20.0", &[("a", Status::Failed)]);
        let broken = whole("1.20.0", Status::Error).retry_of(first());
        assert_eq!(shown(broken.cells()), ["a 1.20.0 failed"]);
        assert_eq!(shown(&broken.cells()[0].attempts), ["job 1.20.0 error"]);
        let partial = rows("1.20.0", &[("b", Status::Passed)]).retry_of(first());
        assert_eq!(shown(partial.cells()), ["b 1.20.0 passed", "a 1.20.0 failed"]);
    }
}
