//! What has changed since a baseline, in words.

use super::{counted, one_line};
use crate::{
    compare::{Comparison, NewVersion},
    results::Cell,
};

pub(super) struct ChangeList {
    pub heading: String,
    pub lines: Vec<String>,
}

/// A test is one line, however many columns it changed on.
pub(super) fn changes(comparison: &Comparison<'_>) -> Vec<ChangeList> {
    let by_row = |cells: &[&Cell]| {
        let rows = cells.chunk_by(|a, b| (&a.suite, &a.test) == (&b.suite, &b.test));
        let line = |row: &[&Cell]| {
            let columns: Vec<String> = row.iter().map(|cell| cell.column.to_string()).collect();
            one_line(&format!("{}/{} on {}", row[0].suite, row[0].test, columns.join(", ")))
        };
        rows.map(line).collect::<Vec<_>>()
    };
    let versions = comparison.new_versions.iter().map(|NewVersion { column, replaces }| match replaces {
        Some(old) => format!("{column}, compared with {old}"),
        None => column.to_string(),
    });
    let fixes = format!("{} fix{}", comparison.fixes.len(), if comparison.fixes.len() == 1 { "" } else { "es" });
    let mut lists = vec![
        ChangeList {
            heading: counted(comparison.regressions.len(), "regression"),
            lines: by_row(&comparison.regressions),
        },
        ChangeList { heading: fixes, lines: by_row(&comparison.fixes) },
        ChangeList { heading: counted(comparison.new_versions.len(), "new version"), lines: versions.collect() },
    ];
    if comparison.lost > 0 {
        let heading = format!("{} that worked, now without a verdict", counted(comparison.lost, "cell"));
        lists.push(ChangeList { heading, lines: Vec::new() });
    }
    lists
}
