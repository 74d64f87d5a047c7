//! The hot loops that were seen, whether or not a step looked for them.

use itertools::Itertools;

use super::one_line;
use crate::results::{Cell, Results, works_on};

/// A sentence for each row and process, with the rate on the first version that has the loop.
pub(super) fn loops(results: &Results) -> Vec<String> {
    let mut lines = Vec::new();
    for row in results.sections().iter().flat_map(|section| &section.rows) {
        let cells = || row.cells.iter().flatten();
        let all = cells().flat_map(|cell| {
            cell.writes
                .iter()
                .filter_map(move |one| Some((cell, &one.process, one.hot_loop.as_ref()?)))
        });
        for (Cell { suite, test, .. }, process, found) in all.unique_by(|(_, process, _)| *process) {
            let loops = |cell: &Cell| cell.writes.iter().any(|one| one.process == *process && one.hot_loop.is_some());
            let versions = works_on(cells().map(|cell| (&cell.column, loops(cell))));
            let (object, rate) = (&found.object, found.rate());
            lines.push(one_line(&format!(
                "on {versions}, {process} keeps writing {object} after {suite}/{test}, {rate}"
            )));
        }
    }
    lines
}
