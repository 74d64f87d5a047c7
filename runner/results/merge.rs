//! Joins shards, and separate runs, into one table. A missing shard or a conflict is an error.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use itertools::Itertools;

use super::{Cell, Entry, FORMAT, Results, RowId, SuiteInfo, reuse::lists_for, rows::line_up};
use crate::{
    judge::Rule,
    model::{Column, Problem},
};

/// Each part comes with the name of its file.
pub fn merge(mut parts: Vec<(String, Results)>) -> Result<Results, Problem> {
    check_shards(&parts)?;
    let denied: Vec<_> = parts.iter_mut().flat_map(|(_, part)| part.remove_deny_rows()).collect();
    let mut merged = Results { format: FORMAT, ..Results::default() };
    let mut entries: BTreeMap<&str, BTreeMap<&Column, &Entry>> = BTreeMap::new();
    let mut cells: Vec<(&str, Cell)> = Vec::new();
    for (file, part) in &parts {
        let columns = part.columns();
        if let Some(Cell { column, .. }) = part.results.iter().find(|cell| !columns.contains(&&cell.column)) {
            return Err(Problem::new(format!("{file} has a result for {column}, which is not among its `clusters`")));
        }
        merged.add_run_info(part);
        let mut lined_up_later = BTreeSet::new();
        for entry in part.shard.iter().flat_map(|shard| &shard.entries) {
            let Some(Cell { suite, column, .. }) = entry.first() else { continue };
            lined_up_later.insert(suite);
            if let Some(copy) = entries.entry(suite).or_default().insert(column, entry) {
                cells.extend(copy.cells().into_iter().map(|cell| ("another copy of that shard", cell.clone())));
            }
        }
        let complete = part.results.iter().filter(|cell| !lined_up_later.contains(&cell.suite));
        cells.extend(complete.map(|cell| (file.as_str(), cell.clone())));
    }
    for by_column in entries.into_values() {
        let lined_up = line_up(&by_column.into_values().cloned().collect_vec());
        cells.extend(lined_up.into_iter().map(|cell| ("a shard", cell)));
    }
    merged.clusters.sort_by(|a, b| a.column.cmp(&b.column));
    merged.started_at = parts.iter().filter_map(|(_, part)| part.started_at.clone()).min();
    merged.results = in_order(without_repeats(cells)?, &merged.suites);
    merged.row_lists = lists_for(&merged.results, parts.iter().flat_map(|(_, part)| part.row_lists.clone()));
    merged.deny(denied);
    Ok(merged)
}

impl Results {
    fn add_run_info(&mut self, part: &Self) {
        self.unreachable_sources.extend(part.unreachable_sources.clone());
        for cluster in &part.clusters {
            match self.clusters.iter_mut().find(|known| known.column == cluster.column) {
                None => self.clusters.push(cluster.clone()),
                Some(known) => known.record.absorb(cluster.record.clone()),
            }
        }
        for suite in &part.suites {
            match self.suites.iter_mut().find(|known| known.name == suite.name) {
                None => self.suites.push(suite.clone()),
                Some(known) => {
                    let names: BTreeSet<String> = known.tests.iter().map(|test| test.name.clone()).collect();
                    known.tests.extend(suite.tests.iter().filter(|test| !names.contains(&test.name)).cloned());
                }
            }
        }
    }
}

fn check_shards(parts: &[(String, Results)]) -> Result<(), Problem> {
    let mut runs: BTreeMap<(&str, usize), BTreeSet<usize>> = BTreeMap::new();
    for (file, info) in parts.iter().filter_map(|(file, part)| Some((file, part.shard.as_ref()?))) {
        if !info.shard.is_valid() {
            return Err(Problem::new(format!("{file} says that it is shard {}, which cannot be", info.shard)));
        }
        runs.entry((&info.plan, info.shard.count)).or_default().insert(info.shard.index);
    }
    for ((_, count), present) in &runs {
        let missing = (1..=*count).filter(|index| !present.contains(index));
        let missing = missing.map(|index| format!("{index}/{count}")).join(", ");
        if !missing.is_empty() {
            let hint = match runs.len() {
                1 => "give the results of every shard; a smaller table would hide what they found",
                _ => "these shards are from different plans: each must have the same suites, flags, matrix.lock and N",
            };
            return Err(Problem::new(format!("missing shards: {missing}")).hint(hint));
        }
    }
    Ok(())
}

fn without_repeats(mut cells: Vec<(&str, Cell)>) -> Result<Vec<Cell>, Problem> {
    // Each shard makes clean runs of its own, and what one has found unstable must not be hidden by another's skip.
    cells.sort_by_key(|(_, cell)| cell.rule != Some(Rule::Unstable));
    let mut seen = HashMap::new();
    let mut kept = Vec::new();
    for (file, cell) in cells {
        match seen.insert((cell.row(), cell.column.clone()), (file, cell.status)) {
            None => kept.push(cell),
            Some((_, status)) if status == cell.status => {}
            Some((other, earlier)) => {
                let (name, Cell { column, status, .. }) = (format!("{}/{}", cell.suite, cell.test), cell);
                let message =
                    format!("conflicting cells: {name:?} on {column} is {earlier} in {other}, and {status} in {file}");
                return Err(Problem::new(message).hint("leave out the run that is out of date"));
            }
        }
    }
    Ok(kept)
}

