//! The search for a boundary between a good version and a bad one.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use serde::Serialize;

use crate::{
    model::{Minor, Version},
    results::{Cell, RowId, Status},
};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, derive_more::Display)]
#[serde(rename_all = "lowercase")]
#[display(rename_all = "lowercase")]
pub enum ProbeResult {
    Good,
    Bad,
    Untested,
}

/// What tells a good version from a bad one.
pub struct Criterion {
    /// The rows that fail at the good end too.
    known_failures: BTreeSet<RowId>,
    /// The other rows that fail at the bad end. Never empty.
    pub target: BTreeSet<RowId>,
}

pub struct Search {
    /// From the good end to the bad one, which may be backwards.
    versions: Vec<Version>,
    pub probes: BTreeMap<Version, ProbeResult>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Boundary {
    pub last_good: Version,
    pub first_bad: Version,
    /// Releases and whole minors between the two.
    pub untested: Vec<String>,
    /// Good versions beyond the first bad one, which show that there are more boundaries.
    pub good_again: Vec<Version>,
}

impl Criterion {
    /// `None` if nothing fails at the bad end alone.
    pub fn new(good: &[Cell], bad: &[Cell]) -> Option<Self> {
        let known_failures = failing_rows(good);
        let target = &failing_rows(bad) - &known_failures;
        (!target.is_empty()).then_some(Self { known_failures, target })
    }

    pub fn new_failures(&self, cells: &[Cell]) -> BTreeSet<RowId> {
        &failing_rows(cells) - &self.known_failures
    }

    pub fn classify(&self, cells: &[Cell]) -> ProbeResult {
        let skipped = cells.iter().filter(|cell| cell.status == Status::Skipped && !cell.is_filler);
        if !self.new_failures(cells).is_empty() {
            ProbeResult::Bad
        } else if cells.iter().any(|cell| cell.status == Status::Error)
            || cells.iter().all(|cell| cell.status == Status::Skipped)
            || skipped.filter(|cell| self.target.contains(&cell.row())).count() == self.target.len()
        {
            ProbeResult::Untested
        } else {
            ProbeResult::Good
        }
    }
}

fn failing_rows(cells: &[Cell]) -> BTreeSet<RowId> {
    cells.iter().filter(|cell| cell.status.works() == Some(false)).map(Cell::row).collect()
}

impl Search {
    pub fn new(good: Version, bad: Version, offered: &BTreeSet<Version>) -> Self {
        let between = offered.range(good.min(bad)..good.max(bad)).copied();
        let mut versions: Vec<Version> = between.chain([good, bad]).sorted().dedup().collect();
        if good > bad {
            versions.reverse();
        }
        Self { versions, probes: [(good, ProbeResult::Good), (bad, ProbeResult::Bad)].into() }
    }

    /// Up to `width` versions, evenly spread: the newest patches of minors while there are any. Empty at the end.
    pub fn next(&self, width: usize) -> Vec<Version> {
        let (good, bad) = self.ends();
        let mut open = self.versions[good..bad].to_vec();
        open.retain(|version| !self.probes.contains_key(version));
        let is_newest =
            |version: &Version| self.versions.iter().all(|other| other.minor != version.minor || other <= version);
        if open.iter().any(is_newest) {
            open.retain(is_newest);
        }
        let count = width.min(open.len());
        (1..=count).map(|nth| open[nth * (open.len() + 1) / (count + 1) - 1]).collect()
    }

    pub fn boundary(&self) -> Boundary {
        let (good, bad) = self.ends();
        let (last_good, first_bad) = (self.versions[good], self.versions[bad]);
        let (older, newer) = (last_good.min(first_bad), last_good.max(first_bad));
        // Every patch below one that exists has been released, whether or not a source has it.
        let patches = (0..newer.patch)
            .map(|patch| Version::new(newer.minor.0, patch))
            .filter(|patch| *patch > older);
        let releases: BTreeSet<Version> = self.versions[good + 1..bad].iter().copied().chain(patches).collect();
        let minors = (older.minor.0 + 1..newer.minor.0).map(Minor);
        let minors = minors.filter(|minor| releases.iter().all(|version| version.minor != *minor));
        let mut untested: Vec<_> = minors.map(|minor| (minor, minor.to_string())).collect();
        untested.extend(releases.iter().map(|version| (version.minor, version.to_string())));
        untested.sort_by_key(|(minor, _)| *minor);
        let untested = untested.into_iter().map(|(_, name)| name).collect();
        let good_again = self.indexes_of(ProbeResult::Good).filter(|index| *index > bad);
        Boundary { last_good, first_bad, untested, good_again: good_again.map(|index| self.versions[index]).collect() }
    }

    /// The indexes of the last good version before the first bad one, and of that bad one.
    fn ends(&self) -> (usize, usize) {
        let bad = self.indexes_of(ProbeResult::Bad).next().unwrap_or_default();
        (self.indexes_of(ProbeResult::Good).filter(|good| *good < bad).max().unwrap_or_default(), bad)
    }

    fn indexes_of(&self, result: ProbeResult) -> impl Iterator<Item = usize> {
        self.versions.iter().positions(move |version| self.probes.get(version) == Some(&result))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn run(mut search: Search, width: usize, truth: impl Fn(Version) -> ProbeResult) -> Search {
        while let probes @ [_, ..] = &search.next(width)[..] {
            search.probes.extend(probes.iter().map(|version| (*version, truth(*version))));
        }
        search
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn it_ends_at_neighbours_with_only_untested_versions_between(
            picks in prop::collection::btree_map((17..35u16, 0..3u16), 0..3usize, 2..30), width in 1..5usize, backwards: bool,
        ) {
            let results = [ProbeResult::Good, ProbeResult::Bad, ProbeResult::Untested];
            let truth: BTreeMap<_, _> = picks.into_iter().map(|((minor, patch), pick)| (Version::new(minor, patch), results[pick])).collect();
            let all: BTreeSet<Version> = truth.keys().copied().collect();
            let (first, last) = (*all.first().unwrap(), *all.last().unwrap());
            let (good, bad) = if backwards { (last, first) } else { (first, last) };
            let search = run(Search::new(good, bad, &all), width, |version| truth[&version]);
            let Boundary { last_good, first_bad, untested, .. } = search.boundary();
            prop_assert_eq!([search.probes[&last_good], search.probes[&first_bad]], [ProbeResult::Good, ProbeResult::Bad]);
            for version in all.iter().filter(|version| **version > last_good.min(first_bad) && **version < last_good.max(first_bad)) {
                prop_assert!(truth[version] == ProbeResult::Untested && untested.contains(&version.to_string()));
            }
        }
    }

    #[test]
    fn fourteen_minors_take_at_most_seven_probes_and_gaps_are_named() {
        let minors = (17..35).filter(|minor| ![19, 26, 27, 28].contains(minor));
        let all: BTreeSet<Version> = minors.map(|minor| Version::new(minor, 1)).collect();
        for &first_bad in all.iter().skip(1) {
            let truth = |version| if version < first_bad { ProbeResult::Good } else { ProbeResult::Bad };
            let search = run(Search::new(Version::new(17, 1), Version::new(34, 1), &all), 2, truth);
            assert!(search.boundary().first_bad == first_bad && search.probes.len() <= 7);
            if first_bad.minor == Minor(29) {
                assert_eq!(search.boundary().untested, ["1.26", "1.27", "1.28", "1.29.0"]);
            }
        }
    }
}
