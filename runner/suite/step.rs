use std::{collections::BTreeMap, fmt, path::PathBuf, sync::Arc};

use bytes::Bytes;
use schemars::JsonSchema;
use serde::{
    Deserialize, Deserializer,
    de::{self, Visitor},
};

use super::{Install, Requirement, Start};
use crate::{
    api::Object,
    config::{
        Range,
        scalar::{OneOrMany, Timeout, with_schema},
        yaml::Located,
    },
    expression::{Expression, Pattern, Template, Text},
};

#[derive(Debug, Clone)]
pub struct Step {
    pub place: Place,
    pub name: Option<String>,
    pub versions: Option<Range>,
    pub action: Action,
    pub expect: Expect,
    pub lists: Lists,
    pub save: Option<String>,
    pub timeout: Timeout,
    pub retry: bool,
    /// Their output goes with a failure.
    pub on_failure: Vec<Command>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Place {
    pub file: Arc<str>,
    pub line: usize,
}

#[derive(Debug, Clone)]
pub enum Action {
    /// The verb is applied to each object in turn.
    Objects {
        verb: Verb,
        objects: Vec<Template>,
        options: CallOptions,
    },
    /// An `assert` of an expression instead of an object.
    Until(Expression),
    /// Waits until all of these hold at the same time.
    Hold(Vec<Check>),
    Request(RawRequest),
    Run(Command),
    Install(Install),
    Start(Box<Start>),
    Webhook(Arc<Hook>),
    Restart,
    /// The moment at which the cluster is upgraded. The test is for paths that start in `from`.
    Upgrade {
        from: Option<Range>,
    },
}

#[derive(Debug, Clone)]
pub struct Check {
    pub place: Place,
    pub condition: Condition,
}

#[derive(Debug, Clone)]
pub enum Condition {
    Present(Object),
    Absent(Object),
    Succeeds(Command),
    True(Claims),
}

/// Expressions about objects, each of which is read into a variable.
#[derive(Debug, Clone)]
pub struct Claims {
    pub objects: Vec<(String, Object)>,
    pub all: Vec<Expression>,
    pub any: Vec<Expression>,
}

#[derive(Debug, Clone)]
pub enum Verb {
    Create,
    Apply {
        force: bool,
    },
    Replace,
    CreateOrReplace,
    CreateOrPatch,
    Update,
    Patch(Patch),
    Delete,
    /// Deletes whatever has the name or the labels, if anything has, and waits until it is gone.
    Purge,
    Get,
    List,
    Watch,
    Assert,
    Absent,
}

#[derive(Debug, Clone)]
pub enum Patch {
    Merge,
    Strategic,
    Json(Template),
}

#[derive(Debug, Clone, Default)]
pub struct CallOptions {
    pub manager: Option<Text>,
    pub subresource: Option<String>,
    pub query: BTreeMap<String, Text>,
}

#[derive(Debug, Clone)]
pub struct RawRequest {
    pub method: http::Method,
    pub path: Text,
    pub body: Option<RawBody>,
    pub content_type: Option<String>,
    pub headers: BTreeMap<String, Text>,
}

#[derive(Debug, Clone)]
pub enum RawBody {
    Inline(Template),
    File(Bytes),
}

#[derive(Debug, Clone)]
pub struct Command {
    pub line: CommandLine,
    pub folder: PathBuf,
    pub env: BTreeMap<String, Text>,
    pub kuttl: Option<KuttlManner>,
}

/// As in KUTTL, such a command's kubeconfig names no namespace, and what it leaves running goes on until the test ends.
#[derive(Debug, Clone)]
pub struct KuttlManner {
    /// Goes first on PATH.
    pub bin: PathBuf,
    /// Neither its exit code nor its running out of time is a failure.
    pub tolerant: bool,
    /// Its output is kept out of reports and logs.
    pub quiet: bool,
    pub background: bool,
}

#[derive(Debug, Clone)]
pub enum CommandLine {
    Shell(Text),
    Words(Vec<Text>),
    /// Split into words once its `$VARIABLES` are replaced. `namespaced` adds `--namespace` if it has none.
    Expanded {
        text: String,
        namespaced: bool,
    },
}

#[derive(Debug, Clone)]
pub enum Hook {
    Admission(Box<Admission>),
    Conversion(Vec<Conversion>),
}

#[derive(Debug, Clone)]
pub struct Admission {
    pub mutating: bool,
    pub rules: Template,
    pub settings: Option<Template>,
    pub when: Option<Expression>,
    pub deny: Option<Text>,
    pub patch: Option<Template>,
}

/// How a conversion webhook turns one version into another, besides changing `apiVersion`.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Conversion {
    /// The version of the object that comes in, such as `v1alpha1`. Default: any.
    pub from: Option<String>,
    /// The version asked for.
    pub to: String,
    /// A merge patch, in which expressions also see `object`.
    pub patch: Template,
}

/// What the answer to a step must be like.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Expect {
    /// The HTTP status, or a list of those allowed. Default: any 2xx. For `run`, the exit code; default 0.
    pub status: Option<Located<OneOrMany<u16>>>,
    /// A regular expression that the server's message, or a command's output, must match.
    pub message: Option<Located<Pattern>>,
    /// A regular expression that one Warning header must match, or `false` for no warnings.
    pub warning: Option<Located<Warning>>,
    /// A subset of the body.
    pub body: Option<Template>,
    /// Checks on the bytes of the body, before any decoding.
    #[serde(default)]
    pub raw: Raw,
    /// Expressions that must be true. They also see `body`, `status` and `warnings`.
    pub cel: Option<Located<OneOrMany<Expression>>>,
}

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Raw {
    /// Text that must be there.
    pub contains: Option<Located<OneOrMany<Text>>>,
    /// Text that must not be there.
    pub not_contains: Option<Located<OneOrMany<Text>>>,
}

