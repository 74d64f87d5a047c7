//! What a ServiceAccount is bound to.

use std::{collections::BTreeSet, time::Duration};

use http::StatusCode;
use k8s_openapi::api::rbac::v1::{RoleRef, Subject};
use kube::core::ObjectMeta;
use serde::{Deserialize, de::IgnoredAny};
use serde_json::json;

use crate::{
    api::{Api, Request, Resource},
    host::{Backoff, Instant},
    model::Fault,
    results::{Grant, PolicyRule, Roles},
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
    for binding in Binding::all(api).await? {
        if binding.subjects.iter().flatten().any(|subject| binding.names(subject, user)) {
            grants.extend(binding.grants(api, user).await?);
        }
    }
    Ok(grants)
}

/// Takes `user` out of every binding, and binds it to `roles` alone.
pub async fn replace_roles(api: &Api, user: &str, roles: &Roles) -> Result<(), Fault> {
    let name = format!("kubematrix-verify:{user}");
    let collection = |namespace: Option<&String>, resource: &str| match namespace {
        Some(namespace) => format!("{}/{resource}", Resource::item_in(&format!("{RBAC}/namespaces"), namespace)),
        None => format!("{RBAC}/cluster{resource}"),
    };
    let mut revoked = Vec::new();
    for mut binding in Binding::all(api).await? {
        let (own_name, namespace) =
            (binding.metadata.name.clone().unwrap_or_default(), binding.metadata.namespace.clone());
        let mut subjects = binding.subjects.take().unwrap_or_default();
        // Every ServiceAccount has Kubernetes' own bindings of its groups.
        let includes = |subject: &mut Subject| {
            binding.names(subject, user) || (is_group_of(subject, user) && !own_name.starts_with("system:"))
        };
        if own_name != name && subjects.extract_if(.., includes).count() > 0 {
            revoked.extend(binding.grants(api, user).await?);
            let path = Resource::item_in(&collection(namespace.as_ref(), "rolebindings"), &own_name);
            api.require(Request::merge_patch(path, &json!({"subjects": subjects})), "change a binding")
                .await?;
        }
    }
    wait_for_authorizer(api, &revoked, false).await?;
    for (namespace, rules) in roles {
        let kind = if namespace.is_some() { "Role" } else { "ClusterRole" };
        let binding = json!({"roleRef": {"kind": kind, "name": name}, "subjects": [{"kind": "User", "name": user}]});
        for (resource, mut object) in [("roles", json!({"rules": rules})), ("rolebindings", binding)] {
            object["metadata"] = json!({"name": name});
            let response = api.send(&Request::post(collection(namespace.as_ref(), resource), &object)).await?;
            // An earlier process may have had the same account, and a namespace may not be there in this test.
            if ![StatusCode::CONFLICT, StatusCode::NOT_FOUND].contains(&response.status) {
                response.decode::<IgnoredAny>("create the least roles")?;
            }
        }
    }
    Ok(())
}

/// The authorizer sees a change a moment after it is stored, and a denial meanwhile would be blamed on the process.
pub async fn wait_for_authorizer(api: &Api, grants: &[Grant], allowed: bool) -> Result<(), Fault> {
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
        while api.send(&review).await?.body()["status"]["allowed"] == !allowed && Instant::now() < deadline {
            backoff.pause().await;
        }
    }
    Ok(())
}

impl Binding {
    async fn all(api: &Api) -> Result<Vec<Self>, Fault> {
        let mut all = api.list(Request::get(format!("{RBAC}/clusterrolebindings"))).await?;
        all.extend(api.list(Request::get(format!("{RBAC}/rolebindings"))).await?);
        Ok(all)
    }

    async fn grants(&self, api: &Api, user: &str) -> Result<Vec<Grant>, Fault> {
        let Self { metadata: ObjectMeta { namespace, .. }, role_ref: RoleRef { kind, name, .. }, .. } = self;
        let roles = match namespace {
            Some(namespace) if kind == "Role" => format!("{RBAC}/namespaces/{namespace}/roles"),
            _ => format!("{RBAC}/clusterroles"),
        };
        let response = api.get(Resource::item_in(&roles, name)).await?;
        // A binding may name a role that is not there.
        let rules = response.decode::<RoleRules>("read a role").ok().and_then(|role| role.rules);
        let grant =
            |rule| Grant { user: user.to_owned(), role: format!("{kind} {name}"), namespace: namespace.clone(), rule };
        Ok(rules.into_iter().flatten().map(grant).collect())
    }

    fn names(&self, Subject { kind, name, namespace, .. }: &Subject, user: &str) -> bool {
        match (kind.as_str(), namespace.as_ref().or(self.metadata.namespace.as_ref())) {
            ("ServiceAccount", Some(namespace)) => user == format!("system:serviceaccount:{namespace}:{name}"),
            ("User", _) => user == name,
            _ => false,
        }
    }
}

fn is_group_of(Subject { kind, name, .. }: &Subject, user: &str) -> bool {
    let namespace = name.strip_prefix("system:serviceaccounts").filter(|_| kind == "Group");
    namespace.is_some_and(|namespace| user.starts_with(&format!("system:serviceaccount{namespace}:")))
}
