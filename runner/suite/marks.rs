//! What `matrix.yaml` says about the tests of another tool, whose own files cannot say it.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Suite, Test};
use crate::{
    input::{Located, Position},
    judge::{KnownFailure, Rule},
    model::{OneOrMany, Problem, Range, Requirement, nearest},
};

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct MarkTable(BTreeMap<String, Located<TestMarks>>);

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase", rename = "Marks")]
pub struct TestMarks {
    /// The versions that the test is for. It is skipped on the others.
    versions: Option<Range>,
    #[serde(default)]
    known_failure: OneOrMany<KnownFailure>,
    /// What the cluster must have. The test is skipped where something is lacking.
    #[serde(default)]
    requires: OneOrMany<Requirement>,
    /// Run with no other test on the cluster.
    #[serde(default)]
    exclusive: bool,
    /// Skip it everywhere, for this reason.
    pub skip: Option<String>,
}

/// A key that names no test.
pub struct UnusedMark {
    pub at: Position,
    pub problem: Problem,
    /// Whether a test with a similar name was loaded.
    pub is_typo: bool,
}

impl MarkTable {
    pub fn of(&self, suite: &str, test: &str) -> TestMarks {
        let marks = self.0.get(&format!("{suite}/{test}")).or(self.0.get(test));
        marks.map(|marks| marks.value.clone()).unwrap_or_default()
    }

    /// `noun` is what the tool calls a test.
    pub fn unused(&self, noun: &str, suites: &[Suite]) -> Vec<UnusedMark> {
        let mut tests = Vec::new();
        for suite in suites {
            for test in &suite.tests {
                tests.extend([test.name.clone(), format!("{}/{}", suite.name, test.name)]);
            }
        }
        let unused = self.0.iter().filter(|(name, _)| !tests.contains(name));
        let describe = |(name, marks): (&String, &Located<TestMarks>)| UnusedMark {
            at: marks.at,
            problem: Problem::unknown(noun, name, &tests),
            is_typo: nearest(name, &tests).is_some(),
        };
        unused.map(describe).collect()
    }
}

impl TestMarks {
    pub fn apply_to(self, test: Test) -> Test {
        Test {
            versions: self.versions,
            known_failures: self.known_failure.0,
            requires: self.requires.0.into_iter().chain(test.requires).collect(),
            exclusive: self.exclusive || test.exclusive,
            skip: self.skip.map(|reason| Rule::Marked.skip(reason)).or(test.skip),
            ..test
        }
    }
}
