use std::{fmt, str::FromStr};

use serde::{Deserialize, Deserializer, de};

use super::{Interval, Minor, Problem, Range, Version, VersionSpec, scalar::Words, with_schema};

/// The versions to run on. It is written like a [`Range`], but each version named in it must exist, and it may say
/// `supported` or `latest`.
#[derive(Debug, Clone)]
pub struct Selection(pub Vec<Selector>);

#[derive(Debug, Clone)]
pub enum Selector {
    Named(VersionSpec),
    /// One release of each minor in the interval that is on offer.
    Each(Interval),
    /// The newest three minors on offer, which is how many upstream supports.
    Supported,
    Latest,
}

impl Selection {
    pub fn all() -> Self {
        Self(vec![Selector::Each(Interval::all())])
    }

    pub fn only(spec: VersionSpec) -> Self {
        Self(vec![Selector::Named(spec)])
    }
}

impl Selector {
    /// `newest` is the newest minor on offer.
    pub fn contains(&self, version: Version, newest: Minor) -> bool {
        match self {
            Self::Named(spec) => spec.matches(version),
            Self::Each(interval) => interval.contains(version),
            Self::Supported => version.minor.0 >= newest.0.saturating_sub(2),
            Self::Latest => version.minor >= newest,
        }
    }

    /// Whether it would take up `minor`, if that were on offer as the newest.
    pub fn would_take(&self, minor: Minor) -> bool {
        !matches!(self, Self::Named(_)) && self.contains(VersionSpec::Minor(minor).first(), minor)
    }
}

impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Named(spec) => spec.fmt(f),
            Self::Each(interval) => interval.fmt(f),
            Self::Supported => f.write_str("supported"),
            Self::Latest => f.write_str("latest"),
        }
    }
}

impl FromStr for Selection {
    type Err = Problem;

    fn from_str(text: &str) -> Result<Self, Problem> {
        let mut selectors = Vec::new();
        for alternative in text.split("||") {
            let mut rest = Vec::new();
            for item in alternative.split(',') {
                match item.trim() {
                    "supported" => selectors.push(Selector::Supported),
                    "latest" => selectors.push(Selector::Latest),
                    _ => rest.push(item),
                }
            }
            if !rest.is_empty() {
                let range: Range = rest.join(",").parse().map_err(|mut problem: Problem| {
                    problem.hint = problem.hint.map(|hint| hint.replace(" or all", ", all, supported or latest"));
                    problem
                })?;
                let selector = |interval: Interval| interval.named().map_or(Selector::Each(interval), Selector::Named);
                selectors.extend(range.intervals().into_iter().map(selector));
            }
        }
        Ok(Self(selectors))
    }
}

impl<'de> Deserialize<'de> for Selection {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let Words::<Self>(parts) = Words::deserialize(deserializer)?;
        if parts.is_empty() {
            return Err(de::Error::custom(Range::empty_list()));
        }
        Ok(Self(parts.into_iter().flat_map(|part| part.0).collect()))
    }
}

with_schema!(Selection, {
    "type": ["string", "number", "array"],
    "items": {"type": ["string", "number"]},
    "examples": ["supported", ">=1.22", "1.22-1.25", ["1.30", "latest"], "all"]
});
