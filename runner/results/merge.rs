//! Joins shards, and separate runs, into one table. What is missing or at odds is an error.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::{Cell, ClusterInfo, Entry, FORMAT, Results, RowId, SuiteInfo, reuse::lists_for, rows::line_up};
use crate::model::{Column, Problem};

/// Each part comes with the name of its file.
pub fn merge(mut parts: Vec<(String, Results)>) -> Result<Results, Problem> {
    check_shards(&parts)?;
    let denied: Vec<_> = parts.iter_mut().flat_map(|(_, part)| part.drop_denials()).collect();
    let started_at = parts.iter().filter_map(|(_, part)| part.started_at.clone()).min();
    let mut clusters = BTreeMap::new();
    let mut suites = Vec::<SuiteInfo>::new();
    let mut entries: BTreeMap<String, BTreeMap<Column, Entry>> = BTreeMap::new();
    let mut cells: Vec<(&str, Cell)> = Vec::new();
    for (file, part) in &parts {
        for cluster in &part.clusters {
            clusters
                .entry(cluster.column.clone())
                .and_modify(|known: &mut ClusterInfo| known.record.absorb(cluster.record.clone()))
                .or_insert_with(|| cluster.clone());
        }
        if let Some(stray) = part
            .results
            .iter()
            .find(|cell| part.clusters.iter().all(|cluster| cluster.column != cell.column))
        {
            return Err(Problem::new(format!(
                "{file} has a result for {}, which is not among its `clusters`",
                stray.column
            )));
        }
        for suite in &part.suites {
            match suites.iter_mut().find(|known| known.name == suite.name) {
                None => suites.push(suite.clone()),
                Some(known) if known == suite => {}
                Some(known) => {
                    let names: BTreeSet<String> = known.tests.iter().map(|test| test.name.clone()).collect();
                    known.tests.extend(suite.tests.iter().filter(|test| !names.contains(&test.name)).cloned());
                }
            }
        }
        let own = part
            .shard
            .iter()
            .flat_map(|shard| &shard.entries)
            .filter_map(|entry| Some((entry.first()?, entry)));
        let lined_up_later: BTreeSet<&String> = own.clone().map(|(cell, _)| &cell.suite).collect();
        for (cell, entry) in own {
            let earlier = entries.entry(cell.suite.clone()).or_default().insert(cell.column.clone(), entry.clone());
            cells.extend(
                earlier
                    .iter()
                    .flat_map(Entry::cells)
                    .map(|cell| ("another copy of that shard", cell.clone())),
            );
        }
        let settled = part.results.iter().filter(|cell| !lined_up_later.contains(&cell.suite));
        cells.extend(settled.map(|cell| (file.as_str(), cell.clone())));
    }
    for by_column in entries.into_values() {
        cells.extend(
            line_up(&Vec::from_iter(by_column.into_values()))
                .into_iter()
                .map(|cell| ("a shard", cell)),
        );
    }
    let results = in_order(without_repeats(cells)?, &suites);
    let clusters = clusters.into_values().collect();
    let unreachable_sources = parts.iter().flat_map(|(_, part)| part.unreachable_sources.clone()).collect();
    let mut merged = Results {
        format: FORMAT,
        started_at,
        shard: None,
        deny: BTreeSet::new(),
        unreachable_sources,
        clusters,
        suites,
        row_lists: lists_for(&results, parts.iter().flat_map(|(_, part)| part.row_lists.clone())),
        results,
    };
    merged.deny(denied);
    Ok(merged)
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
        let missing: Vec<String> = (1..=*count)
            .filter(|index| !present.contains(index))
            .map(|index| format!("{index}/{count}"))
            .collect();
        if !missing.is_empty() {
            let hint = match runs.len() {
                1 => "give the results of every shard; a smaller table would hide what they found",
                _ => "these shards are from different plans: each must have the same suites, flags, matrix.lock and N",
            };
            return Err(Problem::new(format!("missing shards: {}", missing.join(", "))).hint(hint));
        }
    }
    Ok(())
}

fn without_repeats(cells: Vec<(&str, Cell)>) -> Result<Vec<Cell>, Problem> {
    let mut seen = HashMap::new();
    let mut kept = Vec::new();
    for (file, cell) in cells {
        match seen.insert((cell.row(), cell.column.clone()), (file, cell.status)) {
            None => kept.push(cell),
            Some((_, status)) if status == cell.status => {}
            Some((other, status)) => {
                let name = format!("{}/{}", cell.suite, cell.test);
                let column = &cell.column;
                let message = format!(
                    "conflicting cells: {name:?} on {column} is {status} in {other}, and {} in {file}",
                    cell.status
                );
                return Err(Problem::new(message).hint("leave out the run that is out of date"));
            }
        }
    }
    Ok(kept)
}

