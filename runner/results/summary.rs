//! Results in a few words. A range such as 1.21–1.25 never spans a minor that was not tested.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
};

use itertools::Itertools;

use super::{Cell, Status};
use crate::model::{Column, DEFAULT_PROFILE, Minor};

/// Where something works, from the columns that gave a verdict: "1.21–1.25, 1.34.3", "none", or with profiles
/// "1.33–1.34 (default, restricted); 1.34 (like GKE)".
pub fn works_on<'a>(verdicts: impl IntoIterator<Item = (&'a Column, bool)>) -> String {
    let by_profile = verdicts.into_iter().into_group_map_by(|(column, _)| column.profile.as_ref());
    let is_named = by_profile.keys().any(Option::is_some);
    if by_profile.is_empty() {
        return "not tested".into();
    }
    let mut ranges: Vec<(String, Vec<&str>)> = Vec::new();
    for (profile, verdicts) in by_profile.into_iter().sorted() {
        let Some(range) = versions_that_work(verdicts) else { continue };
        let label = profile.map_or(DEFAULT_PROFILE, |profile| &profile.label);
        match ranges.iter_mut().find(|(own, _)| *own == range) {
            Some((_, labels)) => labels.push(label),
            None => ranges.push((range, vec![label])),
        }
    }
    let named = |(range, labels): (String, Vec<&str>)| {
        if is_named { format!("{range} ({})", labels.join(", ")) } else { range }
    };
    if ranges.is_empty() { "none".into() } else { ranges.into_iter().map(named).join("; ") }
}

/// The columns have one profile.
fn versions_that_work(verdicts: Vec<(&Column, bool)>) -> Option<String> {
    let by_minor = verdicts.into_iter().into_group_map_by(|(column, _)| column.version.release.minor);
    let mut whole = BTreeSet::new();
    let mut single = Vec::new();
    for (minor, verdicts) in by_minor {
        let speaks_for_minor = |column: &Column| column.is_plain() && !column.version.release.is_prerelease();
        let mut plain = verdicts.iter().filter(|(column, _)| speaks_for_minor(column)).peekable();
        if plain.peek().is_some() && plain.all(|(_, works)| *works) {
            whole.insert(minor);
        } else {
            let name = |column: &Column| match column.is_plain() && column.version.release.is_prerelease() {
                true => Column { simulated_nodes: None, ..column.without_profile() }.to_string(),
                false => column.without_profile().to_string(),
            };
            single.extend(verdicts.iter().filter(|(_, works)| *works).map(|(column, _)| (minor, name(column))));
        }
    }
    let mut parts = ranges(&whole);
    parts.extend(single);
    parts.sort_by_key(|(minor, _)| *minor);
    (!parts.is_empty()).then(|| joined(parts))
}

/// The minors from the oldest to the newest of `columns` that none of `with_verdict` has.
pub fn untested_minors(columns: &[&Column], with_verdict: &[&Column]) -> Option<String> {
    let minor = |column: &&Column| column.version.release.minor;
    let (oldest, newest) = columns.iter().map(minor).minmax().into_option()?;
    let tested: BTreeSet<Minor> = with_verdict.iter().map(minor).collect();
    let gaps: BTreeSet<Minor> = (oldest.0..=newest.0).map(Minor).filter(|minor| !tested.contains(minor)).collect();
    (!gaps.is_empty()).then(|| joined(ranges(&gaps)))
}

fn ranges(minors: &BTreeSet<Minor>) -> Vec<(Minor, String)> {
    let minors: Vec<Minor> = minors.iter().copied().collect();
    let range = |run: &[Minor]| match run {
        [first, .., last] => Some((*first, format!("{first}–{last}"))),
        _ => run.first().map(|only| (*only, only.to_string())),
    };
    minors.chunk_by(|a, b| a.0 + 1 == b.0).filter_map(range).collect()
}

