//! A step as it is written. The comments here become the descriptions in the JSON Schema.

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, de};

use crate::{
    expression::{Template, Text, Texts},
    input::Located,
    install::Source,
    matching::{Expect, Lists},
    model::{PathOr, Range, Timeout, with_schema},
    steps::{RawRequest, WebhookStep},
};

/// An inline object, or `{file: PATH}`.
type Object = Option<Template>;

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
    pub(super) request: Option<RawRequest>,
    /// Run a shell script, or a list of a program and its arguments.
    pub(super) run: Option<Template>,
    /// Install manifests, a kustomization or a chart: a path, or a mapping with `path` and values.
    pub(super) install: Option<PathOr<Source>>,
    /// Start a process that runs until the test ends or, in a setup, until the cluster stops.
    pub(super) start: Option<StartEntry>,
    /// Serve an admission or conversion webhook until the test ends.
    pub(super) webhook: Option<WebhookStep>,
    /// Wait until the process that a `start` step gave this name has stopped writing.
    pub(super) settles: Option<Located<String>>,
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
    /// For `assert` and `absent`: once it holds, it must go on holding for this long. For `settles`: the time with no write; default: 3s.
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

/// A controller under test, as a local process.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct StartEntry {
    /// Names it in messages, and its log file.
    pub name: String,
    /// A command that builds it, once for all versions. Expressions here and in `run` see `bin`, a directory for the program.
    pub build: Option<Template>,
    /// A shell script, or a list of a program and its arguments. Expressions also see `ports` and `certs`.
    pub run: Template,
    pub env: Option<Texts>,
    /// `NAMESPACE/NAME` of an installed Deployment. The process gets what its container would, and ports of its own. Linux only.
    pub deployment: Option<Located<String>>,
    /// Which of the Deployment's containers it is. Default: the only one, or the Pod's default.
    pub container: Option<Located<String>>,
    /// Arguments in place of the container's.
    pub args: Option<Located<Vec<Located<Text>>>>,
    /// `NAMESPACE/NAME` of the ServiceAccount that it runs as. Default: full access.
    pub service_account: Option<Located<String>>,
    /// Put that account's token where a Pod has it, for code that loads only the in-cluster configuration. Linux only.
    pub in_cluster: Option<Located<bool>>,
    /// Names for free ports.
    #[serde(default)]
    pub ports: Vec<String>,
    pub ready: Option<Located<ReadyEntry>>,
    /// The port of its webhook server. The webhooks installed before are pointed at it.
    pub webhook_port: Option<Located<String>>,
}

/// When it is ready: `log`, or `port` with an optional `path`.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct ReadyEntry {
    /// A regular expression that its output matches.
    pub log: Option<String>,
    /// One of `ports`, which is open.
    pub port: Option<String>,
    /// A path on that port, which answers a plain HTTP GET with a 2xx.
    pub path: Option<String>,
}
