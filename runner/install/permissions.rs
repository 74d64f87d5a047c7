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
    /// Those that `workload`, which is in the namespace `own`, has in `scope`: a namespace, or else the whole cluster.
    pub fn of(inventory: &Inventory, workload: &Object, own: &str, scope: Option<&str>) -> Self {
        let spec = pod_spec(workload);
        let account = ["serviceAccountName", "serviceAccount"]
            .iter()
            .find_map(|key| spec[key].as_str().filter(|name| !name.is_empty()));
        let bindings = inventory.objects(|header| header.group() == RBAC && header.kind().ends_with("Binding"));
        let rules = bindings.filter_map(|(object, namespace)| {
            let Binding { role_ref, subjects } = Binding::deserialize(object.value()).ok()?;
            let is_it = |subject: &Subject| {
                subject.kind == "ServiceAccount"
                    && subject.name == account.unwrap_or("default")
                    && subject.namespace.as_deref().unwrap_or(namespace) == own
            };
            let applies = object.kind() == "ClusterRoleBinding" || scope == Some(namespace);
            (applies && subjects.iter().any(is_it)).then(|| rules_of(inventory, &role_ref, namespace))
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
    pub fn name(&self, group: &str, resource: &str, name: Option<&str>) -> bool {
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
        let all = || vec!["*".to_owned()];
        vec![PolicyRule {
            api_groups: Some(vec![group.into()]),
            resources: Some(all()),
            verbs: all(),
            ..PolicyRule::default()
        }]
    };
    let read = |(role, _): (Object, &str)| {
        let mut role = role.into_value();
        json_patch::merge(&mut role, &serde_json::json!({"apiVersion": null, "kind": null}));
        ClusterRole::deserialize(role).ok()
    };
    let role = match (&**kind, &**name) {
        ("ClusterRole", "cluster-admin") => return all_of("*"),
        ("ClusterRole", "admin" | "edit") => return all_of(""),
        _ => inventory
            .named(kind, name)
            .filter(|(_, own)| kind == "ClusterRole" || *own == namespace)
            .find_map(read),
    };
    let ClusterRole { aggregation_rule, rules, .. } = role.unwrap_or_default();
    let Some(selectors) = aggregation_rule.and_then(|rule| rule.cluster_role_selectors) else {
        return rules.unwrap_or_default();
    };
    let selectors: Vec<Selector> = selectors.into_iter().filter_map(|one| one.try_into().ok()).collect();
    let is_part = |role: &ClusterRole| {
        role.metadata
            .labels
            .as_ref()
            .is_some_and(|all| selectors.iter().any(|one| one.matches(all)))
    };
    let parts = inventory
        .objects(|header| header.kind() == "ClusterRole")
        .filter_map(read)
        .filter(is_part);
    parts.flat_map(|role| role.rules.unwrap_or_default()).collect()
}
