//! Which objects on a shared cluster are provably the run's. All others count as someone else's. No I/O.

use std::collections::{BTreeMap, HashSet};

use super::server_object::ServerObject;

/// The length of the random suffix that Kubernetes adds to a `generateName`.
const SUFFIX_LENGTH: usize = 5;

#[derive(Default)]
pub(super) struct Ownership {
    /// Objects that the run created. Also owners that are gone, whose dependents Kubernetes deletes anyway.
    pub uids: HashSet<String>,
    pub namespaces: HashSet<String>,
    /// The `namespaces` with random names, which nobody else has a reason to use.
    pub private_namespaces: HashSet<String>,
    pub claim_templates: Vec<ClaimTemplate>,
}

/// The claims of a StatefulSet have no owner, and outlive it.
#[derive(Clone)]
pub(super) struct ClaimTemplate {
    pub namespace: String,
    /// A claim's name, up to the Pod's ordinal.
    pub prefix: String,
    /// The labels of the StatefulSet's selector, which its controller gives each claim.
    pub labels: BTreeMap<String, String>,
    /// When the StatefulSet was created, in RFC 3339.
    pub since: Option<String>,
}

impl Ownership {
    /// Adds the `objects` that derive from the run's own, at any depth.
    pub fn extend(&mut self, objects: &[ServerObject]) {
        loop {
            let is_new = |object: &&ServerObject| {
                !self.uids.contains(&object.uid) && (self.has(object) || self.is_derived(object, objects))
            };
            let found: Vec<String> = objects.iter().filter(is_new).map(|object| object.uid.clone()).collect();
            if found.is_empty() {
                return;
            }
            self.uids.extend(found);
        }
    }

    pub fn has(&self, object: &ServerObject) -> bool {
        self.uids.contains(&object.uid)
            || object.namespace.as_ref().is_some_and(|name| self.private_namespaces.contains(name))
    }

    /// Whether the object is a claim of one of the run's StatefulSets.
    pub fn has_claim(&self, object: &ServerObject) -> bool {
        let fits = |ClaimTemplate { namespace, prefix, labels, since }: &ClaimTemplate| {
            let ordinal = object.name.strip_prefix(prefix);
            object.belongs_to(namespace)
                && ordinal.is_some_and(|ordinal| ordinal.parse::<u32>().is_ok())
                && labels.iter().all(|(key, value)| object.labels.get(key) == Some(value))
                && object.creation_timestamp >= *since
        };
        object.is_core("persistentvolumeclaims") && self.claim_templates.iter().any(fits)
    }

    fn is_derived(&self, object: &ServerObject, all: &[ServerObject]) -> bool {
        let owners = &object.owner_references;
        if !owners.is_empty() {
            return owners.iter().all(|owner| self.uids.contains(&owner.uid));
        }
        object.namespace.as_ref().is_some_and(|name| self.namespaces.contains(name))
            && self.is_made_by_kubernetes(object, all)
    }

    /// Recognises what Kubernetes' controllers create with no owner reference.
    fn is_made_by_kubernetes(&self, object: &ServerObject, all: &[ServerObject]) -> bool {
        let name = &object.name;
        let beside = |resource: &str, name: &str| {
            all.iter()
                .find(|one| one.name == name && one.namespace == object.namespace && one.is_core(resource))
        };
        // A token outlives its ServiceAccount by a moment.
        let is_token_of = |account: &String| {
            name.strip_prefix(&format!("{account}-token-"))
                .is_some_and(|suffix| suffix.len() == SUFFIX_LENGTH)
                && beside("serviceaccounts", account).is_none_or(|account| self.has(account))
        };
        object.is_default_account()
            || (object.is_core("configmaps") && name == "kube-root-ca.crt")
            || (object.is_core("secrets") && object.annotations.service_account.as_ref().is_some_and(is_token_of))
            || (object.is_core("endpoints") && beside("services", name).is_some_and(|service| self.has(service)))
            || self.has_claim(object)
    }
}

#[cfg(test)]
pub(in crate::session) mod tests {
    use serde_json::json;

    use super::*;

    /// `namespace/resource/name`, whose name is its uid too, and then its owners.
    pub fn object(text: &str) -> ServerObject {
        let (path, owners) = text.split_once(" of ").unwrap_or((text, ""));
        let [namespace, _, name] = path.split('/').collect::<Vec<_>>()[..] else { unreachable!() };
        let owner = |uid| json!({"apiVersion": "v1", "kind": "Any", "name": uid, "uid": uid});
        let metadata = json!({
            "namespace": namespace,
            "name": name,
            "uid": name,
            "labels": {"app": if name.ends_with("-7") { "other" } else { "db" }},
            "creationTimestamp": if name.ends_with("-8") { "2019" } else { "2020" },
            "ownerReferences": Vec::from_iter(owners.split_whitespace().map(owner)),
            "annotations": {"kubernetes.io/service-account.name": name.split_once("-token").map(|(account, _)| account)},
        });
        ServerObject { path: format!("/api/v1/namespaces/{path}"), ..serde_json::from_value(metadata).unwrap() }
    }

    #[test]
    fn only_what_follows_from_the_runs_own_requests_is_the_runs() {
        let ours = [
            "fixed/services/created",
            "fixed/pods/grandchild of child",
            "fixed/configmaps/child of created",
            "fixed/serviceaccounts/default",
            "fixed/secrets/default-token-x7k2p",
            "fixed/configmaps/kube-root-ca.crt",
            "fixed/persistentvolumeclaims/data-db-10",
            "random/secrets/anything of theirs",
            "other/secrets/elsewhere of anything",
        ];
        let theirs = [
            "fixed/configmaps/theirs",
            "fixed/secrets/their-child of theirs",
            "fixed/secrets/shared of created theirs",
            "fixed/secrets/unknown-owner of nobody",
            "fixed/secrets/cycle of cycle",
            "fixed/secrets/default-token",
            "fixed/serviceaccounts/robot",
            "fixed/secrets/robot-token-x7k2p",
            "fixed/endpoints/no-service",
            "fixed/persistentvolumeclaims/data-db-backup",
            "fixed/persistentvolumeclaims/data-db-7",
            "fixed/persistentvolumeclaims/data-db-8",
            "other/persistentvolumeclaims/data-db-0",
        ];
        let mut ownership = Ownership {
            uids: ["created".into()].into(),
            namespaces: ["fixed".into(), "random".into()].into(),
            private_namespaces: ["random".into()].into(),
            claim_templates: vec![ClaimTemplate {
                namespace: "fixed".into(),
                prefix: "data-db-".into(),
                labels: [("app".into(), "db".into())].into(),
                since: Some("2020".into()),
            }],
        };
        let all: Vec<&str> = ours.into_iter().chain(theirs).collect();
        ownership.extend(&Vec::from_iter(all.iter().copied().map(object)));
        assert_eq!(Vec::from_iter(all.into_iter().filter(|text| ownership.has(&object(text)))), ours);
    }
}
