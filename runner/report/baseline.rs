//! What has changed since a baseline, in words.

use itertools::Itertools;

use super::{counted, one_line, text::prefixed};
use crate::{
    compare::{Comparison, NewVersion},
    results::Cell,
};

/// Headings, each with its lines. A test is one line, however many columns it changed on.
pub(super) fn changes(comparison: &Comparison<'_>) -> Vec<(String, Vec<String>)> {
    let Comparison { regressions, fixes, new_versions, lost } = comparison;
    let line = |row: &[&Cell]| {
        let columns = row.iter().map(|cell| &cell.column).join(", ");
        one_line(&format!("{}/{} on {columns}", row[0].suite, row[0].test))
    };
    let by_row = |cells: &[&Cell]| cells.chunk_by(|a, b| a.row() == b.row()).map(line).collect_vec();
    let version = |new: &NewVersion<'_>| format!("{}{}", new.column, prefixed(", compared with ", new.replaces));
    let mut lists = vec![
        (counted(regressions.len(), "regression"), by_row(regressions)),
        (format!("{} fix{}", fixes.len(), if fixes.len() == 1 { "" } else { "es" }), by_row(fixes)),
        (counted(new_versions.len(), "new version"), new_versions.iter().map(version).collect()),
    ];
    if *lost > 0 {
        lists.push((format!("{} that worked, now without a verdict", counted(*lost, "cell")), Vec::new()));
    }
    lists
}
