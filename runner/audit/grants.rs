//! Reads what a ServiceAccount is bound to.

use std::{collections::BTreeSet, time::Duration};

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

#[derive(Deserialize)]
struct Bindings {
    items: Vec<Binding>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Binding {
    metadata: Reference,
    role_ref: Reference,
    subjects: Option<Vec<Reference>>,
}

#[derive(Deserialize)]
struct Reference {
    #[serde(default)]
    kind: String,
    name: String,
    namespace: Option<String>,
}

#[derive(Deserialize)]
struct Role {
    rules: Option<Vec<PolicyRule>>,
}

/// Through the bindings that name `user` itself, and not one of its groups.
pub async fn grants_of(api: &Api, user: &str) -> Result<Vec<Grant>, Fault> {
    let mut grants = Vec::new();
    for resource in ["clusterrolebindings", "rolebindings"] {
        let Bindings { items } = api.get(format!("{RBAC}/{resource}")).await?.decode("list bindings")?;
        for binding in items.into_iter().filter(|binding| binding.names(user)) {
            let Binding { metadata: Reference { namespace, .. }, role_ref: Reference { kind, name, .. }, .. } = binding;
            let roles = match &namespace {
                Some(namespace) if kind == "Role" => format!("{RBAC}/namespaces/{namespace}/roles"),
                _ => format!("{RBAC}/clusterroles"),
            };
            let response = api.get(Resource::item_in(&roles, &name)).await?;
            // A binding may name a role that is not there.
            let rules = response.decode::<Role>("read a role").ok().and_then(|role| role.rules);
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

/// The authorizer takes a role up a moment after it is stored, and a denial meanwhile would be put down to the process.
pub async fn until_in_force(api: &Api, grants: &[Grant]) -> Result<(), Fault> {
    let deadline = Instant::now() + AUTHORIZER_LIMIT;
    let mut roles = BTreeSet::new();
    for Grant { user, role, namespace, rule } in grants {
        let (Some(group), Some(resource), Some(verb)) =
            (rule.api_groups.first(), rule.resources.first(), rule.verbs.first())
        else {
            continue;
        };
        let (resource, subresource) = resource.split_once('/').unwrap_or((resource, ""));
        let attributes = json!({
            "group": group, "resource": resource, "subresource": subresource, "verb": verb,
            "namespace": namespace, "name": rule.resource_names.first(),
        });
        let review = Request::post(REVIEWS, &json!({"spec": {"user": user, "resourceAttributes": attributes}}));
        let mut backoff = Backoff::default();
        let is_first_rule = roles.insert((role, namespace));
        while is_first_rule
            && api.send(&review).await?.body()["status"]["allowed"] == false
            && Instant::now() < deadline
        {
            backoff.pause().await;
        }
    }
    Ok(())
}

impl Binding {
    fn names(&self, user: &str) -> bool {
        self.subjects.iter().flatten().any(|Reference { kind, name, namespace }| {
            match (kind.as_str(), namespace.as_ref().or(self.metadata.namespace.as_ref())) {
                ("ServiceAccount", Some(namespace)) => user == format!("system:serviceaccount:{namespace}:{name}"),
                ("User", _) => user == name,
                _ => false,
            }
        })
    }
}
