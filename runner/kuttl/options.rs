//! The `kuttl` key of `matrix.yaml`: what KUTTL takes on its command line, and what its files cannot say.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use crate::{model::Timeout, suite::MarkTable};

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct KuttlOptions {
    /// The labels of the test run, for `testRunSelector`.
    pub labels: BTreeMap<String, String>,
    /// What templates see as `.Vars`.
    pub vars: BTreeMap<String, Value>,
    /// Replaces every time-out of the cases' steps, asserts and commands.
    pub timeout: Option<Timeout>,
    /// Marks for cases, by `CASE` or `SUITE/CASE`.
    pub cases: MarkTable,
}
