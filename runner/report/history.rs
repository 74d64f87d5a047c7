//! What has changed since a baseline, in words.

use super::text::{counted, one_line};
use crate::results::{Cell, Comparison};

/// Each heading with its lines. A test is one line, however many columns it changed on.
pub fn changes(comparison: &Comparison<'_>) -> Vec<(String, Vec<String>)> {
    let by_row = |cells: &[&Cell]| {
        let rows = cells.chunk_by(|a, b| (&a.suite, &a.test) == (&b.suite, &b.test));
        let line = |row: &[&Cell]| {
            let columns: Vec<String> = row.iter().map(|cell| cell.column.to_string()).collect();
            one_line(&format!("{}/{} on {}", row[0].suite, row[0].test, columns.join(", ")))
        };
        rows.map(line).collect::<Vec<_>>()
    };
    let versions = comparison.new_versions.iter().map(|(column, replaced)| match replaced {
        Some(old) => format!("{column}, compared with {old}"),
        None => column.to_string(),
    });
    let fixes = format!("{} fix{}", comparison.fixes.len(), if comparison.fixes.len() == 1 { "" } else { "es" });
    let mut parts = vec![
        (counted(comparison.regressions.len(), "regression"), by_row(&comparison.regressions)),
        (fixes, by_row(&comparison.fixes)),
        (counted(comparison.new_versions.len(), "new version"), versions.collect()),
    ];
    parts.extend(
        (comparison.lost > 0)
            .then(|| (format!("{} that worked, now without a verdict", counted(comparison.lost, "cell")), Vec::new())),
    );
    parts
}
