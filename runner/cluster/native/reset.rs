//! Puts a control plane back as it was. All of a cluster's state is in etcd, so comparing every key there shows that it
//! is clean, whoever changed it and however. Deleting through the API would be slow, and finalizers and webhooks could
//! refuse it.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use serde::Deserialize;
use serde_json::{Value, json};

use super::etcd::{Etcd, Stored};
use crate::{
    api::{Api, Request},
    host::Backoff,
    model::Fault,
};

/// The apiserver keeps rewriting these.
const APISERVER_KEYS: [&str; 5] = [
    "compact_rev_key",
    "/registry/masterleases/",
    "/registry/peerserverleases/",
    "/registry/leases/kube-system/apiserver-",
    "/registry/leases/kube-system/kube-apiserver-",
];
/// From 1.33 two controllers take turns at its `managedFields`, so it is compared by what it says.
const SERVICE_RANGE: &str = "/registry/servicecidrs/kubernetes";
/// The controller-manager remembers these after they are gone.
const CACHED_BY_CONTROLLERS: [&str; 3] =
    ["/registry/apiextensions.k8s.io/", "/registry/apiregistration.k8s.io/", "/registry/minions/"];
/// The apiserver reloads these on a timer, and nothing shows when it has.
const RELOADED_LATE: [&str; 2] = ["/registry/validatingadmissionpolic", "/registry/mutatingadmissionpolic"];
const WEBHOOKS: [&str; 2] = ["validatingwebhookconfigurations", "mutatingwebhookconfigurations"];
/// How long nothing must change, after a boot and after a reset. Controllers give no sign of being done.
const QUIET_AFTER_BOOT: Duration = Duration::from_secs(1);
const QUIET_AFTER_RESET: Duration = Duration::from_millis(200);

const MOST_ROUNDS: usize = 8;

pub(super) struct Snapshot {
    keys: BTreeMap<String, Stored>,
    groups: BTreeSet<String>,
    service_range: Value,
}

/// The keys that are not as they were.
pub(super) struct Drift {
    added: Vec<String>,
    changed: Vec<String>,
}

impl Snapshot {
    pub async fn take(etcd: &mut Etcd, api: &Api, settle: bool) -> Result<Self, Fault> {
        loop {
            let keys = etcd
                .all(true)
                .await?
                .into_iter()
                .filter(|(key, _)| !is_among(key, &APISERVER_KEYS))
                .collect();
            let mut snapshot = Self { keys, groups: groups(api).await?, service_range: service_range(api).await? };
            if !settle {
                return Ok(snapshot);
            }
            tokio::time::sleep(QUIET_AFTER_BOOT).await;
            if snapshot.drift(etcd, api).await?.is_empty() {
                return Ok(snapshot);
            }
        }
    }

    pub async fn drift(&mut self, etcd: &mut Etcd, api: &Api) -> Result<Drift, Fault> {
        let now: BTreeMap<String, Stored> = etcd.all(false).await?.into_iter().collect();
        if let (Some(old), Some(new)) = (self.keys.get_mut(SERVICE_RANGE), now.get(SERVICE_RANGE))
            && old.mod_revision != new.mod_revision
            && service_range(api).await? == self.service_range
        {
            old.mod_revision.clone_from(&new.mod_revision);
        }
        Ok(Drift::between(&self.keys, &now))
    }

    /// Returns once etcd is as it was and stays so, and the apiserver has caught up. The caller limits the time.
    pub async fn restore(&mut self, etcd: &mut Etcd, api: &Api, mut drift: Drift) -> Result<(), Fault> {
        let wait_for_server = drift.is_cached_by_apiserver();
        let mut rounds = 0..MOST_ROUNDS;
        while !drift.is_empty() {
            rounds.next().ok_or_else(|| Fault::timeout("something keeps writing to the cluster"))?;
            etcd.delete(&drift.added).await?;
            for (_, old) in self.keys.iter_mut().filter(|(key, _)| drift.changed.contains(key)) {
                old.mod_revision = etcd.put(old).await?;
            }
            let mut backoff = Backoff::default();
            while wait_for_server && !self.is_served(api).await? {
                backoff.pause().await;
            }
            tokio::time::sleep(QUIET_AFTER_RESET).await;
            drift = self.drift(etcd, api).await?;
        }
        Ok(())
    }

