//! What a workload may do, by the input's own roles: a hook's are gone from the cluster once it has run. No I/O.

use k8s_openapi::api::rbac::v1::{ClusterRole, PolicyRule, RoleRef, Subject};
use kube::core::{Selector, SelectorExt};
use serde::Deserialize;

use super::inventory::{Inventory, pod_spec};
use crate::model::Object;

const RBAC: &str = "rbac.authorization.k8s.io";

pub(super) struct Permissions(Vec<PolicyRule>);

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Binding {
    role_ref: RoleRef,
    subjects: Vec<Subject>,
}

impl Permissions {
    /// What `workload`, which is in the namespace `own`, may do in `scope`: a namespace, or else the whole cluster.
    pub fn of(inventory: &Inventory, workload: &Object, own: &str, scope: Option<&str>) -> Self {
        let spec = pod_spec(workload);
        let account = ["serviceAccountName", "serviceAccount"]
            .iter()
            .find_map(|key| spec[key].as_str().filter(|name| !name.is_empty()));
        let bindings = inventory.objects(|header| header.group() == RBAC && header.kind().ends_with("Binding"));
        let rules = bindings.filter_map(|(object, namespace)| {
            let Binding { role_ref, subjects } = Binding::deserialize(object.value()).ok()?;
            let is_its_account = |subject: &Subject| {
                subject.kind == "ServiceAccount"
                    && subject.name == account.unwrap_or("default")
                    && subject.namespace.as_deref().unwrap_or(namespace) == own
            };
            let applies = object.kind() == "ClusterRoleBinding" || scope == Some(namespace);
            (applies && subjects.iter().any(is_its_account)).then(|| rules_of(inventory, &role_ref, namespace))
        });
        Self(rules.flatten().collect())
    }

    pub fn allow(&self, verbs: &[&str], group: &str, resource: &str, name: &str) -> bool {
        let covers = |list: &Option<Vec<String>>, wanted| has(list, wanted) || has(list, "*");
        self.0.iter().any(|rule| {
            covers(&rule.api_groups, group)
                && covers(&rule.resources, resource)
                && rule.verbs.iter().any(|verb| verb == "*" || verbs.contains(&&**verb))
                && (rule.resource_names.as_ref().is_none_or(Vec::is_empty) || has(&rule.resource_names, name))
        })
    }

    /// Whether a rule spells out that resource, and that name if one is given.
    pub fn spell_out(&self, group: &str, resource: &str, name: Option<&str>) -> bool {
        self.0.iter().any(|rule| {
            has(&rule.api_groups, group)
                && has(&rule.resources, resource)
                && name.is_none_or(|name| has(&rule.resource_names, name))
        })
    }
}

fn has(list: &Option<Vec<String>>, wanted: &str) -> bool {
    list.iter().flatten().any(|item| item == wanted)
}

fn rules_of(inventory: &Inventory, RoleRef { kind, name, .. }: &RoleRef, namespace: &str) -> Vec<PolicyRule> {
    let all_of = |group: &str| {
        let (api_groups, verbs) = (Some(vec![group.to_owned()]), vec!["*".to_owned()]);
        vec![PolicyRule { api_groups, resources: Some(verbs.clone()), verbs, ..PolicyRule::default() }]
    };
    // Without its kind, a Role parses as a ClusterRole.
    let read = |(role, _): (Object, &str)| {
        let mut role = role.into_value();
        json_patch::merge(&mut role, &serde_json::json!({"apiVersion": null, "kind": null}));
        ClusterRole::deserialize(role).ok()
    };
    let mut roles = inventory.named(kind, name).filter(|(_, own)| kind == "ClusterRole" || *own == namespace);
    let ClusterRole { aggregation_rule, rules, .. } = match (&**kind, &**name) {
        ("ClusterRole", "cluster-admin") => return all_of("*"),
        ("ClusterRole", "admin" | "edit") => return all_of(""),
        _ => roles.find_map(read).unwrap_or_default(),
    };
    let Some(selectors) = aggregation_rule.and_then(|rule| rule.cluster_role_selectors) else {
        return rules.unwrap_or_default();
    };
    let selectors: Vec<Selector> = selectors.into_iter().filter_map(|one| one.try_into().ok()).collect();
    let is_selected = |labels: &_| selectors.iter().any(|one| one.matches(labels));
    let roles = inventory.objects(|header| header.kind() == "ClusterRole").filter_map(read);
    let parts = roles.filter(|role| role.metadata.labels.as_ref().is_some_and(is_selected));
    parts.flat_map(|role| role.rules.unwrap_or_default()).collect()
}
