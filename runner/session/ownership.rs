//! Which objects on a cluster that other people use are shown to be the run's. Whatever is not shown is theirs. No I/O.

use std::collections::{BTreeMap, HashSet};

use super::stored::Stored;

/// Of the random suffix that Kubernetes adds to a `generateName`.
const SUFFIX_LENGTH: usize = 5;

/// What the run knows of its own doing.
#[derive(Default)]
pub(super) struct Ownership {
    /// Objects that its requests created. Also owners that are gone, whose dependents Kubernetes deletes anyway.
    pub uids: HashSet<String>,
    pub namespaces: HashSet<String>,
    /// Those of `namespaces` that have random names, which nobody else has a reason to use.
    pub private_namespaces: HashSet<String>,
    pub claim_templates: Vec<ClaimTemplate>,
}

/// The claims of a StatefulSet have no owner, and outlive it.
#[derive(Clone)]
pub(super) struct ClaimTemplate {
    pub namespace: String,
    /// Of a claim's name, up to the Pod's ordinal.
    pub prefix: String,
    /// The controller gives each claim those of the StatefulSet's selector.
    pub labels: BTreeMap<String, String>,
    /// When the StatefulSet was created, in RFC 3339.
    pub since: Option<String>,
}

impl Ownership {
    /// Takes in those of `objects` that follow from what is the run's, at any depth.
    pub fn extend(&mut self, objects: &[Stored]) {
        loop {
            let is_new = |object: &&Stored| {
                !self.uids.contains(object.uid()) && (self.has(object) || self.follows(object, objects))
            };
            let found: Vec<String> = objects.iter().filter(is_new).map(|object| object.uid().to_owned()).collect();
            if found.is_empty() {
                return;
            }
            self.uids.extend(found);
        }
    }

    pub fn has(&self, object: &Stored) -> bool {
        self.uids.contains(object.uid())
            || object
                .metadata
                .namespace
                .as_ref()
                .is_some_and(|name| self.private_namespaces.contains(name))
    }

    pub fn is_claim_of_stateful_set(&self, object: &Stored) -> bool {
        let fits = |ClaimTemplate { namespace, prefix, labels, since }: &ClaimTemplate| {
            let ordinal = object.metadata.name.strip_prefix(prefix);
            object.goes_with(namespace)
                && ordinal.is_some_and(|ordinal| ordinal.parse::<u32>().is_ok())
                && labels.iter().all(|(key, value)| object.metadata.labels.get(key) == Some(value))
                && object.metadata.creation_timestamp >= *since
        };
        object.is_core("persistentvolumeclaims") && self.claim_templates.iter().any(fits)
    }

    fn follows(&self, object: &Stored, all: &[Stored]) -> bool {
        let owners = &object.metadata.owner_references;
        if !owners.is_empty() {
            return owners.iter().all(|owner| self.uids.contains(&owner.uid));
        }
        object.metadata.namespace.as_ref().is_some_and(|name| self.namespaces.contains(name))
            && self.is_made_by_kubernetes(object, all)
    }

    /// For what its controllers make with no owner reference.
    fn is_made_by_kubernetes(&self, object: &Stored, all: &[Stored]) -> bool {
        let name = &object.metadata.name;
        let beside = |resource: &str, name: &str| {
            all.iter().find(|one| {
                one.metadata.name == name
                    && one.metadata.namespace == object.metadata.namespace
                    && one.is_core(resource)
            })
        };
        // A token outlives its ServiceAccount by a moment.
        let is_token_of = |account: &String| {
            name.strip_prefix(&format!("{account}-token-"))
                .is_some_and(|suffix| suffix.len() == SUFFIX_LENGTH)
                && beside("serviceaccounts", account).is_none_or(|account| self.has(account))
        };
        object.is_default_account()
            || (object.is_core("configmaps") && name == "kube-root-ca.crt")
            || (object.is_core("secrets")
                && object.metadata.annotations.service_account.as_ref().is_some_and(is_token_of))
            || (object.is_core("endpoints") && beside("services", name).is_some_and(|service| self.has(service)))
            || self.is_claim_of_stateful_set(object)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// `namespace/resource/name`, whose name is its uid too, and then its owners.
    fn object(text: &str) -> Stored {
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
        Stored {
            path: format!("/api/v1/namespaces/{path}"),
            ..serde_json::from_value(json!({"metadata": metadata})).unwrap()
        }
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
