//! What has changed since an earlier run.

use std::collections::HashMap;

use crate::{
    model::Column,
    results::{Cell, Results},
};

#[derive(Debug, Default)]
pub struct Comparison<'a> {
    /// Cells that worked, and do not.
    pub regressions: Vec<&'a Cell>,
    pub fixes: Vec<&'a Cell>,
    pub new_versions: Vec<NewVersion<'a>>,
    /// Cells that worked, and now have no verdict.
    pub lost: usize,
}

#[derive(Debug)]
pub struct NewVersion<'a> {
    pub column: &'a Column,
    /// The patch release that it was compared with, if it replaces one.
    pub replaces: Option<&'a Column>,
}

impl<'a> Comparison<'a> {
    pub fn of(now: &'a Results, earlier: &'a Results) -> Self {
        let mut comparison = Self::default();
        let mut counterparts = HashMap::new();
        for column in now.columns() {
            let similar = earlier.columns().into_iter().filter(|old| differ_only_in_patch(old, column));
            let old = similar.max_by_key(|old| (*old == column, *old < column, *old));
            comparison
                .new_versions
                .extend((old != Some(column)).then_some(NewVersion { column, replaces: old }));
            counterparts.insert(column, old);
        }
        let mut before: HashMap<_, _> = earlier
            .results
            .iter()
            .map(|cell| ((&cell.suite, &cell.test, &cell.column), (cell, false)))
            .collect();
        for cell in &now.results {
            let column = counterparts.get(&cell.column).copied().flatten();
            let Some((old, has_verdict)) = column.and_then(|column| before.get_mut(&(&cell.suite, &cell.test, column)))
            else {
                continue;
            };
            *has_verdict |= cell.status.works().is_some();
            match (old.status.works(), cell.status.works()) {
                (Some(true), Some(false)) => comparison.regressions.push(cell),
                (Some(false), Some(true)) => comparison.fixes.push(cell),
                _ => {}
            }
        }
        comparison.lost = before
            .values()
            .filter(|(old, has_verdict)| !has_verdict && old.status.works() == Some(true))
            .count();
        comparison
    }
}

/// The same column but for its patch releases.
fn differ_only_in_patch(a: &Column, b: &Column) -> bool {
    let minors = |column: &Column| (column.upgraded_from.map(|from| from.minor), column.version.release.minor);
    (minors(a), a.provider, &a.name) == (minors(b), b.provider, &b.name)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::results::sample::grid;

    fn names(cells: &[&Cell]) -> Vec<String> {
        cells.iter().map(|cell| format!("{} {}", cell.test, cell.column)).collect()
    }

    #[test]
    fn only_a_change_of_verdict_is_a_regression_or_a_fix() {
        let earlier =
            grid(&["1.30.0"], &[("breaks", "P"), ("marked", "P"), ("mended", "K"), ("still", "F"), ("unknown", "E")]);
        let now =
            grid(&["1.30.0"], &[("breaks", "F"), ("marked", "K"), ("mended", "P"), ("still", "F"), ("unknown", "P")]);
        let comparison = Comparison::of(&now, &earlier);
        assert_eq!(names(&comparison.regressions), ["breaks 1.30.0", "marked 1.30.0"]);
        assert_eq!(names(&comparison.fixes), ["mended 1.30.0"]);
        assert_eq!((comparison.lost, comparison.new_versions.len()), (0, 0));
    }

    #[test]
    fn a_new_patch_is_compared_with_the_one_before_it_and_a_new_minor_with_nothing() {
        let earlier = grid(&["1.30.0", "1.30.2", "1.30.9"], &[("t", "FPF")]);
        let now = grid(&["1.30.3", "1.31.0"], &[("t", "FF")]);
        let comparison = Comparison::of(&now, &earlier);
        assert_eq!(names(&comparison.regressions), ["t 1.30.3"]);
        let replaced: Vec<_> = comparison.new_versions.iter().map(|new| new.replaces.map(Column::id)).collect();
        assert_eq!(replaced, [Some("1.30.2".to_owned()), None]);
    }

    #[test]
    fn a_pass_that_no_longer_has_a_verdict_is_counted_as_lost() {
        let earlier = grid(&["1.30.0"], &[("a", "P"), ("b", "P"), ("c", "P"), ("d", "F")]);
        let now = grid(&["1.30.0"], &[("a", "E"), ("b", "S"), ("d", "E")]);
        let comparison = Comparison::of(&now, &earlier);
        assert_eq!((comparison.lost, comparison.regressions.len()), (3, 0));
    }
}
