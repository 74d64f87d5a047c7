use regex::Regex;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, de};

use crate::{
    expression::Pattern,
    model::{Range, Version},
};

/// A failure that is expected on some versions. The run stays green, and the table shows a ✗ with the reason.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct KnownFailure {
    /// Where it fails. Default: everywhere.
    pub versions: Option<Range>,
    /// Why it fails, for the table.
    pub reason: String,
    /// A regular expression that the failure's message must match, so that another failure is not taken for this one.
    #[serde(default, deserialize_with = "regex")]
    #[schemars(with = "Option<Pattern>")]
    pub message: Option<Regex>,
}

fn regex<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Regex>, D::Error> {
    Pattern::regex(&String::deserialize(deserializer)?).map(Some).map_err(de::Error::custom)
}

impl KnownFailure {
    pub fn applies_to(&self, version: Version) -> bool {
        self.versions.as_ref().is_none_or(|range| range.contains(version))
    }

    pub fn explains(&self, message: &str) -> bool {
        self.message.as_ref().is_none_or(|pattern| pattern.is_match(message))
    }
}
