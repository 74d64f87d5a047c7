use std::{
    fmt,
    ops::{Bound, RangeBounds},
    str::FromStr,
};

use serde::{Deserialize, Deserializer, de};

use super::{Minor, Problem, Version, VersionSpec, scalar::Words, with_schema};

/// A set of versions, such as `>=1.22`, `1.22-1.25`, `>=1.20 <1.25` or `1.17, >=1.29`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Range(Vec<Interval>);

/// Versions with no gap between them. A minor as a bound stands for all of its patches.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Interval {
    text: String,
    from: Bound<Version>,
    to: Bound<Version>,
}

impl Range {
    pub fn contains(&self, version: Version) -> bool {
        self.0.iter().any(|interval| interval.contains(version))
    }

    pub(super) fn intervals(self) -> Vec<Interval> {
        self.0
    }

    pub(super) fn empty_list() -> Problem {
        Problem::new("the list of versions is empty").hint("name a version")
    }
}

impl Interval {
    pub fn all() -> Self {
        Self { text: "all".into(), from: Bound::Unbounded, to: Bound::Unbounded }
    }

    /// From `first` on, up to and with `last`.
    pub fn of_minors(first: Minor, last: Minor) -> Self {
        Self {
            text: format!("{first}-{last}"),
            from: Bound::Included(VersionSpec::Minor(first).first()),
            to: Bound::Included(VersionSpec::Minor(last).last()),
        }
    }

    pub fn contains(&self, version: Version) -> bool {
        (self.from, self.to).contains(&version)
    }

    /// The supported minors of which it has a patch. An open end goes on to the last number.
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
    pub(super) fn named(&self) -> Option<VersionSpec> {
        self.text.trim_start_matches('=').parse().ok()
    }

    fn is_empty(&self) -> bool {
        match (self.from, self.to) {
            (Bound::Unbounded, _) | (_, Bound::Unbounded) => false,
            (Bound::Included(from), Bound::Included(to)) => from > to,
            (Bound::Excluded(from), Bound::Excluded(to)) if from.patch == u16::MAX => {
                (from.minor.0.saturating_add(1), 0) >= (to.minor.0, to.patch)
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
        let mut from = Bound::Unbounded;
        let mut to = Bound::Unbounded;
        let spec = |text: &str| text.parse::<VersionSpec>().ok();
        if text == "all" || text == "*" {
            return Some(Self::all());
        } else if let Some((first, last)) = text.split_once(['-', '–']) {
            from = Bound::Included(spec(first)?.first());
            to = Bound::Included(spec(last)?.last());
        } else if let Some(only) = spec(text.trim_start_matches('=')) {
            from = Bound::Included(only.first());
            to = Bound::Included(only.last());
        } else {
            let mut rest = text;
            while let Some((sign, tail)) = rest.split_at_checked(1) {
                let (inclusive, tail) = tail.strip_prefix('=').map_or((false, tail), |tail| (true, tail));
                let (operand, next) = tail.split_at(tail.find(['<', '>']).unwrap_or(tail.len()));
                let operand = spec(operand)?;
                let (side, bound) = match (sign, inclusive) {
                    (">", true) => (&mut from, Bound::Included(operand.first())),
                    (">", false) => (&mut from, Bound::Excluded(operand.last())),
                    ("<", true) => (&mut to, Bound::Included(operand.last())),
                    ("<", false) => (&mut to, Bound::Excluded(operand.first())),
                    _ => return None,
                };
                if std::mem::replace(side, bound) != Bound::Unbounded {
                    return None;
                }
                rest = next;
            }
        }
        (from != Bound::Unbounded || to != Bound::Unbounded).then(|| Self { text: text.into(), from, to })
    }
}

impl FromStr for Range {
    type Err = Problem;

    fn from_str(text: &str) -> Result<Self, Problem> {
        let mut intervals = Vec::new();
        for alternative in text.split("||") {
            let mut group: Vec<Interval> = Vec::new();
            for item in alternative.split(',').map(str::trim) {
                let interval = Interval::parse(item).ok_or_else(|| {
                    Problem::new(format!("`{text}` is not a version or a range of versions"))
                        .hint(r#"write 1.30, 1.30.3, ">=1.22", "<1.25", 1.22-1.25 or all; join several with commas"#)
                })?;
                if interval.is_empty() {
                    return Err(Problem::new(format!("no version is in the range `{item}`"))
                        .hint("put the older version first; for two separate stretches, put a comma between them"));
                }
                match group.last_mut().and_then(|last| Some((last.closed_by(&interval)?, last))) {
                    Some((joined, last)) => *last = joined,
                    None => group.push(interval),
                }
            }
            intervals.extend(group);
        }
        Ok(Self(intervals))
    }
}

impl<'de> Deserialize<'de> for Range {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let Words::<Self>(ranges) = Words::deserialize(deserializer)?;
        if ranges.is_empty() {
            return Err(de::Error::custom(Self::empty_list()));
        }
        Ok(Self(ranges.into_iter().flat_map(|range| range.0).collect()))
    }
}

with_schema!(Range, {
    "type": ["string", "number", "array"],
    "items": {"type": ["string", "number"]},
    "examples": [">=1.22", "1.22-1.25", ["1.30", "1.34.3"], "all"]
});

impl fmt::Display for Interval {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl fmt::Display for Range {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let items: Vec<&str> = self.0.iter().map(|interval| interval.text.as_str()).collect();
        f.write_str(&items.join(", "))
    }
}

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
    fn an_interval_knows_its_minors() {
        for (text, expected) in [(">1.20 <1.23", &[21, 22][..]), (">1.20.1 <1.22.1", &[20, 21, 22]), ("<=1.17", &[17])]
        {
            assert_eq!(Vec::from_iter(Interval::parse(text).unwrap().minors().map(|minor| minor.0)), expected);
        }
    }

    #[test]
    fn refuses_what_is_malformed_or_empty() {
        for text in ["", "=>1.22", ">=", "1.22,", "1.25-1.22", ">1.22 <1.23", ">1.20 >1.21", "1.20 1.21", "~1.2", "é"]
        {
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
