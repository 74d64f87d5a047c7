//! The `kuttl` key of `matrix.yaml`: what KUTTL takes on its command line, and what its files cannot say.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use crate::{
    input::{Located, Position},
    model::{OneOrMany, Problem, Range, Requirement, nearest},
    suite::{KnownFailure, Suite},
};

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct KuttlOptions {
    /// The labels of the test run, for `testRunSelector`.
    #[serde(default)]
    pub labels: BTreeMap<String, String>,
    /// What templates see as `.Vars`.
    #[serde(default)]
    pub vars: BTreeMap<String, Value>,
    /// Marks for cases, by `CASE` or `SUITE/CASE`.
    #[serde(default)]
    pub(super) cases: BTreeMap<String, Located<Marks>>,
}

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct Marks {
    /// The versions that the case is for. It is skipped on the others.
    pub versions: Option<Range>,
    #[serde(default)]
    pub known_failure: OneOrMany<KnownFailure>,
    /// What the cluster must have. The case is skipped where something is lacking.
    #[serde(default)]
    pub requires: OneOrMany<Requirement>,
    /// Run with no other case on the cluster.
    #[serde(default)]
    pub exclusive: bool,
    /// Skip it everywhere, for this reason. Its files are not read.
    pub skip: Option<String>,
}

/// A key of `kuttl.cases` that names no case.
pub struct UnusedMark {
    pub at: Position,
    pub problem: Problem,
    /// Whether a case with a similar name was loaded.
    pub is_typo: bool,
}

impl KuttlOptions {
    pub fn unused_marks(&self, suites: &[Suite]) -> Vec<UnusedMark> {
        let mut cases = Vec::new();
        for suite in suites {
            cases.extend(
                suite
                    .tests
                    .iter()
                    .flat_map(|test| [test.name.clone(), format!("{}/{}", suite.name, test.name)]),
            );
        }
        let unused = self.cases.iter().filter(|(name, _)| !cases.contains(name));
        let describe = |(name, marks): (&String, &Located<Marks>)| UnusedMark {
            at: marks.at,
            problem: Problem::unknown("KUTTL case", name, &cases),
            is_typo: nearest(name, &cases).is_some(),
        };
        unused.map(describe).collect()
    }
}
