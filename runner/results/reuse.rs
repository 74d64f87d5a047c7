//! `--reuse`: fingerprints a run's cells, and finds an earlier run's cells by their fingerprint.

use std::collections::{BTreeSet, HashMap, HashSet};

use serde::{Deserialize, Serialize};

use super::{Cell, Entry, FoundRow, Results, Status};
use crate::model::Digest;

/// What the cells of one job on one column depend on.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Fingerprints {
    pub plain: Digest,
    /// For a job with a failure, whose cells depend on more.
    pub failing: Digest,
}

/// The rows that one input had on one column. The table alone has lost their order, and may not show them all.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct RowList {
    pub fingerprint: Digest,
    /// Empty if one cell stood for the whole input.
    names: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    incidental: Vec<Cell>,
}

/// The cells of earlier runs, by their fingerprint.
#[derive(Default)]
pub struct EarlierCells {
    cells: HashMap<Digest, HashMap<String, Cell>>,
    lists: HashMap<Digest, RowList>,
    /// The charts that helm could render.
    pub charts: HashSet<Digest>,
    /// Whether `--reuse` was passed.
    pub is_enabled: bool,
}

impl Entry {
    /// Cells that may not be reused get no fingerprint.
    pub(super) fn set_fingerprint(&mut self, Fingerprints { plain, failing }: Fingerprints) {
        let has_failure = self.all().any(|cell| cell.status.works() == Some(false));
        let fingerprint = self.is_reusable().then_some(if has_failure { failing } else { plain });
        self.each_cell(|cell| cell.fingerprint = fingerprint);
    }

    /// `None` if the cells have no fingerprint.
    pub(super) fn row_list(&self) -> Option<RowList> {
        Some(RowList {
            fingerprint: self.first()?.fingerprint?,
            names: self.rows().iter().map(|row| row.cell.test.clone()).collect(),
            incidental: self.rows().iter().filter(|row| row.incidental).map(|row| row.cell.clone()).collect(),
        })
    }

    fn is_reusable(&self) -> bool {
        let may_differ = |cell: &Cell| cell.is_transient || matches!(cell.status, Status::Error | Status::Flaky);
        !self.all().any(may_differ)
    }
}

impl EarlierCells {
    /// Of two runs with the same cell, the one that comes later counts.
    pub fn of(runs: impl IntoIterator<Item = Results>) -> Self {
        let mut earlier = Self::default();
        for Results { started_at, suites, results, row_lists, .. } in runs {
            let mark = |cell: &mut Cell| {
                cell.reused_from.get_or_insert_with(|| started_at.clone().unwrap_or_default());
            };
            earlier.charts.extend(suites.into_iter().flat_map(|suite| suite.charts));
            let mut cells: HashMap<Digest, HashMap<String, Cell>> = HashMap::new();
            for mut cell in results {
                let Some(fingerprint) = cell.fingerprint else { continue };
                mark(&mut cell);
                cells.entry(fingerprint).or_default().insert(cell.test.clone(), cell);
            }
            earlier.cells.extend(cells);
            for mut list in row_lists {
                list.incidental.iter_mut().for_each(mark);
                earlier.lists.insert(list.fingerprint, list);
            }
        }
        earlier
    }

    /// The earlier entry of the job named `test`. With `finds_rows`, the job's rows have names of their own.
    pub fn entry(&self, fingerprint: Digest, test: &str, finds_rows: bool) -> Option<Entry> {
        let cells = self.cells.get(&fingerprint)?;
        let list = if finds_rows { Some(self.lists.get(&fingerprint)?) } else { None };
        let entry = match list.filter(|list| !list.names.is_empty()) {
            None => Entry::Whole(Box::new(Cell { test: test.to_owned(), ..cells.values().next()?.clone() })),
            Some(RowList { names, incidental, .. }) => {
                let row = |name: &String| match incidental.iter().find(|cell| cell.test == *name) {
                    Some(cell) => Some(FoundRow { cell: cell.clone(), incidental: true }),
                    None => Some(FoundRow { cell: cells.get(name)?.clone(), incidental: false }),
                };
                Entry::Rows(names.iter().map(row).collect::<Option<_>>()?)
            }
        };
        entry.is_reusable().then_some(entry)
    }
}

/// The `lists` that any of `cells` belongs to, without repeats.
pub(super) fn lists_for(cells: &[Cell], lists: impl Iterator<Item = RowList>) -> Vec<RowList> {
    let mut wanted: BTreeSet<Digest> = cells.iter().filter_map(|cell| cell.fingerprint).collect();
    lists.filter(|list| wanted.remove(&list.fingerprint)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::results::{
        rows::line_up,
        sample::{cell, rows},
    };

    fn fingerprints(version: &str) -> Fingerprints {
        Fingerprints { plain: Digest::of(version), failing: Digest::of((version, "failing")) }
    }

    /// Fingerprints the entries, and passes them through a results.json.
    fn stored(entries: &mut [Entry]) -> EarlierCells {
        for entry in entries.iter_mut() {
            entry.set_fingerprint(fingerprints(&entry.first().unwrap().column.to_string()));
        }
        let row_lists = entries.iter().filter_map(Entry::row_list).collect();
        let results =
            Results { results: line_up(entries), row_lists, started_at: Some("then".into()), ..Results::default() };
        EarlierCells::of([serde_json::from_str(&serde_json::to_string(&results).unwrap()).unwrap()])
    }

    #[test]
    fn each_column_gets_back_its_own_rows_in_their_order_with_the_hidden_ones() {
        let mut entries = [
            rows("1.20.0", &[("a", Status::Passed), ("b", Status::Passed), ("(job)", Status::Passed)]),
            rows("1.21.0", &[("c", Status::Failed), ("a", Status::Passed), ("(job)", Status::Failed)]),
            Entry::Whole(Box::new(cell("job", "1.22.0", Status::Failed))),
        ];
        let earlier = stored(&mut entries);
        let keys = [fingerprints("1.20.0").plain, fingerprints("1.21.0").failing, fingerprints("1.22.0").failing];
        for (mut entry, key) in entries.into_iter().zip(keys) {
            entry.each_cell(|cell| cell.reused_from = Some("then".into()));
            assert_eq!(earlier.entry(key, "job", true), Some(entry));
        }
        assert_eq!(earlier.entry(fingerprints("1.21.0").plain, "job", true), None);
    }

    #[test]
    fn one_error_or_flaky_row_spoils_its_whole_input() {
        for status in [Status::Error, Status::Flaky] {
            let earlier = stored(&mut [rows("1.20.0", &[("a", Status::Passed), ("b", status)])]);
            let Fingerprints { plain, failing } = fingerprints("1.20.0");
            assert_eq!([plain, failing].map(|key| earlier.entry(key, "job", true)), [None, None]);
        }
    }
}
