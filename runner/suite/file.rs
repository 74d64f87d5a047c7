//! A suite file as it is written. The comments here become the descriptions in its JSON Schema.

use schemars::JsonSchema;
use serde::Deserialize;

use super::StepEntry;
use crate::{
    input::Located,
    judge::KnownFailure,
    model::NamespaceName,
    model::{OneOrMany, Range, Requirement, Timeout},
};

/// Tests for kubematrix to run on each Kubernetes version.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(title = "kubematrix suite")]
pub struct SuiteFile {
    /// Files of one name form one suite.
    pub(super) name: Located<String>,
    /// What the suite is about, for the reports.
    pub(super) description: Option<String>,
    /// The namespace for this file's setup and tests, in place of a fresh one for each. The tests then take turns.
    pub(super) namespace: Option<NamespaceName>,
    /// Steps that run once on each cluster, before the suite's tests. The tests see what they save.
    #[serde(default)]
    pub(super) setup: Vec<Located<StepEntry>>,
    #[serde(default)]
    pub(super) tests: Vec<TestEntry>,
}

/// One row of the table. It runs in a namespace of its own.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct TestEntry {
    /// What works if the test passes. Unique within the suite.
    pub name: Located<String>,
    pub description: Option<String>,
    /// The versions that the test is for. It is skipped on the others.
    pub versions: Option<Range>,
    #[serde(default)]
    pub known_failure: OneOrMany<KnownFailure>,
    /// What the cluster must have. The test is skipped where something is lacking.
    #[serde(default)]
    pub requires: OneOrMany<Requirement>,
    /// Run with no other test on the cluster.
    #[serde(default)]
    pub exclusive: bool,
    /// A limit on the whole test. Each step has its own as well.
    pub timeout: Option<Timeout>,
    /// A namespace to use in place of a fresh one. The test then runs alone.
    pub namespace: Option<NamespaceName>,
    pub steps: Vec<Located<StepEntry>>,
    /// Steps that run at the end, whether or not the others succeeded.
    #[serde(default)]
    pub finally: Vec<Located<StepEntry>>,
}
