//! The keys of etcd that are not as they were, and what it takes to undo that. No I/O.

use std::collections::BTreeMap;

use crate::{
    cluster::native::etcd::Stored,
    host::{NAMESPACE_PREFIX, is_random_name},
};

/// The apiserver keeps rewriting these.
const APISERVER_KEYS: [&str; 5] = [
    "compact_rev_key",
    "/registry/masterleases/",
    "/registry/peerserverleases/",
    "/registry/leases/kube-system/apiserver-",
    "/registry/leases/kube-system/kube-apiserver-",
];
const KINDS: [&str; 2] = ["/registry/apiextensions.k8s.io/", "/registry/apiregistration.k8s.io/"];
/// The controller-manager remembers a node after it is gone, and a webhook can hold up its writes for a long time.
const FELT_BY_CONTROLLERS: [&str; 3] =
    ["/registry/minions/", "/registry/validatingwebhookconfigurations/", "/registry/mutatingwebhookconfigurations/"];
/// The apiserver reloads these on a timer, and nothing shows when it has.
const RELOADED_LATE: [&str; 2] = ["/registry/validatingadmissionpolic", "/registry/mutatingadmissionpolic"];
/// Admission may apply these for half a minute after they are gone, to any namespace of the same name.
const REMEMBERED_BY_NAMESPACE: [&str; 2] = ["/registry/limitranges/", "/registry/resourcequotas/"];
/// Each goes before what its controller would make anew.
const OWNERS: [&str; 8] = [
    "namespaces",
    "cronjobs",
    "deployments",
    "jobs",
    "daemonsets",
    "statefulsets",
    "replicasets",
    "replicationcontrollers",
];
/// The resources that are not stored under their own name.
const RENAMED: [(&str, &str); 6] = [
    ("services/specs/", "services"),
    ("services/endpoints/", "endpoints"),
    ("minions/", "nodes"),
    ("controllers/", "replicationcontrollers"),
    ("ingress/", "ingresses"),
    ("podsecuritypolicy/", "podsecuritypolicies"),
];

pub(in crate::cluster::native) struct Drift {
    /// In the order in which to delete them.
    pub(super) added: Vec<String>,
    pub(super) changed: Vec<String>,
    /// These are gone, but the servers may remember them.
    pub(super) deleted: Vec<String>,
}

impl Drift {
    pub(super) fn between(before: &BTreeMap<String, Stored>, now: &BTreeMap<String, Stored>) -> Self {
        let differs = |key: &str, old: &Stored| now.get(key).is_none_or(|new| new.mod_revision != old.mod_revision);
        let changed = before.iter().filter(|(key, old)| differs(key, old)).map(|(key, _)| key.clone()).collect();
        let is_new = |key: &&String| !before.contains_key(*key) && !is_apiservers(key);
        let mut added: Vec<String> = now.keys().filter(is_new).cloned().collect();
        let rank = |key: &str| OWNERS.iter().position(|owner| *owner == resource_of(key)).unwrap_or(OWNERS.len());
        // Kinds go last, so that their objects' caches empty.
        added.sort_by_key(|key| (is_among(key, &KINDS), rank(key)));
        Self { added, changed, deleted: Vec::new() }
    }

    pub fn is_empty(&self) -> bool {
        self.keys().next().is_none()
    }

    pub fn can_be_undone(&self) -> bool {
        let is_remembered = |key: &str| {
            let mut names = REMEMBERED_BY_NAMESPACE.iter().filter_map(|prefix| key.strip_prefix(prefix));
            // The name of a test's own namespace never comes again.
            names.any(|name| {
                !name
                    .split('/')
                    .next()
                    .is_some_and(|namespace| is_random_name(NAMESPACE_PREFIX, namespace))
            })
        };
        !self.touches(&RELOADED_LATE) && !self.keys().any(is_remembered)
    }

    pub fn concerns_controllers(&self) -> bool {
        self.concerns_discovery() || self.touches(&FELT_BY_CONTROLLERS)
    }

    pub(super) fn concerns_discovery(&self) -> bool {
        self.touches(&KINDS)
    }

