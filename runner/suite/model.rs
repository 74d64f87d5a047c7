//! What every kind of input is loaded into.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
    sync::Arc,
};

use async_trait::async_trait;

use super::{InputDigest, footprint::Footprint};
use crate::{
    cluster::Image,
    judge::{KnownFailure, RowMarks, Skip},
    model::{Digest, Range, Requirement, Scenario, Version},
    results::{SuiteInfo, TestInfo},
    session::{NotPassed, RowResult, Session},
    steps::InstallStep,
};

#[derive(Clone, Default)]
pub struct Suite {
    pub name: String,
    pub description: Option<String>,
    /// Runs once on each cluster, before the first test.
    pub setup: Option<Arc<dyn Setup>>,
    /// The setup's namespace, in place of a fresh one.
    pub namespace: Option<String>,
    pub tests: Vec<Arc<Test>>,
    pub rows: Rows,
    /// Set if the suite needs a cluster that nothing else has used or will use.
    pub isolation: Option<Isolation>,
    /// Decides which suites can share a cluster. Unused with `isolation`.
    pub footprint: Footprint,
    /// The files that the setup was read from.
    pub files: Vec<PathBuf>,
    /// For a chart: the version of the helm that installs it.
    pub helm: Option<String>,
    /// For an upgrade: the earlier release.
    pub from: Option<String>,
    /// The charts that the suite installs, and that helm can render.
    pub charts: Vec<Digest>,
}

/// What the rows of a suite's table are.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub enum Rows {
    #[default]
    Tests,
    /// The objects that the suite's one test installs.
    Objects,
    /// The objects that the suite's one test upgrades from an earlier release.
    UpgradedObjects,
    /// The scenarios of one input's lifecycle. Each is a test with a cluster to itself.
    Scenarios,
    /// The results that the suite's one test reports.
    Reported,
}

/// How a suite uses a cluster of its own. Its setup runs in the `default` namespace.
#[derive(Debug, Clone)]
pub struct Isolation {
    pub cluster: ClusterNeed,
    /// How many tests run at once.
    pub parallel: usize,
    /// Whether what a test created is removed before the next begins.
    pub clean_up: bool,
    /// Whether the tests may go to different shards.
    pub is_shardable: bool,
}

/// The cluster that a suite was written for.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum ClusterNeed {
    Any,
    /// etcd and an apiserver, as envtest starts them.
    Bare,
    Kind {
        config: Option<PathBuf>,
        images: Vec<Image>,
    },
}

#[derive(Clone)]
pub struct Test {
    pub name: String,
    pub description: Option<String>,
    pub versions: Option<Range>,
    /// The profiles that the test is for. None means all.
    pub profiles: Vec<String>,
    pub known_failures: Vec<KnownFailure>,
    /// Marks for the rows that the test reports, by a name in which `*` stands for anything.
    pub row_marks: BTreeMap<String, RowMarks>,
    /// What the test lists, and what its steps and the suite's setup imply.
    pub requires: BTreeSet<Requirement>,
    /// If no column has what the test requires, it gets no row.
    pub is_optional: bool,
    pub scenario: Option<Scenario>,
    pub exclusive: bool,
    /// Why the test is skipped on every column.
    pub skip: Option<Skip>,
    /// A namespace to use in place of a fresh one. It outlives the test.
    pub namespace: Option<String>,
    /// The files and directories that the test was read from.
    pub files: Vec<PathBuf>,
    pub body: Arc<dyn Body>,
}

/// How a test runs. Each kind of input has its own.
#[async_trait]
pub trait Body: Send + Sync {
    /// Gives the test's rows, or why there are none. `name` is the test's.
    async fn run(&self, name: &str, session: &mut Session) -> Result<Vec<RowResult>, NotPassed>;

    /// Whether the test needs a kubectl that fits the cluster's version.
    fn runs_commands(&self) -> bool;

    fn install_steps(&self) -> Vec<&InstallStep> {
        Vec::new()
    }

    /// The files and directories that the test's commands name.
    fn named_paths(&self) -> Vec<PathBuf> {
        Vec::new()
    }

    /// `None` if the test runs a user's command or reads the environment, since its result can then never be reused.
    fn input_digest(&self) -> Option<InputDigest> {
        None
    }

    /// Whether the test may keep a user's program running in the background, and so hold a port of the machine.
    fn starts_processes(&self) -> bool {
        false
    }

    /// Whether the test has a `start` step.
    fn starts_controller(&self) -> bool {
        false
    }

    /// Whether the test starts servers of its own, and has no use for the setup's processes.
    async fn has_own_control_plane(&self) -> bool {
        false
    }

    /// What the test installs, if it is an input to `check`.
    fn checked_path(&self) -> Option<&Path> {
        None
    }

    fn runs_chainsaw(&self) -> bool {
        false
    }

