//! The objects without which admission refuses a Pod.

use serde_json::Value;

use super::{
    Installer, Row,
    inventory::{Inventory, pod_spec},
};
use crate::{api::Resource, model::Fault, session::Session};

/// The fields of a Pod's spec that name one, with its kind.
pub(super) const REFERENCES: [(&str, &str); 4] = [
    ("serviceAccountName", "ServiceAccount"),
    ("serviceAccount", "ServiceAccount"),
    ("priorityClassName", "PriorityClass"),
    ("runtimeClassName", "RuntimeClass"),
];

/// What a Pod with `spec` refers to that the runner has held back, or has put elsewhere, on an existing cluster.
pub(super) async fn withheld_need(
    session: &Session,
    inventory: &Inventory,
    spec: &Value,
    namespace: &str,
) -> Result<Option<String>, Fault> {
    if !session.testbed.capabilities.is_shared() {
        return Ok(None);
    }
    for (kind, name) in REFERENCES.iter().filter_map(|(field, kind)| Some((*kind, spec[field].as_str()?))) {
        if inventory.is_withheld(kind, name) {
            return Ok(Some(format!("{kind} {name}, which was skipped")));
        }
        let is_in_stand_in =
            kind == "ServiceAccount" && namespace == session.namespace.name() && !["", "default"].contains(&name);
        if is_in_stand_in {
            let account = Resource::item_in("/api/v1/namespaces/default/serviceaccounts", name);
            if session.api().get(account).await?.is_success() {
                return Ok(Some(format!("ServiceAccount {name} of `default`, where it may not be created")));
            }
        }
    }
    Ok(None)
}

impl Installer<'_> {
    pub(super) async fn withheld_need_of(&self, row: &Row) -> Result<Option<String>, Fault> {
        let Ok(object) = row.manifest.object() else { return Ok(None) };
        withheld_need(self.session, &self.inventory, pod_spec(&object), row.object_namespace()).await
    }
}