/// Row by row: suites and tests as they were planned, and any others as they came.
fn in_order(mut cells: Vec<Cell>, suites: &[SuiteInfo]) -> Vec<Cell> {
    let mut suite_ranks = HashMap::new();
    let mut test_ranks = HashMap::new();
    let has_own_rows = |suite: &&SuiteInfo| suite.tests.len() > 1;
    let planned = suites
        .iter()
        .filter(has_own_rows)
        .flat_map(|suite| suite.tests.iter().map(|test| (&suite.name, &test.name)));
    for name in suites.iter().map(|suite| &suite.name).chain(cells.iter().map(|cell| &cell.suite)) {
        let next = suite_ranks.len();
        suite_ranks.entry(name.clone()).or_insert(next);
    }
    for (suite, test) in planned.chain(cells.iter().map(|cell| (&cell.suite, &cell.test))) {
        let next = test_ranks.len();
        test_ranks.entry(RowId::new(suite, test)).or_insert(next);
    }
    cells.sort_by_cached_key(|cell| {
        (suite_ranks.get(&cell.suite).copied(), test_ranks.get(&cell.row()).copied(), cell.column.clone())
    });
    cells
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::{
        model::{ProviderKind, Version},
        results::{Shard, ShardInfo, Status, TestInfo},
    };

    const STATUSES: [Status; 4] = [Status::Passed, Status::Failed, Status::Skipped, Status::Error];

    /// A suite with a test for each row of `grid` but the last, which says what rows a command finds.
    fn run(grid: &[Vec<usize>], shard: Shard) -> Results {
        let columns: Vec<_> = (20..)
            .take(grid[0].len())
            .map(|minor| Column::new(Version::new(minor, 0).into(), ProviderKind::Native, None))
            .collect();
        let entry = |unit: usize, index: usize| {
            let (pick, column) = (grid[unit][index], &columns[index]);
            let found = |row| (Cell::new("command", &format!("r{row}"), column, STATUSES[row]), row == 0).into();
            match unit + 1 == grid.len() {
                false => {
                    Entry::Rows(vec![(Cell::new("suite", &format!("t{unit}"), column, STATUSES[pick]), false).into()])
                }
                true if pick == 0 => Entry::Whole(Box::new(Cell::new("command", "r0", column, Status::Error))),
                true => Entry::Rows((0..=pick).rev().map(found).collect()),
            }
        };
        let owned = |unit| {
            (0..columns.len())
                .filter(|index| shard.owns(*index, columns.len(), unit))
                .collect::<Vec<_>>()
        };
        let jobs: Vec<Vec<Entry>> = (0..grid.len())
            .map(|unit| owned(unit).into_iter().map(|index| entry(unit, index)).collect())
            .collect();
        let used: BTreeSet<usize> = (0..grid.len()).flat_map(owned).collect();
        let suite = |name: &str, tests: Vec<String>| SuiteInfo {
            helm: None,
            charts: Vec::new(),
            name: name.into(),
            description: None,
            install: false,
            upgrade: false,
            finds_rows: false,
            tests: tests.into_iter().map(|name| TestInfo { name, description: None }).collect(),
        };
        Results {
            row_lists: Vec::new(),
            format: FORMAT,
            started_at: None,
            deny: BTreeSet::new(),
            unreachable_sources: BTreeSet::new(),
            shard: (shard != Shard::WHOLE).then(|| ShardInfo {
                shard,
                plan: "a".into(),
                entries: jobs[grid.len() - 1].clone(),
            }),
            clusters: used.into_iter().map(|index| ClusterInfo::new(columns[index].clone())).collect(),
            suites: vec![
                suite("suite", (1..grid.len()).map(|unit| format!("t{}", unit - 1)).collect()),
                suite("command", vec!["r0".into()]),
            ],
            results: jobs.iter().flat_map(|entries| line_up(entries)).collect(),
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
    fn runs_that_agree_are_joined_and_runs_that_do_not_are_refused() {
        let part = |name: &str, pick| (name.to_owned(), run(&[vec![pick], vec![1]], Shard::WHOLE));
        assert_eq!(merge(vec![part("a", 0), part("b", 0)]).unwrap(), part("", 0).1);
        let conflict = merge(vec![part("a", 0), part("b", 1)]).unwrap_err().message;
        assert_eq!(conflict, r#"conflicting cells: "suite/t0" on 1.20.0 is passed in a, and failed in b"#);
    }
}
