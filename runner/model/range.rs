use std::{
    ops::{Bound, RangeBounds},
    str::FromStr,
};

use derive_more::Display;
use itertools::Itertools;
use lazy_regex::regex_captures;
use serde::{Deserialize, Deserializer};

use super::{Minor, Problem, Version, VersionSpec, scalar::version_list, with_schema};

/// A set of versions, such as `>=1.22`, `1.22-1.25`, `>=1.20 <1.25` or `1.17, >=1.29`.
#[derive(Debug, Clone, PartialEq, Eq, Display)]
#[display("{}", _0.iter().join(", "))]
pub struct Range(pub(super) Vec<Interval>);

/// Versions with no gap between them. A minor as a bound stands for all of its patches.
#[derive(Debug, Clone, PartialEq, Eq, Display)]
#[display("{text}")]
pub struct Interval {
    text: String,
    from: Bound<Version>,
    to: Bound<Version>,
}

impl Range {
    pub fn contains(&self, version: Version) -> bool {
        self.0.iter().any(|interval| interval.contains(version))
    }
}

impl Interval {
    pub fn all() -> Self {
        Self { text: "all".into(), from: Bound::Unbounded, to: Bound::Unbounded }
    }

    /// Both ends are included.
    pub fn of_minors(first: Minor, last: Minor) -> Self {
        let (from, to) = (Version::new(first.0, 0), Version::new(last.0, u16::MAX));
        Self::between(&format!("{first}-{last}"), from, to)
    }

    fn between(text: &str, first: Version, last: Version) -> Self {
        Self { text: text.into(), from: Bound::Included(first), to: Bound::Included(last) }
    }

    pub fn contains(&self, version: Version) -> bool {
        (self.from, self.to).contains(&version)
    }

    /// The supported minors that have a patch in the interval. With no upper bound, they go on to `u16::MAX`.
    pub fn minors(&self) -> impl Iterator<Item = Minor> {
        let first = match self.from {
            Bound::Unbounded => 0,
            Bound::Excluded(from) if from.patch == u16::MAX => from.minor.0.saturating_add(1),
            Bound::Included(from) | Bound::Excluded(from) => from.minor.0,
        };
        let last = match self.to {
            Bound::Unbounded => u16::MAX,
            Bound::Excluded(to) if to.patch == 0 => to.minor.0.saturating_sub(1),
            Bound::Included(to) | Bound::Excluded(to) => to.minor.0,
        };
        (first.max(Minor::OLDEST.0)..=last).map(Minor)
    }

    /// The version itself, if the interval was written as a single one.
    pub(super) fn single_version(&self) -> Option<VersionSpec> {
        self.text.trim_start_matches('=').parse().ok()
    }

    fn is_empty(&self) -> bool {
        match (self.from, self.to) {
            (Bound::Unbounded, _) | (_, Bound::Unbounded) => false,
            (Bound::Included(from), Bound::Included(to)) => from > to,
            (Bound::Excluded(from), Bound::Excluded(to)) if from.patch == u16::MAX => {
                VersionSpec::Minor(Minor(from.minor.0.saturating_add(1)))
                    .span()
                    .is_none_or(|(first, _)| first >= to)
            }
            (Bound::Included(from) | Bound::Excluded(from), Bound::Included(to) | Bound::Excluded(to)) => from >= to,
        }
    }

    /// Joins a lower bound to the upper bound after it. Their union would be every version, which nobody means.
    fn closed_by(&self, upper: &Self) -> Option<Self> {
        let open = |bound| bound == Bound::Unbounded;
        let joined = Self { text: format!("{} {}", self.text, upper.text), from: self.from, to: upper.to };
        (open(self.to) && open(upper.from) && !open(self.from) && !open(upper.to) && !joined.is_empty())
            .then_some(joined)
    }

    fn parse(text: &str) -> Option<Self> {
        if text == "all" || text == "*" {
            return Some(Self::all());
        }
        let span = |text: &str| text.parse::<VersionSpec>().ok()?.span();
        if let Some((_, from, to)) = regex_captures!(r"^(.*)[-–]\s*([vV]?1\..*)$", text) {
            return Some(Self::between(text, span(from)?.0, span(to)?.1));
        }
        if let Some((first, last)) = span(text.trim_start_matches('=')) {
            return Some(Self::between(text, first, last));
        }
        let (mut from, mut to, mut rest) = (Bound::Unbounded, Bound::Unbounded, text);
        while let Some((_, sign, operand, next)) = regex_captures!("^([<>]=?)([^<>]*)((?s).*)", rest) {
            let (first, last) = span(operand)?;
            match (sign, from, to) {
                (">=", Bound::Unbounded, _) => from = Bound::Included(first),
                (">", Bound::Unbounded, _) => from = Bound::Excluded(last),
                ("<=", _, Bound::Unbounded) => to = Bound::Included(last),
                ("<", _, Bound::Unbounded) => to = Bound::Excluded(first),
                _ => return None,
            }
            rest = next;
        }
        (from != Bound::Unbounded || to != Bound::Unbounded).then(|| Self { text: text.into(), from, to })
    }
}