#[derive(Debug, Clone)]
pub enum Warning {
    None,
    Any,
    Matching(Pattern),
}

/// How lists in a subset are compared.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Lists {
    /// The same length, item by item.
    #[default]
    Ordered,
    /// The same length, in any order.
    Unordered,
    /// Each expected item is there, among any others.
    Contains,
    /// Like `Ordered`, and a `null` does not match a missing key: KUTTL's rule.
    #[serde(skip)]
    Literal,
}

impl Step {
    pub fn new(place: Place, action: Action, timeout: Timeout) -> Self {
        let lists = if matches!(action, Action::Hold(_)) { Lists::Literal } else { Lists::Ordered };
        let (name, versions, expect, save, retry, on_failure) = Default::default();
        Self { place, name, versions, action, expect, lists, save, timeout, retry, on_failure }
    }

    pub fn runs_commands(&self) -> bool {
        match &self.action {
            Action::Run(_) => true,
            Action::Hold(checks) => {
                !self.on_failure.is_empty()
                    || checks.iter().any(|check| matches!(check.condition, Condition::Succeeds(_)))
            }
            _ => false,
        }
    }

    pub fn implies(&self) -> Option<Requirement> {
        match self.action {
            Action::Webhook(_) => Some(Requirement::Webhooks),
            Action::Start(ref start) if start.webhook_port.is_some() => Some(Requirement::Webhooks),
            Action::Restart => Some(Requirement::Restart),
            _ => None,
        }
    }

    /// Whether the step does nothing but install CustomResourceDefinitions.
    pub fn only_defines_types(&self) -> bool {
        let is_crd = |object: &Template| object.literal_field("kind") == Some("CustomResourceDefinition");
        matches!(&self.action, Action::Objects { verb: Verb::Create | Verb::CreateOrPatch | Verb::Apply { .. }, objects, .. }
            if objects.iter().all(is_crd))
    }
}

impl Action {
    /// Such a step waits for other tests, and cannot be left half done.
    pub fn stops_the_server(&self) -> bool {
        matches!(self, Self::Restart | Self::Upgrade { .. })
    }

    pub fn key(&self) -> &'static str {
        match self {
            Self::Objects { verb, .. } => verb.key(),
            Self::Until(_) | Self::Hold(_) => "assert",
            Self::Request(_) => "request",
            Self::Run(_) => "run",
            Self::Install(_) => "install",
            Self::Start(_) => "start",
            Self::Webhook(_) => "webhook",
            Self::Restart => "restart",
            Self::Upgrade { .. } => "upgrade",
        }
    }
}

impl Verb {
    pub fn key(&self) -> &'static str {
        match self {
            Self::Create => "create",
            Self::Apply { .. } | Self::CreateOrPatch => "apply",
            Self::Replace => "replace",
            Self::CreateOrReplace => "createOrReplace",
            Self::Update => "update",
            Self::Patch(_) => "patch",
            Self::Delete | Self::Purge => "delete",
            Self::Get => "get",
            Self::List => "list",
            Self::Watch => "watch",
            Self::Assert => "assert",
            Self::Absent => "absent",
        }
    }

    pub fn writes(&self) -> bool {
        !matches!(self, Self::Delete | Self::Purge | Self::Get | Self::List | Self::Watch | Self::Assert | Self::Absent)
    }

    pub fn needs_name(&self) -> bool {
        !matches!(self, Self::Create | Self::List | Self::Watch | Self::Assert | Self::Absent)
    }
}

impl fmt::Display for Condition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Present(object) => write!(f, "assert {object}"),
            Self::Absent(object) => write!(f, "errors {object}"),
            Self::Succeeds(command) => {
                write!(f, "assert `{}`", command.line.to_string().lines().next().unwrap_or_default())
            }
            Self::True(_) => f.write_str("assert"),
        }
    }
}

impl fmt::Display for CommandLine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Shell(text) => text.fmt(f),
            Self::Words(words) => match &words[..] {
                [shell, flag, script] if shell.as_literal() == Some("/bin/sh") && flag.as_literal() == Some("-c") => {
                    script.fmt(f)
                }
                _ => f.write_str(&shell_words::join(words.iter().map(ToString::to_string))),
            },
            Self::Expanded { text, .. } => f.write_str(text),
        }
    }
}

impl<'de> Deserialize<'de> for Warning {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct PatternOrFlag;

        impl Visitor<'_> for PatternOrFlag {
            type Value = Warning;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a regular expression in quotes, or `false` for no warnings")
            }

            fn visit_bool<E>(self, any: bool) -> Result<Warning, E> {
                Ok(if any { Warning::Any } else { Warning::None })
            }

            fn visit_str<E: de::Error>(self, pattern: &str) -> Result<Warning, E> {
                pattern.parse().map(Warning::Matching).map_err(E::custom)
            }
        }

        deserializer.deserialize_any(PatternOrFlag)
    }
}

with_schema!(Warning, {"type": ["string", "boolean"]});