    fn upgrade_role(&self) -> UpgradeRole<'_> {
        UpgradeRole::After
    }

    /// Whether the test reads what a server has counted since it started, which no reset undoes.
    fn reads_server_counters(&self) -> bool {
        false
    }

    /// Whether the test's known failures are another test's too, so that this test may pass.
    fn shares_known_failures(&self) -> bool {
        false
    }

    /// False if all of the test's steps are meant for other versions.
    fn has_work_for(&self, _version: Version) -> bool {
        true
    }
}

/// What runs on a cluster before the tests. Its session lasts as long as theirs.
#[async_trait]
pub trait Setup: Body {
    async fn set_up(&self, session: &mut Session) -> Result<(), NotPassed>;

    /// Whether the setup can run before the controllers start.
    fn only_installs_crds(&self) -> bool;
}

/// What a test does on a column that is upgraded.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum UpgradeRole<'a> {
    /// The test runs once the upgrade is done.
    After,
    /// The test begins before the upgrade and carries it out itself. It runs on other columns too.
    Drives,
    /// The test waits for the upgrade at one of its steps, so it needs one: from a version in `from`, if that is set.
    Needs { from: Option<&'a Range> },
}

impl Suite {
    pub fn new(name: String) -> Self {
        Self { name, ..Self::default() }
    }

    /// A suite of one test with a cluster to itself, since what it leaves there cannot all be tracked.
    pub fn single(name: String, rows: Rows, test: Test) -> Self {
        Self {
            tests: vec![Arc::new(test)],
            rows,
            isolation: Some(Isolation { cluster: ClusterNeed::Any, parallel: 1, clean_up: true, is_shardable: false }),
            ..Self::new(name)
        }
    }

    pub fn of_scenarios(name: String, tests: Vec<Arc<Test>>) -> Self {
        let isolation = Isolation { cluster: ClusterNeed::Any, parallel: 1, clean_up: true, is_shardable: true };
        Self { tests, rows: Rows::Scenarios, isolation: Some(isolation), ..Self::new(name) }
    }

    /// Whether the suite comes from an input to `check`.
    pub fn is_check(&self) -> bool {
        matches!(self.rows, Rows::Objects | Rows::UpgradedObjects | Rows::Scenarios)
    }

    pub fn info(&self) -> SuiteInfo {
        let test = |test: &Arc<Test>| TestInfo { name: test.name.clone(), description: test.description.clone() };
        SuiteInfo {
            name: self.name.clone(),
            description: self.description.clone(),
            install: matches!(self.rows, Rows::Objects | Rows::UpgradedObjects),
            upgrade: self.rows == Rows::UpgradedObjects,
            from: self.from.clone(),
            finds_rows: self.has_dynamic_rows(),
            faults: false,
            helm: self.helm.clone(),
            charts: self.charts.clone(),
            tests: self.tests.iter().map(test).collect(),
        }
    }

    /// Whether the rows are known only once the suite has run.
    pub fn has_dynamic_rows(&self) -> bool {
        !matches!(self.rows, Rows::Tests | Rows::Scenarios)
    }

    pub fn cleans_up(&self) -> bool {
        self.isolation.as_ref().is_none_or(|isolation| isolation.clean_up)
    }

    /// Whether a test may rely on what an earlier one did.
    pub fn has_dependent_tests(&self) -> bool {
        matches!(&self.isolation, Some(own) if !own.is_shardable && (own.parallel == 1 || !own.clean_up))
    }

    pub fn cluster_need(&self) -> &ClusterNeed {
        self.isolation.as_ref().map_or(&ClusterNeed::Any, |isolation| &isolation.cluster)
    }

    pub fn starts_processes(&self) -> bool {
        self.setup.as_ref().is_some_and(|setup| setup.starts_processes())
            || self.tests.iter().any(|test| test.body.starts_processes())
    }

    pub fn runs_commands(&self) -> bool {
        self.setup.as_ref().is_some_and(|setup| setup.runs_commands())
            || self.tests.iter().any(|test| test.body.runs_commands())
    }
}

impl Test {
    /// The marks under the exact name of `row`, or else under the first pattern that matches it.
    pub fn marks_of(&self, row: &str) -> Option<&RowMarks> {
        // A wide pattern must not hide a crash of the command itself.
        let mut patterns = self.row_marks.iter().filter(|_| row != self.name);
        self.row_marks
            .get(row)
            .or_else(|| Some(patterns.find(|(pattern, _)| RowMarks::selects(pattern, row))?.1))
    }

    pub fn new(name: impl Into<String>, body: impl Body + 'static) -> Self {
        Self {
            name: name.into(),
            description: None,
            versions: None,
            profiles: Vec::new(),
            known_failures: Vec::new(),
            row_marks: BTreeMap::new(),
            requires: BTreeSet::new(),
            is_optional: false,
            scenario: None,
            exclusive: false,
            skip: None,
            namespace: None,
            files: Vec::new(),
            body: Arc::new(body),
        }
    }
}
