//! A step as it is written. The comments here become the descriptions in the JSON Schema.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, de};

use super::start_file::StartEntry;
use crate::{
    expression::{Expression, Template, Text},
    input::Located,
    install::Source,
    matching::{Expect, Lists},
    model::{OneOrMany, PathOr, Range, Timeout, with_schema},
    steps::Conversion,
};

/// An inline object, or `{file: PATH}`.
type Object = Option<Template>;
pub(super) type Texts = BTreeMap<String, Located<Text>>;

/// One action, with its options.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct StepEntry {
    /// POST an object, inline or as `{file: PATH}`.
    pub(super) create: Object,
    /// Apply an object, server-side.
    pub(super) apply: Object,
    /// PUT an object just as it is written.
    pub(super) replace: Object,
    /// POST an object or, if it exists, PUT it with the current resourceVersion.
    pub(super) create_or_replace: Object,
    /// GET an object, merge these fields into it and PUT it, again on a conflict.
    pub(super) update: Object,
    /// PATCH an object with these fields, or with `ops`.
    pub(super) patch: Object,
    /// DELETE an object.
    pub(super) delete: Object,
    /// GET an object.
    pub(super) get: Object,
    /// List objects of a kind, by their `metadata.labels` if given.
    pub(super) list: Object,
    /// Watch until an event matches `expect.body` and `expect.cel`.
    pub(super) watch: Object,
    /// Wait until an object has these fields, or until a CEL expression is true.
    pub(super) assert: Object,
    /// Wait until no object has these fields.
    pub(super) absent: Object,
    /// Send any request to the apiserver.
    pub(super) request: Option<RequestEntry>,
    /// Run a shell script, or a list of a program and its arguments.
    pub(super) run: Option<Template>,
    /// Install manifests, a kustomization or a chart: a path, or a mapping with `path` and values.
    pub(super) install: Option<PathOr<Source>>,
    /// Start a process that runs until the test ends or, in a setup, until the cluster stops.
    pub(super) start: Option<StartEntry>,
    /// Serve an admission or conversion webhook until the test ends.
    pub(super) webhook: Option<WebhookEntry>,
    /// End the process that a `start` step gave this name.
    pub(super) stop: Option<Located<String>>,
    /// Restart a started process by its name or, with `restart: apiserver`, the apiserver over the same etcd.
    #[serde(default, deserialize_with = "present")]
    pub(super) restart: Option<Template>,
    /// Upgrade the cluster along its column's path. Write `upgrade: cluster`, or `upgrade: {from: RANGE}`.
    #[serde(default, deserialize_with = "present")]
    pub(super) upgrade: Option<UpgradeEntry>,

    /// What failure messages call this step.
    pub(super) name: Option<String>,
    /// The versions on which the step is carried out. Default: all.
    pub(super) versions: Option<Range>,
    pub(super) expect: Option<Expect>,
    pub(super) lists: Option<Lists>,
    /// Keep the body of the answer in a variable of this name.
    pub(super) save: Option<Located<String>>,
    /// How long the step may take. Default: 30s.
    pub(super) timeout: Option<Timeout>,
    /// Repeat the step until it is as expected, or its time is up.
    pub(super) retry: Option<bool>,
    /// For `assert` and `absent`: once it holds, it must go on holding for this long.
    pub(super) stays: Option<Timeout>,
    /// Act as this user: a name, `{user, groups}` or `{serviceAccount}`.
    #[serde(rename = "as")]
    pub(super) actor: Option<Template>,
    /// The field manager of a write. Default: kubematrix.
    pub(super) manager: Option<Located<Text>>,
    /// For `apply`: take over fields that other managers own.
    pub(super) force: Option<bool>,
    /// For `patch`: the kind of patch. Default: `merge`, or `json` with `ops`.
    #[serde(rename = "type")]
    pub(super) patch_type: Option<PatchType>,
    /// For `patch`: the operations of a JSON patch.
    pub(super) ops: Option<Template>,
    /// Address a subresource, such as `status`.
    pub(super) subresource: Option<String>,
    /// Query parameters, such as `{dryRun: All}`.
    pub(super) query: Option<Texts>,
    /// For `run`: more environment variables.
    pub(super) env: Option<Texts>,
}

