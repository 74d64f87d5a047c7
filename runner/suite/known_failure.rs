use regex::Regex;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, de};

use crate::{
    expression::Pattern,
    model::{OneOrMany, Range, Version},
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

/// Marks for a test that a command reports. The command runs it all the same.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct RowMarks {
    /// The versions that the test is for. On the others it counts as skipped, whatever its result.
    pub versions: Option<Range>,
    #[serde(default)]
    pub known_failure: OneOrMany<KnownFailure>,
    /// Count it as skipped everywhere, for this reason.
    pub skip: Option<String>,
}

impl RowMarks {
    /// Only `*` is special, since the names of tests are full of brackets.
    pub fn selects(pattern: &str, row: &str) -> bool {
        let expression = format!("(?s)^{}$", regex::escape(pattern).replace(r"\*", ".*"));
        pattern == row || (pattern.contains('*') && Regex::new(&expression).is_ok_and(|pattern| pattern.is_match(row)))
    }

    pub fn skip_reason(&self, version: Version) -> Option<String> {
        let outside = self.versions.as_ref().filter(|range| !range.contains(version));
        self.skip.clone().or_else(|| outside.map(|range| format!("only for {range}")))
    }
}
