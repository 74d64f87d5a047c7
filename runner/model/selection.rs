use std::{fmt, str::FromStr};

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Problem, Range, Version, VersionSpec, range::Interval};

/// The versions to run on. It is written like a [`Range`], but each version named in it must exist.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(from = "Range")]
#[schemars(with = "Range")]
pub struct Selection(pub Vec<Selector>);

#[derive(Debug, Clone)]
pub enum Selector {
    Named(VersionSpec),
    /// One release of each minor in the interval that is on offer.
    Each(Interval),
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
    pub fn contains(&self, version: Version) -> bool {
        match self {
            Self::Named(spec) => spec.matches(version),
            Self::Each(interval) => interval.contains(version),
        }
    }
}

impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Named(spec) => spec.fmt(f),
            Self::Each(interval) => interval.fmt(f),
        }
    }
}

impl From<Range> for Selection {
    fn from(range: Range) -> Self {
        let selector = |interval: Interval| interval.named().map_or(Selector::Each(interval), Selector::Named);
        Self(range.intervals().into_iter().map(selector).collect())
    }
}

impl FromStr for Selection {
    type Err = Problem;

    fn from_str(text: &str) -> Result<Self, Problem> {
        text.parse::<Range>().map(Self::from)
    }
}
