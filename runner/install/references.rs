//! The objects without which admission refuses a Pod.

use serde_json::Value;

use super::{
    Installer, Row,
    inventory::{Inventory, pod_spec},
    pods::core_path,
};
use crate::{model::Fault, session::Session};

/// The fields of a Pod's spec that name such an object, each with the object's kind.
pub(super) const REFERENCES: [(&str, &str); 4] = [
    ("serviceAccountName", "ServiceAccount"),
    ("serviceAccount", "ServiceAccount"),
    ("priorityClassName", "PriorityClass"),
    ("runtimeClassName", "RuntimeClass"),
];

/// What a Pod with `spec` refers to that the runner has held back, or has put elsewhere, on an existing cluster.
pub(super) async fn skipped_dependency(
    session: &Session,
    inventory: &Inventory,
    spec: &Value,
    namespace: &str,
) -> Result<Option<String>, Fault> {
    if !session.testbed.capabilities.is_shared() {
        return Ok(None);
    }
    for (kind, name) in REFERENCES.iter().filter_map(|(field, kind)| Some((*kind, spec[field].as_str()?))) {
        if inventory.skipped.iter().any(|one| one.kind() == kind && one.name() == Some(name)) {
            return Ok(Some(format!("{kind} {name}, which was skipped")));
        }
        let is_in_stand_in =
            kind == "ServiceAccount" && namespace == session.namespace.name() && !["", "default"].contains(&name);
        if is_in_stand_in && session.api().get(core_path("default", "serviceaccounts", name)).await?.is_success() {
            return Ok(Some(format!("ServiceAccount {name} of `default`, where it may not be created")));
        }
    }
    Ok(None)
}

impl Installer<'_> {
    pub(super) async fn skipped_dependency_of(&self, row: &Row) -> Result<Option<String>, Fault> {
        let Ok(object) = row.manifest.object() else { return Ok(None) };
        skipped_dependency(self.session, &self.inventory, pod_spec(&object), row.object_namespace()).await
    }
}