impl FromStr for Range {
    type Err = Problem;

    fn from_str(text: &str) -> Result<Self, Problem> {
        let parse = |item: &str| match Interval::parse(item) {
            None => Err(Problem::new(format!("`{text}` is not a version or a range of versions"))
                .hint(r#"write 1.30, 1.30.3, ">=1.22", "<1.25", 1.22-1.25 or all; join several with commas"#)),
            Some(interval) if interval.is_empty() => Err(Problem::new(format!("no version is in the range `{item}`"))
                .hint("put the older version first; for two separate stretches, put a comma between them")),
            Some(interval) => Ok(interval),
        };
        let mut intervals = Vec::new();
        for alternative in text.split("||") {
            let items: Vec<Interval> = alternative.split(',').map(str::trim).map(parse).try_collect()?;
            intervals.extend(items.into_iter().coalesce(|lower, upper| lower.closed_by(&upper).ok_or((lower, upper))));
        }
        Ok(Self(intervals))
    }
}

impl<'de> Deserialize<'de> for Range {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self(version_list(deserializer)?.flat_map(|Self(intervals)| intervals).collect()))
    }
}

with_schema!(Range, {
    "type": ["string", "number", "array"],
    "items": {"type": ["string", "number"]},
    "examples": [">=1.22", "1.22-1.25", ["1.30", "1.34.3"], "all"]
});

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn minors(range: &Range) -> Vec<u16> {
        (17..=26).filter(|minor| range.contains(Version::new(*minor, 2))).collect()
    }

    #[test]
    fn a_minor_as_a_bound_covers_its_patches() {
        for (text, expected) in [
            ("<=1.18", vec![17, 18]),
            ("<1.18", vec![17]),
            (">1.24", vec![25, 26]),
            (">1.24.1", vec![24, 25, 26]),
            ("1.22–1.23", vec![22, 23]),
            (">= 1.20 < 1.22", vec![20, 21]),
            (">=1.20, <1.22", vec![20, 21]),
            ("<1.18, >=1.26", vec![17, 26]),
            (">=1.26, <1.18", vec![17, 26]),
            ("1.17 || 1.20.2 || 1.21.3", vec![17, 20]),
        ] {
            assert_eq!(minors(&text.parse().unwrap()), expected, "{text}");
        }
    }

    #[test]
    fn a_prerelease_counts_as_its_release_unless_a_bound_is_one_too() {
        let has = |range: &str| range.parse::<Range>().unwrap().contains("1.38.0-beta.0".parse().unwrap());
        for range in [
            ">=1.38",
            ">=1.38.0",
            ">1.37",
            "1.38",
            "1.38.0-beta.0",
            "<1.38.0-rc.0",
            "1.36-1.38.0-rc.0",
            ">1.37 <1.38.0-rc.0",
        ] {
            assert!(has(range), "{range}");
        }
        for range in ["<1.38", "<1.38.0", "<=1.37", "1.38.0-beta.1", ">=1.38.0-rc.0", "1.38.0-rc.0-1.39"] {
            assert!(!has(range), "{range}");
        }
    }

    #[test]
    fn an_interval_knows_its_minors() {
        for (text, expected) in [(">1.20 <1.23", &[21, 22][..]), (">1.20.1 <1.22.1", &[20, 21, 22]), ("<=1.17", &[17])]
        {
            assert_eq!(Vec::from_iter(Interval::parse(text).unwrap().minors().map(|minor| minor.0)), expected);
        }
    }

    #[test]
    fn refuses_what_is_malformed_or_empty() {
        for text in [
            "",
            "=>1.22",
            ">=",
            "1.22,",
            "1.25-1.22",
            ">1.22 <1.23",
            ">1.20 >1.21",
            "1.20 1.21",
            "~1.2",
            "é",
            "next",
            ">=next",
        ] {
            assert!(text.parse::<Range>().is_err(), "{text}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_bound_and_its_opposite_split_all_versions(
            bound in "1\\.[12][0-9](\\.[0-3])?", minor in 9..31u16, patch in 0..5u16,
        ) {
            let has = |sign| format!("{sign}{bound}").parse::<Range>().unwrap().contains(Version::new(minor, patch));
            prop_assert_ne!(has(">="), has("<"));
            prop_assert_ne!(has("<="), has(">"));
            prop_assert_eq!(has(""), has(">=") && has("<="));
        }
    }
}
