//! Reads what a ServiceAccount is bound to.

use std::{collections::BTreeSet, time::Duration};

use k8s_openapi::api::rbac::v1::{RoleRef, Subject};
use kube::core::ObjectMeta;
use serde::Deserialize;
use serde_json::json;

use crate::{
    api::{Api, Request, Resource},
    host::{Backoff, Instant},
    model::Fault,
    results::{Grant, PolicyRule},
};

const RBAC: &str = "/apis/rbac.authorization.k8s.io/v1";
const REVIEWS: &str = "/apis/authorization.k8s.io/v1/subjectaccessreviews";
const AUTHORIZER_LIMIT: Duration = Duration::from_secs(3);

/// A RoleBinding or a ClusterRoleBinding.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Binding {
    metadata: ObjectMeta,
    role_ref: RoleRef,
    subjects: Option<Vec<Subject>>,
}

#[derive(Deserialize)]
struct RoleRules {
    rules: Option<Vec<PolicyRule>>,
}

/// The rules from bindings that name `user` itself. Bindings of the user's groups are left out.
pub async fn grants_of(api: &Api, user: &str) -> Result<Vec<Grant>, Fault> {
    let mut grants = Vec::new();
    for resource in ["clusterrolebindings", "rolebindings"] {
        let mut bindings: Vec<Binding> = api.list(Request::get(format!("{RBAC}/{resource}"))).await?;
        bindings.retain(|binding| binding.has_subject(user));
        for Binding { metadata: ObjectMeta { namespace, .. }, role_ref: RoleRef { kind, name, .. }, .. } in bindings {
            let roles = match &namespace {
                Some(namespace) if kind == "Role" => format!("{RBAC}/namespaces/{namespace}/roles"),
                _ => format!("{RBAC}/clusterroles"),
            };
            let response = api.get(Resource::item_in(&roles, &name)).await?;
            // A binding may name a role that is not there.
            let rules = response.decode::<RoleRules>("read a role").ok().and_then(|role| role.rules);
            grants.extend(rules.into_iter().flatten().map(|rule| Grant {
                user: user.to_owned(),
                role: format!("{kind} {name}"),
                namespace: namespace.clone(),
                rule,
            }));
        }
    }
    Ok(grants)
}

/// The authorizer sees a role a moment after it is stored, and a denial meanwhile would be blamed on the process.
pub async fn wait_for_authorizer(api: &Api, grants: &[Grant]) -> Result<(), Fault> {
    let deadline = Instant::now() + AUTHORIZER_LIMIT;
    let mut roles = BTreeSet::new();
    for Grant { user, role, namespace, rule } in grants {
        let PolicyRule { api_groups, resources, verbs, .. } = rule;
        let ([group, ..], [resource, ..], [verb, ..]) = (&api_groups[..], &resources[..], &verbs[..]) else { continue };
        let (resource, subresource) = resource.split_once('/').unwrap_or((resource, ""));
        let attributes = json!({
            "group": group, "resource": resource, "subresource": subresource, "verb": verb,
            "namespace": namespace, "name": rule.resource_names.first(),
        });
        let review = Request::post(REVIEWS, &json!({"spec": {"user": user, "resourceAttributes": attributes}}));
        // One rule shows that its role is in force.
        if !roles.insert((role, namespace)) {
            continue;
        }
        let mut backoff = Backoff::default();
        while api.send(&review).await?.body()["status"]["allowed"] == false && Instant::now() < deadline {
            backoff.pause().await;
        }
    }
    Ok(())
}

impl Binding {
    fn has_subject(&self, user: &str) -> bool {
        self.subjects.iter().flatten().any(|Subject { kind, name, namespace, .. }| {
            match (kind.as_str(), namespace.as_ref().or(self.metadata.namespace.as_ref())) {
                ("ServiceAccount", Some(namespace)) => user == format!("system:serviceaccount:{namespace}:{name}"),
                ("User", _) => user == name,
                _ => false,
            }
        })
    }
}
