use std::str::FromStr;

use derive_more::Display;
use serde::{Deserialize, Deserializer};

use super::{Interval, Minor, Problem, Range, Version, VersionSpec, scalar::version_list, with_schema};

/// The versions to run on. It is written like a [`Range`], but each version named in it must exist, and it may say
/// `supported`, `latest` or `next`.
#[derive(Debug, Clone)]
pub struct VersionSelection(pub Vec<Selector>);

#[derive(Debug, Clone, Display)]
#[display(rename_all = "lowercase")]
pub enum Selector {
    Named(VersionSpec),
    /// One release of each available minor in the interval.
    Each(Interval),
    /// The newest three available minors, which is how many upstream supports.
    Supported,
    Latest,
}

impl VersionSelection {
    pub fn all() -> Self {
        Self(vec![Selector::Each(Interval::all())])
    }

    pub fn only(spec: VersionSpec) -> Self {
        Self(vec![Selector::Named(spec)])
    }
}

impl Selector {
    /// `newest` is the newest available minor.
    pub fn contains(&self, version: Version, newest: Minor) -> bool {
        match self {
            Self::Named(spec) => spec.matches(version),
            Self::Each(interval) => interval.contains(version),
            Self::Supported => version.minor.0 >= newest.0.saturating_sub(2),
            Self::Latest => version.minor >= newest,
        }
    }

    /// Whether the selector would pick `minor`, if that became the newest available one.
    pub fn would_select(&self, minor: Minor) -> bool {
        !matches!(self, Self::Named(_)) && self.contains(Version::new(minor.0, 0), minor)
    }
}

impl FromStr for VersionSelection {
    type Err = Problem;

    fn from_str(text: &str) -> Result<Self, Problem> {
        let mut selectors = Vec::new();
        for alternative in text.split("||") {
            let mut rest = Vec::new();
            for item in alternative.split(',') {
                match item.trim() {
                    "supported" => selectors.push(Selector::Supported),
                    "latest" => selectors.push(Selector::Latest),
                    "next" => selectors.push(Selector::Named(VersionSpec::Next)),
                    _ => rest.push(item),
                }
            }
            if !rest.is_empty() {
                let add_keywords = |hint: String| hint.replace(" or all", ", all, supported, latest or next");
                let range = Range::from_str(&rest.join(","));
                let range = range.map_err(|problem| Problem { hint: problem.hint.map(add_keywords), ..problem })?;
                for interval in range.0 {
                    selectors.push(interval.single_version().map_or(Selector::Each(interval), Selector::Named));
                }
            }
        }
        Ok(Self(selectors))
    }
}

impl<'de> Deserialize<'de> for VersionSelection {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self(version_list(deserializer)?.flat_map(|Self(selectors)| selectors).collect()))
    }
}

with_schema!(VersionSelection, {
    "type": ["string", "number", "array"],
    "items": {"type": ["string", "number"]},
    "examples": ["supported", ">=1.22", "1.22-1.25", ["1.30", "latest", "next"], "all"]
});
