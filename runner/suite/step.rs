use std::{collections::BTreeMap, fmt, path::PathBuf, sync::Arc};

use bytes::Bytes;
use schemars::JsonSchema;
use serde::{
    Deserialize, Deserializer,
    de::{self, Visitor},
};

use super::{Install, Requirement, Start};
use crate::{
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
}

#[derive(Debug, Clone)]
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
    Request(RawRequest),
    Run(Command),
    Install(Install),
    Start(Box<Start>),
    Webhook(Arc<Hook>),
    Restart,
}

#[derive(Debug, Clone)]
pub enum Verb {
    Create,
    Apply { force: bool },
    Replace,
    CreateOrReplace,
    Update,
    Patch(Patch),
    Delete,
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
}

#[derive(Debug, Clone)]
pub enum CommandLine {
    Shell(Text),
    Words(Vec<Text>),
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
}

impl Step {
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
        matches!(&self.action, Action::Objects { verb: Verb::Create | Verb::Apply { .. }, objects, .. }
            if objects.iter().all(is_crd))
    }
}

impl Action {
    pub fn key(&self) -> &'static str {
        match self {
            Self::Objects { verb, .. } => verb.key(),
            Self::Until(_) => "assert",
            Self::Request(_) => "request",
            Self::Run(_) => "run",
            Self::Install(_) => "install",
            Self::Start(_) => "start",
            Self::Webhook(_) => "webhook",
            Self::Restart => "restart",
        }
    }
}

impl Verb {
    pub fn key(&self) -> &'static str {
        match self {
            Self::Create => "create",
            Self::Apply { .. } => "apply",
            Self::Replace => "replace",
            Self::CreateOrReplace => "createOrReplace",
            Self::Update => "update",
            Self::Patch(_) => "patch",
            Self::Delete => "delete",
            Self::Get => "get",
            Self::List => "list",
            Self::Watch => "watch",
            Self::Assert => "assert",
            Self::Absent => "absent",
        }
    }

    pub fn writes(&self) -> bool {
        !matches!(self, Self::Delete | Self::Get | Self::List | Self::Watch | Self::Assert | Self::Absent)
    }

    pub fn needs_name(&self) -> bool {
        !matches!(self, Self::Create | Self::List | Self::Watch | Self::Assert | Self::Absent)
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
