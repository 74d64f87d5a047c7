//! What the user has declared about a test.

use regex::Regex;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, de};

use super::{Rule, Skip};
use crate::{
    expression::Pattern,
    model::{
        Capabilities, Injection, InjectionSpec, OneOrMany, ProfileId, Range, Requirement, Scenario, Version,
        is_among_profiles,
    },
};

/// A failure that is expected on some versions. The run stays green, and the table shows a ✗ with the reason.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct KnownFailure {
    /// Where it fails. Default: everywhere.
    pub versions: Option<Range>,
    /// Under which profiles it fails; `default` is none. Default: under all.
    #[serde(default)]
    pub profiles: OneOrMany<String>,
    /// For `check --lifecycle`: the scenarios that fail. Default: the install or the upgrade fails, and no scenario.
    #[serde(default, alias = "scenario")]
    pub scenarios: OneOrMany<Scenario>,
    /// For `--faults`: the faults under which it fails. Default: it fails with none.
    #[serde(default, alias = "fault")]
    pub faults: OneOrMany<InjectionSpec>,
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
    pub fn applies_to(&self, version: Version, profile: Option<&ProfileId>) -> bool {
        self.versions.as_ref().is_none_or(|range| range.contains(version))
            && is_among_profiles(profile, &self.profiles.0)
    }

    pub fn is_for(&self, scenario: Option<Scenario>) -> bool {
        scenario.map_or(self.scenarios.0.is_empty(), |scenario| self.scenarios.0.contains(&scenario))
    }

    pub fn is_for_fault(&self, fault: Option<&Injection>) -> bool {
        fault.map_or(self.faults.0.is_empty(), |fault| self.faults.0.iter().any(|spec| spec.0 == *fault))
    }

    pub fn explains(&self, message: &str) -> bool {
        self.message.as_ref().is_none_or(|pattern| pattern.is_match(message))
    }
}

/// Marks for a test that a command reports. The command runs it all the same.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct RowMarks {
    /// The versions that the test is for. On the others it counts as skipped, whatever its result.
    pub versions: Option<Range>,
    #[serde(default)]
    pub known_failure: OneOrMany<KnownFailure>,
    /// What the cluster must have. Where something is lacking it counts as skipped, whatever its result.
    #[serde(default)]
    pub requires: OneOrMany<Requirement>,
    /// Count it as skipped everywhere, for this reason.
    pub skip: Option<String>,
}

impl RowMarks {
    /// Whether `pattern` matches the name `row`. Only `*` is special, since the names of tests are full of brackets.
    pub fn selects(pattern: &str, row: &str) -> bool {
        let expression = format!("(?s)^{}$", regex::escape(pattern).replace(r"\*", ".*"));
        pattern == row || (pattern.contains('*') && Regex::new(&expression).is_ok_and(|pattern| pattern.is_match(row)))
    }

    pub fn skip(&self, version: Version, capabilities: Capabilities) -> Option<Skip> {
        let outside = self.versions.as_ref().filter(|range| !range.contains(version));
        let reason = self.skip.clone().or_else(|| outside.map(|range| format!("only for {range}")));
        reason
            .map(|reason| Rule::Marked.skip(reason))
            .or_else(|| skip_for_unmet_requirement(&self.requires.0, capabilities))
    }
}

/// The marks that apply to one cell.
#[derive(Default)]
pub struct Marks<'a> {
    pub skip: Option<Skip>,
    pub known_failures: Vec<&'a KnownFailure>,
    /// Set if the known failures are shared by several rows, so that this row may pass.
    pub may_pass: bool,
    /// Why a failure is expected, if the input itself says so.
    pub declared: Option<String>,
}

pub fn skip_for_unmet_requirement<'a>(
    needs: impl IntoIterator<Item = &'a Requirement>,
    capabilities: Capabilities,
) -> Option<Skip> {
    let (need, reason) = needs.into_iter().find_map(|need| Some((need, capabilities.lacks(*need)?)))?;
    Some(Rule::Lacking.skip(format!("needs {need}: {reason}")))
}
