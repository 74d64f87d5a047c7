use std::{collections::BTreeSet, fmt, sync::Arc};

use regex::Regex;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, de};

use super::{Exec, Install, Step};
use crate::{
    config::{Range, Version, scalar::Timeout},
    expression::Pattern,
};

#[derive(Debug, Clone)]
pub struct Suite {
    pub name: String,
    pub description: Option<String>,
    /// Runs once on each cluster, before the first test.
    pub setup: Vec<Step>,
    pub tests: Vec<Arc<Test>>,
}

#[derive(Debug, Clone)]
pub struct Test {
    pub name: String,
    pub description: Option<String>,
    pub versions: Option<Range>,
    pub known_failures: Vec<KnownFailure>,
    /// What the test lists, and what its steps and the suite's setup imply.
    pub requires: BTreeSet<Requirement>,
    pub exclusive: bool,
    pub timeout: Option<Timeout>,
    pub body: Body,
}

#[derive(Debug, Clone)]
pub enum Body {
    Steps(Vec<Step>),
    /// Gives a row for each object.
    Install(Install),
    /// Gives a row for each test in its JUnit files.
    Exec(Exec),
}

impl Suite {
    /// A suite whose rows are known only once `body` has run.
    pub fn single(name: String, test: &str, versions: Option<Range>, body: Body) -> Self {
        let (description, known_failures, requires, timeout) = Default::default();
        let test = Test {
            name: test.to_owned(),
            description,
            versions,
            known_failures,
            requires,
            exclusive: true,
            timeout,
            body,
        };
        Self { name, description: None, setup: Vec::new(), tests: vec![Arc::new(test)] }
    }
}

impl Test {
    /// What it leaves cannot all be tracked, so it gets a cluster that nothing else has used or will use.
    pub fn needs_own_cluster(&self) -> bool {
        !matches!(self.body, Body::Steps(_))
    }
}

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

/// Something that not every cluster has.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Requirement {
    /// Pods are scheduled and run.
    Pods,
    /// kube-controller-manager runs.
    Controllers,
    /// The apiserver can be restarted.
    Restart,
    /// The apiserver can call webhooks served by the runner.
    Webhooks,
}

impl fmt::Display for Requirement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Pods => "pods",
            Self::Controllers => "controllers",
            Self::Restart => "restart",
            Self::Webhooks => "webhooks",
        })
    }
}
