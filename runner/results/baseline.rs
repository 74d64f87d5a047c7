//! What has changed since an earlier run.

use std::collections::HashMap;

use super::{Cell, Column, Results};

#[derive(Debug, Default)]
pub struct Comparison<'a> {
    /// Cells that worked, and do not.
    pub regressions: Vec<&'a Cell>,
    pub fixes: Vec<&'a Cell>,
    /// Each with the patch release that it was compared with, if it replaces one.
    pub new_versions: Vec<(&'a Column, Option<&'a Column>)>,
    /// Cells that worked, and now have no verdict.
    pub lost: usize,
}

impl<'a> Comparison<'a> {
    pub fn of(now: &'a Results, earlier: &'a Results) -> Self {
        let mut comparison = Self::default();
        let mut counterparts = HashMap::new();
        for column in now.columns() {
            let kin = earlier.columns().into_iter().filter(|old| is_kin(old, column));
            let old = kin.max_by_key(|old| (*old == column, *old < column, *old));
            comparison.new_versions.extend((old != Some(column)).then_some((column, old)));
            counterparts.insert(column, old);
        }
        let mut before: HashMap<_, _> =
            earlier.results.iter().map(|cell| ((&cell.suite, &cell.test, &cell.column), (cell, false))).collect();
        for cell in &now.results {
            let column = counterparts.get(&cell.column).copied().flatten();
            let Some((old, is_told)) = column.and_then(|column| before.get_mut(&(&cell.suite, &cell.test, column)))
            else {
                continue;
            };
            *is_told |= cell.status.works().is_some();
            match (old.status.works(), cell.status.works()) {
                (Some(true), Some(false)) => comparison.regressions.push(cell),
                (Some(false), Some(true)) => comparison.fixes.push(cell),
                _ => {}
            }
        }
        comparison.lost = before.values().filter(|(old, is_told)| !is_told && old.status.works() == Some(true)).count();
        comparison
    }
}

/// The same column but for its patch releases.
fn is_kin(a: &Column, b: &Column) -> bool {
    let minors = |column: &Column| (column.upgraded_from.map(|from| from.minor), column.version.release.minor);
    (minors(a), a.provider, &a.name) == (minors(b), b.provider, &b.name)
}