    pub(super) fn concerns_schemas(&self) -> bool {
        self.touches(&KINDS[..1])
    }

    /// Whether a Service has been given an address or a port.
    pub(super) fn concerns_allocators(&self) -> bool {
        self.touches(&["/registry/ranges/"])
    }

    fn touches(&self, prefixes: &[&str]) -> bool {
        self.keys().any(|key| is_among(key, prefixes))
    }

    fn keys(&self) -> impl Iterator<Item = &str> {
        self.added.iter().chain(&self.changed).chain(&self.deleted).map(String::as_str)
    }
}

pub(super) fn is_apiservers(key: &str) -> bool {
    is_among(key, &APISERVER_KEYS)
}

/// For a resource of a CRD or an extension, its group.
pub(super) fn resource_of(key: &str) -> &str {
    let path = key.trim_start_matches("/registry/");
    let renamed = RENAMED.iter().find(|(prefix, _)| path.starts_with(prefix));
    renamed.map_or_else(|| path.split('/').next().unwrap_or_default(), |(_, resource)| resource)
}

fn is_among(key: &str, prefixes: &[&str]) -> bool {
    prefixes.iter().any(|prefix| key.starts_with(prefix))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn keys(entries: &[(&str, u32)]) -> BTreeMap<String, Stored> {
        let stored =
            |revision: &u32| serde_json::from_value(json!({"key": "", "mod_revision": revision.to_string()})).unwrap();
        entries
            .iter()
            .map(|(key, revision)| (format!("/registry/{key}"), stored(revision)))
            .collect()
    }

    fn drift_by_adding(key: &str) -> Drift {
        Drift::between(&keys(&[]), &keys(&[(key, 1)]))
    }

    #[test]
    fn a_rewritten_a_deleted_and_a_new_key_are_all_drift() {
        let before = keys(&[("roles/same", 1), ("roles/rewritten", 2), ("roles/deleted", 3)]);
        let drift = Drift::between(&before, &keys(&[("roles/same", 1), ("roles/rewritten", 9), ("roles/new", 8)]));
        assert_eq!(drift.changed, ["/registry/roles/deleted", "/registry/roles/rewritten"]);
        assert_eq!(drift.added, ["/registry/roles/new"]);
        assert!(Drift::between(&before, &before).is_empty());
    }

    #[test]
    fn the_apiservers_own_leases_are_no_drift_but_a_tests_are() {
        assert!(drift_by_adding("leases/kube-system/apiserver-abc").is_empty());
        assert!(!drift_by_adding("leases/kube-system/my-operator").is_empty());
    }

    #[test]
    fn owners_are_removed_first_and_kinds_last() {
        let now = keys(&[
            ("a.dev/widgets/a", 1),
            ("apiextensions.k8s.io/crds/widgets", 1),
            ("namespaces/a", 1),
            ("pods/a/a", 1),
            ("replicasets/a/a", 1),
        ]);
        let order =
            ["namespaces/a", "replicasets/a/a", "a.dev/widgets/a", "pods/a/a", "apiextensions.k8s.io/crds/widgets"];
        assert_eq!(Drift::between(&keys(&[]), &now).added, order.map(|key| format!("/registry/{key}")));
    }

    #[test]
    fn what_the_servers_cache_needs_more_than_a_change_of_etcd() {
        let needs = |key| {
            let drift = drift_by_adding(key);
            [drift.concerns_discovery(), drift.concerns_controllers(), !drift.can_be_undone()]
        };
        assert_eq!(needs("configmaps/a/a"), [false, false, false]);
        assert_eq!(needs("mutatingwebhookconfigurations/a"), [false, true, false]);
        assert_eq!(needs("apiregistration.k8s.io/apiservices/v1.a.dev"), [true, true, false]);
        assert_eq!(needs("limitranges/km-bcdfghjklm/a"), [false, false, false]);
        assert_eq!(needs("limitranges/km-prod/a"), [false, false, true]);
        assert_eq!(needs("limitranges/default/a"), [false, false, true]);
        assert_eq!(needs("validatingadmissionpolicybindings/a"), [false, false, true]);
    }
}
