//! KUTTL's own kinds, as they are written. As in KUTTL, a missing key is a zero value.

use std::collections::{BTreeMap, BTreeSet};

use kube::core::{Expression, Selector};
use serde::{Deserialize, de::IgnoredAny};

pub(super) type Labels = BTreeMap<String, String>;

/// Keys that are understood, and that cannot change a verdict here.
pub(super) const IGNORED_KEYS: [&str; 17] = [
    "apiVersion",
    "kind",
    "artifactsDir",
    "attachControlPlaneOutput",
    "controlPlaneArgs",
    "kindContext",
    "kindNodeCache",
    "kubeconfigLoading",
    "reportFormat",
    "reportGranularity",
    "reportName",
    "skipClusterDelete",
    "suppress",
    "unitTest",
    "metadata",
    "uid",
    "resourceVersion",
];

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct TestSuite {
    pub metadata: Metadata,
    pub test_dirs: Vec<String>,
    pub crd_dir: String,
    pub manifest_dirs: Vec<String>,
    pub commands: Vec<Command>,
    pub timeout: i64,
    pub parallel: usize,
    pub namespace: String,
    pub skip_delete: bool,
    pub delete_policy: String,
    pub ignore_files: Vec<String>,
    pub start_control_plane: bool,
    #[serde(rename = "startKIND")]
    pub start_kind: bool,
    pub kind_config: String,
    pub kind_containers: Vec<String>,
    pub config: Option<IgnoredAny>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct Metadata {
    pub name: String,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct TestStep {
    pub index: Option<u32>,
    pub apply: Vec<String>,
    pub assert: Vec<String>,
    pub error: Vec<String>,
    pub delete: Vec<Reference>,
    pub commands: Vec<Command>,
    pub kubeconfig: String,
    pub context: String,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct TestAssert {
    pub timeout: i64,
    pub commands: Vec<Command>,
    pub collectors: Vec<TestCollector>,
    pub resource_refs: Vec<Reference>,
    pub assert_all: Vec<Assertion>,
    pub assert_any: Vec<Assertion>,
}

/// Also decodes a TestCase, which has the same keys.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct TestFile {
    pub test_run_selector: LabelSelector,
}

#[derive(Debug, Default, Clone, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Command {
    /// Split into words once its `$VARIABLES` are replaced.
    pub command: String,
    pub script: String,
    /// Adds `--namespace` to a `command` that has none.
    pub namespaced: bool,
    /// Neither the exit code nor a time-out is a failure.
    pub ignore_failure: bool,
    pub background: bool,
    /// Keeps the output out of reports and logs.
    pub skip_log_output: bool,
    pub timeout: i64,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct TestCollector {
    #[serde(rename = "type")]
    kind: String,
    pod: String,
    namespace: String,
    container: String,
    selector: String,
    tail: i64,
    command: String,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Reference {
    pub api_version: String,
    pub kind: String,
    pub namespace: String,
    pub name: String,
    pub labels: Labels,
    #[serde(rename = "ref")]
    pub variable: String,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Assertion {
    pub cel_expr: String,
}

/// Stricter than Kubernetes' own type, so that a mistake is named with its field.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct LabelSelector {
    match_labels: Labels,
    match_expressions: Vec<LabelRequirement>,
}

#[derive(Debug, Deserialize)]
struct LabelRequirement {
    key: String,
    operator: Operator,
    #[serde(default)]
    values: BTreeSet<String>,
}

#[derive(Debug, Clone, Copy, Deserialize)]
enum Operator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
}

impl From<LabelSelector> for Selector {
    fn from(written: LabelSelector) -> Self {
        let expression = |LabelRequirement { key, operator, values }| match operator {
            Operator::In => Expression::In(key, values),
            Operator::NotIn => Expression::NotIn(key, values),
            Operator::Exists => Expression::Exists(key),
            Operator::DoesNotExist => Expression::DoesNotExist(key),
        };
        let mut selector = Self::from_iter(written.match_labels);
        selector.extend(written.match_expressions.into_iter().map(expression));
        selector
    }
}

impl TestCollector {
    /// The command that collects, or why there is none.
    pub fn command(&self) -> Result<Command, String> {
        let Self { pod, container, selector, .. } = self;
        let namespace = if self.namespace.is_empty() { "$NAMESPACE" } else { &self.namespace };
        let flag = |name: &str, value: &str| match value {
            "" => String::new(),
            value => format!("--{name}={}", shell_words::quote(value)),
        };
        let command = match self.kind.to_lowercase().as_str() {
            "" | "command" if !self.command.is_empty() => self.command.clone(),
            "events" => format!("kubectl get events {pod} --namespace={namespace}"),
            "" | "pod" if !pod.is_empty() || !selector.is_empty() => {
                let tail = if self.tail == 0 { String::new() } else { format!("--tail={}", self.tail) };
                let selector = flag("selector", selector);
                let container =
                    if container.is_empty() { "--all-containers".into() } else { flag("container", container) };
                format!("kubectl logs --prefix {pod} --namespace={namespace} {selector} {container} {tail}")
            }
            "" | "pod" | "command" => return Err("it has no `pod`, `selector` or `command`".into()),
            other => return Err(format!("its type `{other}` is not `pod`, `events` or `command`")),
        };
        Ok(Command { command: command.trim().to_owned(), ignore_failure: true, ..Command::default() })
    }
}