/// Row by row: suites and tests as they were planned, and any others as they came.
fn in_order(mut cells: Vec<Cell>, suites: &[SuiteInfo]) -> Vec<Cell> {
    let names = suites.iter().map(|suite| &suite.name).chain(cells.iter().map(|cell| &cell.suite));
    let suite_ranks: HashMap<String, usize> = names.unique().cloned().zip(0..).collect();
    let planned = suites.iter().filter(|suite| suite.tests.len() > 1);
    let faults = cells
        .iter()
        .filter(|cell| suites.iter().any(|suite| suite.faults && suite.name == cell.suite));
    let rows = planned.flat_map(|suite| suite.tests.iter().map(|test| RowId::new(&suite.name, &test.name)));
    let row_ranks: HashMap<RowId, usize> = rows
        .chain(faults.map(Cell::row).sorted())
        .chain(cells.iter().map(Cell::row))
        .unique()
        .zip(0..)
        .collect();
    cells.sort_by_cached_key(|cell| (suite_ranks.get(&cell.suite), row_ranks.get(&cell.row()), cell.column.clone()));
    cells
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::results::{ClusterInfo, Shard, ShardInfo, Status, TestInfo, sample::column};

    const STATUSES: [Status; 4] = [Status::Passed, Status::Failed, Status::Skipped, Status::Error];

    /// A suite with a test for each row of `grid` but the last, which says what rows a command finds.
    fn run(grid: &[Vec<usize>], shard: Shard) -> Results {
        let columns = (0..grid[0].len()).map(|index| column(&format!("1.{}.0", 20 + index))).collect_vec();
        let entry = |unit: usize, index: usize| {
            let (pick, column) = (grid[unit][index], &columns[index]);
            let found = |row| (Cell::new("command", &format!("r{row}"), column, STATUSES[row]), row == 0).into();
            let test = (Cell::new("suite", &format!("t{unit}"), column, STATUSES[pick]), false);
            match unit + 1 == grid.len() {
                false => Entry::Rows(vec![test.into()]),
                true if pick == 0 => Entry::Whole(Box::new(Cell::new("command", "r0", column, Status::Error))),
                true => Entry::Rows((0..=pick).rev().map(found).collect()),
            }
        };
        let owned = |unit| (0..columns.len()).filter(|index| shard.owns(*index, columns.len(), unit)).collect_vec();
        let job = |unit| owned(unit).into_iter().map(|index| entry(unit, index)).collect();
        let jobs: Vec<Vec<Entry>> = (0..grid.len()).map(job).collect();
        let used: BTreeSet<usize> = (0..grid.len()).flat_map(owned).collect();
        let suite = |name: &str, tests: Vec<String>| SuiteInfo {
            name: name.into(),
            tests: tests.into_iter().map(|name| TestInfo { name, description: None }).collect(),
            ..SuiteInfo::default()
        };
        let entries = jobs[grid.len() - 1].clone();
        Results {
            format: FORMAT,
            shard: (shard != Shard::WHOLE).then(|| ShardInfo { shard, plan: "a".into(), entries }),
            clusters: used.into_iter().map(|index| ClusterInfo::new(columns[index].clone())).collect(),
            suites: vec![
                suite("suite", (1..grid.len()).map(|unit| format!("t{}", unit - 1)).collect()),
                suite("command", vec!["r0".into()]),
            ],
            results: jobs.iter().flat_map(|entries| line_up(entries)).collect(),
            ..Results::default()
        }
    }

    fn grids() -> impl Strategy<Value = Vec<Vec<usize>>> {
        (1..6usize).prop_flat_map(|columns| prop::collection::vec(prop::collection::vec(0..4usize, columns), 2..7))
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn any_number_of_shards_merges_to_one_run_and_none_can_be_left_out(grid in grids(), count in 2..40usize, first in 0..40usize) {
            let saved = |index| serde_json::to_string(&run(&grid, Shard { index, count })).unwrap();
            let mut parts: Vec<_> = (1..=count).map(|index| (String::new(), serde_json::from_str(&saved(index)).unwrap())).collect();
            parts.rotate_left(first % count);
            prop_assert_eq!(merge(parts.clone()).unwrap(), run(&grid, Shard::WHOLE));
            prop_assert!(merge(parts[1..].to_vec()).unwrap_err().message.starts_with("missing shards"));
        }
    }

    #[test]
    fn a_test_that_any_part_finds_unstable_stays_so() {
        let part = |rule| {
            let mut results = run(&[vec![2], vec![1]], Shard::WHOLE);
            results.results[0].rule = Some(rule);
            (String::new(), results)
        };
        for rules in [[Rule::NotExercised, Rule::Unstable], [Rule::Unstable, Rule::NotExercised]] {
            assert!(merge(rules.map(part).into()).unwrap().has_unstable_tests());
        }
    }

    #[test]
    fn runs_that_agree_are_joined_and_runs_that_do_not_are_refused() {
        let part = |name: &str, pick| (name.to_owned(), run(&[vec![pick], vec![1]], Shard::WHOLE));
        assert_eq!(merge(vec![part("a", 0), part("b", 0)]).unwrap(), part("", 0).1);
        let conflict = merge(vec![part("a", 0), part("b", 1)]).unwrap_err().message;
        assert_eq!(conflict, r#"conflicting cells: "suite/t0" on 1.20.0 is passed in a, and failed in b"#);
    }
}