/// Keeps a key that has no value, which `Option` would drop.
fn present<'de, T: Deserialize<'de>, D: Deserializer<'de>>(deserializer: D) -> Result<Option<T>, D::Error> {
    T::deserialize(deserializer).map(Some)
}

/// The versions that the test can start on.
#[derive(Debug, Clone)]
pub(super) struct UpgradeEntry(pub Option<Range>);

impl<'de> Deserialize<'de> for UpgradeEntry {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self(None))
    }
}

impl<'de> de::Visitor<'de> for UpgradeEntry {
    type Value = Self;

    fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("`cluster`, or `{from: RANGE}`; the versions come from --upgrade FROM:TO")
    }

    fn visit_unit<E>(self) -> Result<Self, E> {
        Ok(self)
    }

    fn visit_bool<E: de::Error>(self, value: bool) -> Result<Self, E> {
        if value { Ok(self) } else { Err(E::invalid_value(de::Unexpected::Bool(value), &self)) }
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Self, E> {
        if text == "cluster" { Ok(self) } else { Err(E::invalid_value(de::Unexpected::Str(text), &self)) }
    }

    fn visit_map<A: de::MapAccess<'de>>(self, map: A) -> Result<Self, A::Error> {
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        struct Keys {
            from: Option<Range>,
        }
        Keys::deserialize(de::value::MapAccessDeserializer::new(map)).map(|keys| Self(keys.from))
    }
}

with_schema!(UpgradeEntry, {"anyOf": [
    {"enum": ["cluster", true, null]},
    {"type": "object", "properties": {"from": {"type": ["string", "number", "array"]}}, "additionalProperties": false}
]});

#[derive(Debug, Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(super) enum PatchType {
    Merge,
    Strategic,
    Json,
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct RequestEntry {
    #[serde(default)]
    pub method: Method,
    /// The path and query, from `/`.
    pub path: Located<Text>,
    /// A string is sent as it is, `{file: PATH}` as the file's bytes, and anything else as JSON.
    pub body: Option<Template>,
    /// Default: `application/json`, or `application/merge-patch+json` for PATCH.
    pub content_type: Option<String>,
    /// More headers, such as `Accept` or `Impersonate-User`.
    pub headers: Option<Texts>,
}

#[derive(Debug, Clone, Copy, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "UPPERCASE")]
pub(super) enum Method {
    #[default]
    Get,
    Head,
    Options,
    Post,
    Put,
    Patch,
    Delete,
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct WebhookEntry {
    #[serde(rename = "type")]
    pub kind: HookType,
    /// Which requests an admission webhook gets, as in a webhook configuration.
    pub rules: Option<Template>,
    /// More fields of the webhook's entry in its configuration, such as `matchPolicy`.
    pub settings: Option<Template>,
    /// Deny or patch only if this is true; allow otherwise. It also sees `request`.
    pub when: Option<Located<Expression>>,
    /// Refuse the request with this message.
    pub deny: Option<Located<Text>>,
    /// For a mutating webhook: the operations of a JSON patch.
    pub patch: Option<Template>,
    /// For a conversion webhook: what to change between versions.
    pub convert: Option<OneOrMany<Conversion>>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(super) enum HookType {
    Validating,
    Mutating,
    Conversion,
}

impl From<Method> for http::Method {
    fn from(method: Method) -> Self {
        match method {
            Method::Get => Self::GET,
            Method::Head => Self::HEAD,
            Method::Options => Self::OPTIONS,
            Method::Post => Self::POST,
            Method::Put => Self::PUT,
            Method::Patch => Self::PATCH,
            Method::Delete => Self::DELETE,
        }
    }
}