    async fn is_served(&self, api: &Api) -> Result<bool, Fault> {
        for kind in WEBHOOKS {
            let cached = Request::get(format!("/apis/admissionregistration.k8s.io/v1/{kind}?resourceVersion=0"));
            if api.send(&cached).await?.body()["items"].as_array().is_some_and(|items| !items.is_empty()) {
                return Ok(false);
            }
        }
        Ok(groups(api).await? == self.groups)
    }
}

impl Drift {
    fn between(before: &BTreeMap<String, Stored>, now: &BTreeMap<String, Stored>) -> Self {
        let differs = |key: &str, old: &Stored| now.get(key).is_none_or(|new| new.mod_revision != old.mod_revision);
        let changed = before.iter().filter(|(key, old)| differs(key, old)).map(|(key, _)| key.clone()).collect();
        let is_new = |key: &&String| !before.contains_key(*key) && !is_among(key, &APISERVER_KEYS);
        let mut added: Vec<String> = now.keys().filter(is_new).cloned().collect();
        // Namespaces go first, so that no controller refills one; and kinds last, so that their objects' caches empty.
        added.sort_by_key(|key| (!key.starts_with("/registry/namespaces/"), is_among(key, &CACHED_BY_CONTROLLERS)));
        Self { added, changed }
    }

    /// Whether the apiserver needs time to notice that these keys are restored.
    fn is_cached_by_apiserver(&self) -> bool {
        self.touches(&CACHED_BY_CONTROLLERS) || self.added.iter().any(|key| key.contains("webhookconfigurations/"))
    }

    pub fn is_empty(&self) -> bool {
        self.added.is_empty() && self.changed.is_empty()
    }

    pub fn can_be_undone(&self) -> bool {
        !self.touches(&RELOADED_LATE)
    }

    pub fn concerns_controllers(&self) -> bool {
        self.touches(&CACHED_BY_CONTROLLERS)
    }

    fn touches(&self, prefixes: &[&str]) -> bool {
        self.added.iter().chain(&self.changed).any(|key| is_among(key, prefixes))
    }
}

fn is_among(key: &str, prefixes: &[&str]) -> bool {
    prefixes.iter().any(|prefix| key.starts_with(prefix))
}

async fn service_range(api: &Api) -> Result<Value, Fault> {
    let mut range = api
        .send(&Request::get("/apis/networking.k8s.io/v1/servicecidrs/kubernetes"))
        .await?
        .body();
    json_patch::merge(&mut range, &json!({"metadata": {"managedFields": null, "resourceVersion": null}}));
    let conditions = range
        .pointer_mut("/status/conditions")
        .and_then(Value::as_array_mut)
        .into_iter()
        .flatten();
    conditions.for_each(|condition| json_patch::merge(condition, &json!({"lastTransitionTime": null})));
    Ok(range)
}

async fn groups(api: &Api) -> Result<BTreeSet<String>, Fault> {
    #[derive(Deserialize)]
    struct Groups {
        groups: Vec<Group>,
    }
    #[derive(Deserialize)]
    struct Group {
        name: String,
    }
    let listed: Groups = api.send(&Request::get("/apis")).await?.decode("list the API groups")?;
    Ok(listed.groups.into_iter().map(|group| group.name).collect())
}

#[cfg(test)]
mod tests {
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
    fn namespaces_are_removed_first_and_kinds_last() {
        let now = keys(&[
            ("a.dev/widgets/a", 1),
            ("apiextensions.k8s.io/crds/widgets", 1),
            ("namespaces/a", 1),
            ("pods/a/a", 1),
        ]);
        let order = ["namespaces/a", "a.dev/widgets/a", "pods/a/a", "apiextensions.k8s.io/crds/widgets"];
        assert_eq!(Drift::between(&keys(&[]), &now).added, order.map(|key| format!("/registry/{key}")));
    }

    #[test]
    fn what_the_servers_cache_needs_more_than_a_change_of_etcd() {
        let needs = |key| {
            let drift = drift_by_adding(key);
            [drift.is_cached_by_apiserver(), drift.concerns_controllers(), !drift.can_be_undone()]
        };
        assert_eq!(needs("configmaps/a/a"), [false, false, false]);
        assert_eq!(needs("mutatingwebhookconfigurations/a"), [true, false, false]);
        assert_eq!(needs("minions/a"), [true, true, false]);
        assert_eq!(needs("validatingadmissionpolicybindings/a"), [false, false, true]);
    }
}
