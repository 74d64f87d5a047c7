//! A cluster's objects after a test, as flat fields, without what varies by nature.

use std::collections::BTreeMap;

use itertools::Itertools;
use serde_json::Value;

use super::{ObjectName, names::masked};
use crate::model::is_custom_group;

/// Kubernetes keeps these itself, or they only tell of what happened. CRDs are large.
const LEFT_OUT: [&str; 13] = [
    "apiservices",
    "controllerrevisions",
    "csinodes",
    "customresourcedefinitions",
    "endpoints",
    "endpointslices",
    "events",
    "flowschemas",
    "ipaddresses",
    "leases",
    "prioritylevelconfigurations",
    "servicecidrs",
    "volumeattachments",
];
/// What these control follows from their own spec.
const WORKLOADS: [&str; 6] = ["CronJob", "DaemonSet", "Deployment", "Job", "ReplicaSet", "StatefulSet"];
const VARYING_KEYS: [&str; 6] =
    ["generation", "managedFields", "observedGeneration", "resourceVersion", "selfLink", "uid"];
/// The cluster chooses these for a Pod or a Service, and a status may repeat them.
const ASSIGNED_KEYS: [&str; 3] = [".nodeName", ".nodePort", ".healthCheckNodePort"];
const CONTROLLERS_KEYS: [&str; 6] = [
    "control-plane.alpha.kubernetes.io/",
    "deployment.kubernetes.io/",
    "deprecated.daemonset.",
    "pv.kubernetes.io/",
    "volume.beta.kubernetes.io/",
    "volume.kubernetes.io/",
];

/// By path.
pub(super) type Fields = BTreeMap<String, String>;

/// Objects with generated names share an entry.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct EndState(pub(super) BTreeMap<ObjectName, Vec<Fields>>);

pub fn is_compared(resource: &str) -> bool {
    !LEFT_OUT.contains(&resource)
}

impl EndState {
    /// The items of a built-in kind's list have no `apiVersion` or `kind`.
    pub fn add(&mut self, kind: &str, mut object: Value) {
        let Some(own) = object.as_object_mut() else { return };
        let group = own.get("apiVersion").and_then(Value::as_str).and_then(|version| version.split_once('/'));
        if !group.is_some_and(|(group, _)| is_custom_group(group)) {
            own.remove("status");
        }
        let metadata = &object["metadata"];
        let owners = metadata["ownerReferences"].as_array().into_iter().flatten();
        if owners.filter(|owner| owner["controller"] == true).any(is_workload) {
            return;
        }
        let text = |key: &str| metadata[key].as_str();
        let name = ObjectName::new(kind, text("namespace"), text("name").unwrap_or_default(), text("generateName"));
        let mut fields = Fields::new();
        flatten(&object, "", &mut fields);
        fields.remove("metadata.name");
        let may_be_assigned = |path: &str| ["Pod", "Service"].contains(&kind) || path.starts_with("status.");
        fields.retain(|path, _| !(may_be_assigned(path) && ASSIGNED_KEYS.iter().any(|key| path.ends_with(key))));
        if let Some(observed) = object.pointer("/status/observedGeneration").filter(|value| value.is_number()) {
            let state = if *observed == metadata["generation"] { "current" } else { "behind" };
            fields.insert("status.observedGeneration".to_owned(), state.to_owned());
        }
        let alike = self.0.entry(name).or_default();
        alike.insert(alike.partition_point(|other| *other < fields), fields);
    }
}

fn is_workload(owner: &Value) -> bool {
    WORKLOADS.iter().any(|kind| owner["kind"] == *kind)
        && ["apps/v1", "batch/v1", "batch/v1beta1"].iter().any(|api| owner["apiVersion"] == *api)
}

/// An empty list or mapping is the same as none. Lists whose order means nothing are keyed or sorted.
fn flatten(value: &Value, path: &str, fields: &mut Fields) {
    match value {
        Value::Null => {}
        Value::Object(map) => {
            let is_kept = |key: &str| {
                !VARYING_KEYS.contains(&key) && !CONTROLLERS_KEYS.iter().any(|start| key.starts_with(start))
            };
            for (key, value) in map.iter().filter(|(key, _)| is_kept(key)) {
                flatten(value, format!("{path}.{}", masked(key)).trim_start_matches('.'), fields);
            }
        }
        Value::Array(items) if path == "metadata.finalizers" => {
            let names = items.iter().filter_map(Value::as_str).sorted().join(", ");
            fields.extend((!names.is_empty()).then(|| (path.to_owned(), names)));
        }
        Value::Array(items) => {
            let keys = ["name", "type"].into_iter().find_map(|key| {
                let all: Vec<String> =
                    items.iter().map(|item| item[key].as_str().map(masked)).collect::<Option<_>>()?;
                all.iter().all_unique().then_some(all)
            });
            let keys = keys.unwrap_or_else(|| (0..items.len()).map(|index| index.to_string()).collect());
            items
                .iter()
                .zip(keys)
                .for_each(|(item, key)| flatten(item, &format!("{path}[{key}]"), fields));
        }
        Value::String(text) => drop(fields.insert(path.to_owned(), masked(text))),
        other => drop(fields.insert(path.to_owned(), other.to_string())),
    }
}
