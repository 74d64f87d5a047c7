//! What starts and stops working from one release to the next.

use std::collections::{BTreeMap, HashMap};

use super::{Cell, Results};
use crate::model::Column;

pub struct VersionChange<'a> {
    pub from: &'a Column,
    pub to: &'a Column,
    /// `starts` and `stops` are cells of `to`.
    pub starts: Vec<&'a Cell>,
    pub stops: Vec<&'a Cell>,
}

impl Results {
    /// Oldest first. A cell is compared with the last one that has a verdict, on the same kind of cluster.
    pub fn version_changes(&self) -> Vec<VersionChange<'_>> {
        let mut changes = BTreeMap::new();
        for row in self.sections().iter().flat_map(|section| &section.rows) {
            let mut last: HashMap<_, &Cell> = HashMap::new();
            let has_verdict = |cell: &&Cell| cell.column.is_plain() && cell.status.works().is_some();
            for cell in row.cells.iter().flatten().copied().filter(has_verdict) {
                let before =
                    last.insert((cell.column.provider, cell.column.simulated_nodes, &cell.column.profile), cell);
                let Some(before) = before.filter(|old| old.status.works() != cell.status.works()) else { continue };
                let (from, to) = (&before.column, &cell.column);
                let empty = VersionChange { from, to, starts: Vec::new(), stops: Vec::new() };
                let change = changes.entry((to, from)).or_insert(empty);
                if cell.status.works() == Some(true) { change.starts.push(cell) } else { change.stops.push(cell) }
            }
        }
        changes.into_values().collect()
    }
}

#[cfg(test)]
mod tests {
    use crate::results::sample::grid;

    #[test]
    fn a_change_across_a_skip_names_both_its_ends() {
        let results = grid(&["1.20.0", "1.21.0", "1.22.0"], &[("a", "PKK"), ("b", "KPK"), ("c", "PSF"), ("d", "PEP")]);
        let changes = results.version_changes();
        let shown = changes
            .iter()
            .map(|one| format!("{} {} +{} -{}", one.from, one.to, one.starts.len(), one.stops.len()));
        assert_eq!(Vec::from_iter(shown), ["1.20.0 1.21.0 +1 -1", "1.20.0 1.22.0 +0 -1", "1.21.0 1.22.0 +0 -1"]);
    }
}
