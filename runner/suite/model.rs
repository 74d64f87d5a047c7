use std::{collections::BTreeSet, fmt, path::PathBuf, sync::Arc};

use regex::Regex;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, de};

use super::{Action, Exec, Install, Step};
use crate::{
    config::providers::Image,
    config::{Range, Version, scalar::Timeout},
    expression::Pattern,
    results::{SuiteInfo, TestInfo},
};

#[derive(Debug, Clone)]
pub struct Suite {
    pub name: String,
    pub description: Option<String>,
    /// Runs once on each cluster, before the first test.
    pub setup: Vec<Step>,
    pub tests: Vec<Arc<Test>>,
    /// Set if it needs a cluster that nothing else has used or will use.
    pub tenancy: Option<Tenancy>,
    /// The files that its setup was read from.
    pub files: Vec<PathBuf>,
}

/// How a suite uses a cluster of its own. Its setup runs in the `default` namespace.
#[derive(Debug, Clone)]
pub struct Tenancy {
    pub cluster: Wanted,
    /// How many of its tests run at once.
    pub parallel: usize,
    /// Whether what a test created is removed before the next begins.
    pub tidy: bool,
}

/// The cluster that a suite was written for.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Wanted {
    Any,
    /// etcd and an apiserver, as envtest starts them.
    Bare,
    Kind {
        config: Option<PathBuf>,
        images: Vec<Image>,
    },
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
    /// Why it runs nowhere.
    pub skip: Option<String>,
    /// A namespace to use in place of a fresh one. It outlives the test.
    pub namespace: Option<String>,
    /// The files and folders that it was read from.
    pub files: Vec<PathBuf>,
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
    pub fn new(name: String) -> Self {
        let (description, setup, tests, tenancy, files) = Default::default();
        Self { name, description, setup, tests, tenancy, files }
    }

    /// A suite whose rows are known only once `body` has run. What that leaves on a cluster cannot all be tracked.
    pub fn single(name: String, test: &str, versions: Option<Range>, body: Body) -> Self {
        Self {
            tests: vec![Arc::new(Test { versions, ..Test::new(test.to_owned(), body) })],
            tenancy: Some(Tenancy { cluster: Wanted::Any, parallel: 1, tidy: true }),
            ..Self::new(name)
        }
    }

    pub fn info(&self) -> SuiteInfo {
        let test = |test: &Arc<Test>| TestInfo { name: test.name.clone(), description: test.description.clone() };
        SuiteInfo {
            name: self.name.clone(),
            description: self.description.clone(),
            install: self.tests.iter().any(|test| matches!(test.body, Body::Install(_))),
            tests: self.tests.iter().map(test).collect(),
        }
    }

    pub fn finds_its_rows(&self) -> bool {
        self.tests.iter().take(1).any(|test| !matches!(test.body, Body::Steps(_)))
    }

    pub fn wants(&self) -> &Wanted {
        self.tenancy.as_ref().map_or(&Wanted::Any, |tenancy| &tenancy.cluster)
    }
}

impl Test {
    pub fn new(name: String, body: Body) -> Self {
        let (description, versions, known_failures, requires, exclusive, timeout, skip, namespace, files) =
            Default::default();
        Self { name, description, versions, known_failures, requires, exclusive, timeout, skip, namespace, files, body }
    }

    /// Set if it has an `upgrade` step: the versions that it can start on, where it says.
    pub fn upgrades_from(&self) -> Option<Option<&Range>> {
        let Body::Steps(steps) = &self.body else { return None };
        steps
            .iter()
            .find_map(|step| if let Action::Upgrade { from } = &step.action { Some(from.as_ref()) } else { None })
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
