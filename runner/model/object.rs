use derive_more::Display;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

/// Kubernetes' own API groups under `k8s.io`. Add-ons use that domain too.
const BUILT_IN_GROUPS: [&str; 20] = [
    "admissionregistration",
    "apiextensions",
    "apiregistration",
    "auditregistration",
    "authentication",
    "authorization",
    "certificates",
    "coordination",
    "discovery",
    "events",
    "flowcontrol.apiserver",
    "internal.apiserver",
    "networking",
    "node",
    "rbac.authorization",
    "resource",
    "scheduling",
    "settings",
    "storage",
    "storagemigration",
];

/// Whether a CRD or an APIService must supply the group, by its name alone. `Api::served_by` asks the server.
pub fn is_custom_group(group: &str) -> bool {
    group.contains('.') && !group.strip_suffix(".k8s.io").is_some_and(|name| BUILT_IN_GROUPS.contains(&name))
}

/// A Kubernetes object of any kind and version. It stays JSON, so that it reaches the server as it was written.
#[derive(Debug, Clone, PartialEq, Eq, Display, Serialize, Deserialize)]
#[serde(try_from = "Value")]
#[display("{}{}", self.kind(), self.name().map(|name| format!(" {name}")).unwrap_or_default())]
pub struct Object(Value);

#[derive(Debug, thiserror::Error)]
pub enum NotAnObject {
    #[error("this is not a mapping with `apiVersion` and `kind`")]
    NotAMapping,
    #[error("the object has no `{0}`")]
    Missing(&'static str),
    #[error("`{0}` must be a string; put quotes around it")]
    NotAString(&'static str),
}

impl Object {
    pub fn api_version(&self) -> &str {
        self.text("/apiVersion").unwrap_or_default()
    }

    pub fn kind(&self) -> &str {
        self.text("/kind").unwrap_or_default()
    }

    pub fn name(&self) -> Option<&str> {
        self.text("/metadata/name")
    }

    pub fn namespace(&self) -> Option<&str> {
        self.text("/metadata/namespace")
    }

    /// The object's labels, as a selector for objects that have them all.
    pub fn label_selector(&self) -> Option<kube::core::Selector> {
        let labels = self.0.pointer("/metadata/labels")?.as_object()?;
        let pairs = labels.iter().filter_map(|(key, value)| Some((key.clone(), value.as_str()?.to_owned())));
        Some(kube::core::Selector::from_iter(pairs)).filter(|selector| !selector.selects_all())
    }

    /// Empty for the core group.
    pub fn group(&self) -> &str {
        self.api_version().split_once('/').map_or("", |(group, _)| group)
    }

    pub fn is_custom(&self) -> bool {
        is_custom_group(self.group())
    }

    pub fn annotation(&self, key: &str) -> Option<&str> {
        self.0["metadata"]["annotations"][key].as_str()
    }

    pub fn generate_name(&self) -> Option<&str> {
        self.text("/metadata/generateName")
    }

    /// Whether the object is a Pod, or its controller creates Pods at once.
    pub fn is_workload(&self) -> bool {
        match self.group() {
            "" => ["Pod", "ReplicationController"].contains(&self.kind()),
            "apps" | "extensions" => ["Deployment", "ReplicaSet", "StatefulSet", "DaemonSet"].contains(&self.kind()),
            group => group == "batch" && self.kind() == "Job",
        }
    }

    pub fn is_crd(&self) -> bool {
        self.kind() == "CustomResourceDefinition" && self.api_version().starts_with("apiextensions.k8s.io/")
    }

    pub fn defines_kind_of(&self, other: &Self) -> bool {
        let spec = &self.0["spec"];
        self.is_crd() && spec["group"] == other.group() && spec["names"]["kind"] == other.kind()
    }

    /// A copy with only the object's `apiVersion`, `kind`, name and namespace.
    pub fn header(&self) -> Self {
        let names = json!({"name": self.name(), "generateName": self.generate_name(), "namespace": self.namespace()});
        Self(json!({"apiVersion": self.api_version(), "kind": self.kind(), "metadata": names}))
    }

    pub fn value(&self) -> &Value {
        &self.0
    }

    pub fn into_value(self) -> Value {
        self.0
    }

    fn text(&self, pointer: &str) -> Option<&str> {
        self.0.pointer(pointer)?.as_str().filter(|text| !text.is_empty())
    }
}

impl TryFrom<Value> for Object {
    type Error = NotAnObject;

    fn try_from(value: Value) -> Result<Self, NotAnObject> {
        if !value.is_object() {
            return Err(NotAnObject::NotAMapping);
        }
        let fields = [
            ("kind", "/kind", true),
            ("apiVersion", "/apiVersion", true),
            ("metadata.name", "/metadata/name", false),
            ("metadata.namespace", "/metadata/namespace", false),
        ];
        for (name, pointer, required) in fields {
            match value.pointer(pointer) {
                Some(Value::String(text)) if !text.is_empty() => {}
                None | Some(Value::Null | Value::String(_)) if required => return Err(NotAnObject::Missing(name)),
                None | Some(Value::Null | Value::String(_)) => {}
                Some(_) => return Err(NotAnObject::NotAString(name)),
            }
        }
        Ok(Self(value))
    }
}
