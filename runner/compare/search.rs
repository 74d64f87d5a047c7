//! The search for a boundary between a good version and a bad one.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
};

use serde::Serialize;

use crate::{
    model::{Minor, Version},
    results::{Cell, RowId, Status},
};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Good,
    Bad,
    Untested,
}

/// The rows that do not work on one version.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Failing(pub BTreeSet<RowId>);

pub struct Search {
    /// From the good end to the bad one, which may be backwards.
    line: Vec<Version>,
    pub verdicts: BTreeMap<Version, Verdict>,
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

impl Failing {
    /// Without the rows in `excused`.
    pub fn of(cells: &[Cell], excused: &Self) -> Self {
        let failing = cells.iter().filter(|cell| cell.status.works() == Some(false));
        Self(failing.map(Cell::row).filter(|row| !excused.0.contains(row)).collect())
    }
}

impl Verdict {
    /// `excused` are the known failures of the good end, and `sought` what else fails at the bad end.
    pub fn of(cells: &[Cell], excused: &Failing, sought: &Failing) -> Self {
        let is_sought = |cell: &&Cell| sought.0.contains(&cell.row());
        let skipped = cells
            .iter()
            .filter(is_sought)
            .filter(|cell| cell.status == Status::Skipped && !cell.is_filler);
        if !Failing::of(cells, excused).0.is_empty() {
            Self::Bad
        } else if cells.iter().any(|cell| cell.status == Status::Error)
            || cells.iter().all(|cell| cell.status == Status::Skipped)
            || (skipped.count() == sought.0.len() && !sought.0.is_empty())
        {
            Self::Untested
        } else {
            Self::Good
        }
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Good => "good",
            Self::Bad => "bad",
            Self::Untested => "untested",
        })
    }
}

impl Search {
    pub fn new(good: Version, bad: Version, offered: &BTreeSet<Version>) -> Self {
        let mut line: Vec<Version> = offered
            .iter()
            .copied()
            .filter(|version| (good.min(bad)..good.max(bad)).contains(version))
            .collect();
        line.retain(|version| ![good, bad].contains(version));
        if good > bad {
            line.reverse();
        }
        Self {
            line: [&[good], &line[..], &[bad]].concat(),
            verdicts: [(good, Verdict::Good), (bad, Verdict::Bad)].into(),
        }
    }

    /// Up to `width` versions, evenly spread: the newest patches of minors while there are any. None once it is done.
    pub fn next(&self, width: usize) -> Vec<Version> {
        let (good, bad) = self.ends();
        let mut open: Vec<Version> = self.line[good..bad]
            .iter()
            .copied()
            .filter(|version| !self.verdicts.contains_key(version))
            .collect();
        let is_newest =
            |version: &Version| self.line.iter().all(|other| other.minor != version.minor || other <= version);
        if open.iter().any(is_newest) {
            open.retain(is_newest);
        }
        let count = width.min(open.len());
        (1..=count).map(|nth| open[nth * (open.len() + 1) / (count + 1) - 1]).collect()
    }

    pub fn boundary(&self) -> Boundary {
        let (good, bad) = self.ends();
        let last_good = self.line[good];
        let first_bad = self.line[bad];
        let older = last_good.min(first_bad);
        let newer = last_good.max(first_bad);
        // Every patch below one that exists has been released, whether or not a source has it.
        let patches = (0..newer.patch)
            .map(|patch| Version { patch, ..newer })
            .filter(|version| *version > older);
        let releases: BTreeSet<Version> = self.line[good + 1..bad].iter().copied().chain(patches).collect();
        let minors = (older.minor.0 + 1..newer.minor.0).map(Minor);
        let minors = minors.filter(|minor| releases.iter().all(|version| version.minor != *minor));
        let mut untested: Vec<_> = minors.map(|minor| (minor, minor.to_string())).collect();
        untested.extend(releases.iter().map(|version| (version.minor, version.to_string())));
        untested.sort_by_key(|(minor, _)| *minor);
        Boundary {
            last_good,
            first_bad,
            untested: untested.into_iter().map(|(_, name)| name).collect(),
            good_again: self.line[bad..]
                .iter()
                .copied()
                .filter(|version| self.is(version, Verdict::Good))
                .collect(),
        }
    }

    /// The places in the line of the first bad version, and of the last good one before it.
    fn ends(&self) -> (usize, usize) {
        let bad = self.line.iter().position(|version| self.is(version, Verdict::Bad)).unwrap_or_default();
        (
            self.line[..bad]
                .iter()
                .rposition(|version| self.is(version, Verdict::Good))
                .unwrap_or_default(),
            bad,
        )
    }

    fn is(&self, version: &Version, verdict: Verdict) -> bool {
        self.verdicts.get(version) == Some(&verdict)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn search(
        good: Version,
        bad: Version,
        all: &BTreeSet<Version>,
        width: usize,
        truth: impl Fn(Version) -> Verdict,
    ) -> Search {
        let mut search = Search::new(good, bad, all);
        while let probes @ [_, ..] = &search.next(width)[..] {
            search.verdicts.extend(probes.iter().map(|version| (*version, truth(*version))));
        }
        search
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn it_ends_at_neighbours_with_only_untested_versions_between(
            picks in prop::collection::btree_map((17..35u16, 0..3u16), 0..3usize, 2..30), width in 1..5usize, backwards: bool,
        ) {
            let verdicts = [Verdict::Good, Verdict::Bad, Verdict::Untested];
            let truth: BTreeMap<_, _> = picks.into_iter().map(|((minor, patch), pick)| (Version::new(minor, patch), verdicts[pick])).collect();
            let all: BTreeSet<Version> = truth.keys().copied().collect();
            let (first, last) = (*all.first().unwrap(), *all.last().unwrap());
            let (good, bad) = if backwards { (last, first) } else { (first, last) };
            let search = search(good, bad, &all, width, |version| truth[&version]);
            let Boundary { last_good, first_bad, untested, .. } = search.boundary();
            prop_assert_eq!([search.verdicts[&last_good], search.verdicts[&first_bad]], [Verdict::Good, Verdict::Bad]);
            for version in all.iter().filter(|version| **version > last_good.min(first_bad) && **version < last_good.max(first_bad)) {
                prop_assert!(truth[version] == Verdict::Untested && untested.contains(&version.to_string()));
            }
        }
    }

    #[test]
    fn fourteen_minors_take_at_most_seven_probes_and_gaps_are_named() {
        let all: BTreeSet<Version> = (17..35)
            .filter(|minor| ![19, 26, 27, 28].contains(minor))
            .map(|minor| Version::new(minor, 1))
            .collect();
        for &first_bad in all.iter().skip(1) {
            let truth = |version| if version < first_bad { Verdict::Good } else { Verdict::Bad };
            let search = search(Version::new(17, 1), Version::new(34, 1), &all, 2, truth);
            assert!(search.boundary().first_bad == first_bad && search.verdicts.len() <= 7);
            if first_bad.minor == Minor(29) {
                assert_eq!(search.boundary().untested, ["1.26", "1.27", "1.28", "1.29.0"]);
            }
        }
    }
}
