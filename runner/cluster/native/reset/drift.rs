//! The etcd keys that differ from a snapshot, and what it takes to undo that. No I/O.

use std::collections::BTreeMap;

use crate::{
    cluster::native::etcd::KeyValue,
    host::{NAMESPACE_PREFIX, is_random_name},
};

/// The apiserver keeps rewriting these keys.
const APISERVER_KEYS: [&str; 5] = [
    "compact_rev_key",
    "/registry/masterleases/",
    "/registry/peerserverleases/",
    "/registry/leases/kube-system/apiserver-",
    "/registry/leases/kube-system/kube-apiserver-",
];
const API_EXTENSIONS: [&str; 2] = ["/registry/apiextensions.k8s.io/", "/registry/apiregistration.k8s.io/"];
/// The controller-manager remembers a node after it is gone, and a webhook can hold up its writes for a long time.
const CACHED_BY_CONTROLLERS: [&str; 3] =
    ["/registry/minions/", "/registry/validatingwebhookconfigurations/", "/registry/mutatingwebhookconfigurations/"];
/// The apiserver reloads admission policies on a timer, and nothing shows when it has.
const RELOADED_LATE: [&str; 2] = ["/registry/validatingadmissionpolic", "/registry/mutatingadmissionpolic"];
/// Admission may apply limits and quotas for half a minute after they are gone, to any namespace of the same name.
const REMEMBERED_BY_NAMESPACE: [&str; 2] = ["/registry/limitranges/", "/registry/resourcequotas/"];
/// Owners are deleted first, in this order, or their controllers would recreate what they own.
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
    /// Keys that were deleted since the snapshot. The servers may still have them cached.
    pub(super) deleted: Vec<String>,
}

impl Drift {
    pub(super) fn between(before: &BTreeMap<String, KeyValue>, now: &BTreeMap<String, KeyValue>) -> Self {
        let differs = |key: &str, old: &KeyValue| now.get(key).is_none_or(|new| new.mod_revision != old.mod_revision);
        let changed = before.iter().filter(|(key, old)| differs(key, old)).map(|(key, _)| key.clone()).collect();
        let is_new = |key: &&String| !before.contains_key(*key) && !is_apiserver_key(key);
        let mut added: Vec<String> = now.keys().filter(is_new).cloned().collect();
        let rank = |key: &str| OWNERS.iter().position(|owner| *owner == resource_of(key)).unwrap_or(OWNERS.len());
        // CRDs and APIServices go last, so that their objects' caches empty.
        added.sort_by_key(|key| (has_prefix(key, &API_EXTENSIONS), rank(key)));
        Self { added, changed, deleted: Vec::new() }
    }

    pub fn is_empty(&self) -> bool {
        self.keys().next().is_none()
    }

    /// Admission sees the new state of an object that is put back, or that a profile gives each namespace by one of `names`.
    pub fn can_be_undone(&self, names: &[&str]) -> bool {
        let unprefixed = |key| REMEMBERED_BY_NAMESPACE.iter().find_map(|prefix| str::strip_prefix(key, prefix));
        let gone = self.added.iter().chain(&self.deleted).filter(|key| !self.changed.contains(key));
        let mut remembered = gone.filter_map(|key| unprefixed(key)?.split_once('/'));
        // The random name of a test's own namespace is never used again.
        !self.touches(&RELOADED_LATE)
            && remembered.all(|(namespace, name)| is_random_name(NAMESPACE_PREFIX, namespace) || names.contains(&name))
    }

    pub fn needs_controller_restart(&self) -> bool {
        self.affects_discovery() || self.touches(&CACHED_BY_CONTROLLERS)
    }

    pub(super) fn affects_discovery(&self) -> bool {
        self.touches(&API_EXTENSIONS)
    }

    pub(super) fn affects_schemas(&self) -> bool {
        self.touches(&API_EXTENSIONS[..1])
    }

    /// Whether a Service has been given an address or a port.
    pub(super) fn affects_allocators(&self) -> bool {
        self.touches(&["/registry/ranges/"])
    }

    fn touches(&self, prefixes: &[&str]) -> bool {
        self.keys().any(|key| has_prefix(key, prefixes))
    }

    fn keys(&self) -> impl Iterator<Item = &str> {
        self.added.iter().chain(&self.changed).chain(&self.deleted).map(String::as_str)
    }
}

pub(super) fn is_apiserver_key(key: &str) -> bool {
    has_prefix(key, &APISERVER_KEYS)
}

/// The resource that `key` stores. For a custom resource or an extension, this is its group.
pub(super) fn resource_of(key: &str) -> &str {
    let path = key.trim_start_matches("/registry/");
    let renamed = RENAMED.iter().find(|(prefix, _)| path.starts_with(prefix));
    renamed.map_or_else(|| path.split('/').next().unwrap_or_default(), |(_, resource)| resource)
}

fn has_prefix(key: &str, prefixes: &[&str]) -> bool {
    prefixes.iter().any(|prefix| key.starts_with(prefix))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn keys(entries: &[(&str, u32)]) -> BTreeMap<String, KeyValue> {
        let entry =
            |revision: &u32| serde_json::from_value(json!({"key": "", "mod_revision": revision.to_string()})).unwrap();
        let entries = entries.iter().map(|(key, revision)| (format!("/registry/{key}"), entry(revision)));
        entries.collect()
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
            [drift.affects_discovery(), drift.needs_controller_restart(), !drift.can_be_undone(&["compute"])]
        };
        assert_eq!(needs("configmaps/a/a"), [false, false, false]);
        assert_eq!(needs("mutatingwebhookconfigurations/a"), [false, true, false]);
        assert_eq!(needs("apiregistration.k8s.io/apiservices/v1.a.dev"), [true, true, false]);
        assert_eq!(needs("limitranges/km-bcdfghjklm/a"), [false, false, false]);
        assert_eq!(needs("limitranges/km-prod/a"), [false, false, true]);
        assert_eq!(needs("limitranges/default/a"), [false, false, true]);
        assert_eq!(needs("resourcequotas/prod/compute"), [false, false, false]);
        assert_eq!(needs("validatingadmissionpolicybindings/a"), [false, false, true]);
    }
}
