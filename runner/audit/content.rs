//! The parts of a written object that the server checks further permissions for.

use serde::{
    Deserialize, Deserializer,
    de::{DeserializeOwned, IgnoredAny},
};

use crate::results::PolicyRule;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Content {
    #[serde(deserialize_with = "or_default")]
    pub metadata: Metadata,
    #[serde(deserialize_with = "or_default")]
    pub rules: Vec<PolicyRule>,
    #[serde(deserialize_with = "or_default")]
    pub role_ref: Option<RoleRef>,
    pub aggregation_rule: Option<IgnoredAny>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Metadata {
    #[serde(deserialize_with = "or_default")]
    pub owner_references: Vec<Owner>,
    #[serde(deserialize_with = "or_default")]
    annotations: Annotations,
}

#[derive(Default, Deserialize)]
struct Annotations {
    #[serde(rename = "control-plane.alpha.kubernetes.io/leader")]
    leader: Option<IgnoredAny>,
}

#[derive(Clone, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Owner {
    pub api_version: String,
    pub kind: String,
    uid: String,
    pub block_owner_deletion: Option<bool>,
}

#[derive(Deserialize)]
pub(super) struct RoleRef {
    pub kind: String,
    pub name: String,
}

impl Content {
    /// Older clients elect their leader with a ConfigMap or an Endpoints.
    pub fn is_leader_lock(&self) -> bool {
        self.metadata.annotations.leader.is_some()
    }
}

/// A custom resource may have a field of the same name in any shape, and its event must not be lost for that.
fn or_default<'de, T: DeserializeOwned + Default, D: Deserializer<'de>>(deserializer: D) -> Result<T, D::Error> {
    Ok(T::deserialize(serde_json::Value::deserialize(deserializer)?).unwrap_or_default())
}