fn joined(parts: Vec<(Minor, String)>) -> String {
    parts.into_iter().map(|(_, text)| text).join(", ")
}

/// How many cells have each status.
#[derive(Debug, Clone, Default)]
pub struct Tally {
    counts: BTreeMap<Status, usize>,
    pub reused: usize,
}

impl Tally {
    pub fn of<'a>(cells: impl IntoIterator<Item = &'a Cell>) -> Self {
        let mut tally = Self::default();
        for cell in cells {
            *tally.counts.entry(cell.status).or_default() += 1;
            tally.reused += usize::from(cell.is_reused());
        }
        tally
    }

    pub fn has(&self, status: Status) -> bool {
        self.counts.contains_key(&status)
    }

    pub fn statuses(&self) -> impl Iterator<Item = Status> {
        self.counts.keys().copied()
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let count = |(status, count): (&Status, &usize)| match status {
            Status::KnownFailure | Status::Error if *count > 1 => format!("{count} {status}s"),
            Status::UnexpectedPass if *count > 1 => format!("{count} {status}es"),
            _ => format!("{count} {status}"),
        };
        let parts: Vec<_> = self.counts.iter().map(count).collect();
        f.write_str(&if parts.is_empty() { "no tests".to_owned() } else { parts.join(", ") })?;
        if self.reused > 0 {
            write!(f, "; {} of the {} reused", self.reused, self.counts.values().sum::<usize>())
        } else {
            Ok(())
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn column(label: &str) -> Column {
        let (version, name) = label.split_once(' ').map_or((label, None), |(version, name)| (version, Some(name)));
        Column::new(version.parse().unwrap(), Default::default(), name.map(|name| name.parse().unwrap()))
    }

    fn summary(verdicts: &[(&str, bool)]) -> String {
        let columns: Vec<_> = verdicts.iter().map(|(label, _)| column(label)).collect();
        works_on(columns.iter().zip(verdicts.iter().map(|(_, works)| *works)))
    }

    #[test]
    fn a_range_stops_at_an_untested_or_failing_minor() {
        let verdicts = [("1.17.5", true), ("1.18.8", true), ("1.20.3", true), ("1.21.2", false), ("1.22.4", true)];
        assert_eq!(summary(&verdicts), "1.17–1.18, 1.20, 1.22");
        assert_eq!(summary(&[("1.17.5", false)]), "none");
        assert_eq!(summary(&[]), "not tested");
    }

    #[test]
    fn a_minor_is_claimed_only_if_all_its_plain_columns_agree() {
        assert_eq!(summary(&[("1.33.4", true), ("1.34.0", false), ("1.34.3", true)]), "1.33, 1.34.3");
        assert_eq!(summary(&[("1.32.3", true), ("1.33.4 gates", true), ("1.34.3", true)]), "1.32, 1.33.4 gates, 1.34");
        assert_eq!(summary(&[("1.37.2", true), ("1.38.0-rc.0", true)]), "1.37, 1.38.0-rc.0");
    }

    #[test]
    fn each_profile_has_a_claim_of_its_own() {
        let with = |version, label: &str| Column {
            profile: (!label.is_empty()).then(|| crate::model::ProfileId { name: label.into(), label: label.into() }),
            ..column(version)
        };
        let columns = ["", "a", "b", "c"].map(|label| [with("1.33.4", label), with("1.34.3", label)]).concat();
        let verdicts = [true, true, false, true, true, true, false, false];
        assert_eq!(works_on(columns.iter().zip(verdicts)), "1.33–1.34 (default, b); 1.34 (a)");
        assert_eq!(works_on(columns.iter().zip(verdicts).skip(2).take(2)), "1.34 (a)");
    }

    #[test]
    fn names_the_gaps() {
        let columns = ["1.18.8", "1.20.3", "1.24.3"].map(column);
        assert_eq!(untested_minors(&columns.each_ref(), &columns.each_ref()).unwrap(), "1.19, 1.21–1.23");
    }
}
