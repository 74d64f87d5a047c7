//! A step as it is written. The comments here become the descriptions in the JSON Schema.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer};

use super::{Conversion, Expect, Lists};
use crate::{
    config::{
        Range,
        scalar::{OneOrMany, Timeout},
        yaml::Located,
    },
    expression::{Expression, Template, Text},
};

/// An inline object, or `{file: PATH}`.
type Object = Option<Template>;
pub(super) type Texts = BTreeMap<String, Located<Text>>;

/// One action, with its options.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct StepEntry {
    /// POST an object, inline or as `{file: PATH}`.
    pub create: Object,
    /// Apply an object, server-side.
    pub apply: Object,
    /// PUT an object just as it is written.
    pub replace: Object,
    /// POST an object or, if it exists, PUT it with the current resourceVersion.
    pub create_or_replace: Object,
    /// GET an object, merge these fields into it and PUT it, again on a conflict.
    pub update: Object,
    /// PATCH an object with these fields, or with `ops`.
    pub patch: Object,
    /// DELETE an object.
    pub delete: Object,
    /// GET an object.
    pub get: Object,
    /// List objects of a kind, by their `metadata.labels` if given.
    pub list: Object,
    /// Watch until an event matches `expect.body` and `expect.cel`.
    pub watch: Object,
    /// Wait until an object has these fields, or until a CEL expression is true.
    pub assert: Object,
    /// Wait until no object has these fields.
    pub absent: Object,
    /// Send any request to the apiserver.
    pub request: Option<RequestEntry>,
    /// Run a shell script, or a list of a program and its arguments.
    pub run: Option<Template>,
    /// Serve an admission or conversion webhook until the test ends.
    pub webhook: Option<WebhookEntry>,
    /// Restart the apiserver over the same etcd. Write `restart: apiserver`.
    #[serde(default, deserialize_with = "present")]
    pub restart: Option<Template>,

    /// What failure messages call this step.
    pub name: Option<String>,
    /// The versions on which the step is carried out. Default: all.
    pub versions: Option<Range>,
    pub expect: Option<Expect>,
    pub lists: Option<Lists>,
    /// Keep the body of the answer in a variable of this name.
    pub save: Option<Located<String>>,
    /// How long the step may take. Default: 30s.
    pub timeout: Option<Timeout>,
    /// Repeat the step until it is as expected, or its time is up.
    pub retry: Option<bool>,
    /// The field manager of a write. Default: kubematrix.
    pub manager: Option<Located<Text>>,
    /// For `apply`: take over fields that other managers own.
    pub force: Option<bool>,
    /// For `patch`: the kind of patch. Default: `merge`, or `json` with `ops`.
    #[serde(rename = "type")]
    pub patch_type: Option<PatchType>,
    /// For `patch`: the operations of a JSON patch.
    pub ops: Option<Template>,
    /// Address a subresource, such as `status`.
    pub subresource: Option<String>,
    /// Query parameters, such as `{dryRun: All}`.
    pub query: Option<Texts>,
    /// For `run`: more environment variables.
    pub env: Option<Texts>,
}

/// Keeps a key that has no value, which `Option` would drop.
fn present<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Template>, D::Error> {
    Template::deserialize(deserializer).map(Some)
}

#[derive(Debug, Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(super) enum PatchType {
    Merge,
    Strategic,
    Json,
}

#[derive(Debug, Deserialize, JsonSchema)]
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

#[derive(Debug, Deserialize, JsonSchema)]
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
