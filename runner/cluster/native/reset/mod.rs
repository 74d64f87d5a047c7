//! Puts a control plane back as it was. All of a cluster's state is in etcd, so comparing every key there shows that it
//! is clean, whoever changed it and however. Deleting through the API would be slow, and finalizers and webhooks could
//! refuse it.

mod caches;
mod drift;

use std::{
    collections::{BTreeMap, BTreeSet},
    path::Path,
    time::Duration,
};

use futures::future::try_join_all;
use serde_json::{Value, json};

pub use self::caches::{served_groups, until_cached};
use self::{
    caches::{refresh_allocators, until_schemas_are_gone},
    drift::{Drift, is_apiserver_key, resource_of},
};
use super::{
    components::until_probe_is_reconciled,
    etcd::{DeletionWatch, Etcd, KeyValue},
};
use crate::{
    api::{Api, KindFilter},
    host::Backoff,
    model::Fault,
};

/// From 1.33 two controllers keep rewriting the default ServiceCIDR's `managedFields`, so it is compared by content.
const SERVICE_CIDR: &str = "/registry/servicecidrs/kubernetes";
const MAX_ROUNDS: usize = 8;

pub(super) struct Snapshot {
    keys: BTreeMap<String, KeyValue>,
    deletions: DeletionWatch,
    discovery: [BTreeSet<String>; 2],
    /// The path at which each built-in resource is listed.
    collections: BTreeMap<String, String>,
    service_cidr: Value,
}

impl Snapshot {
    /// Retries until nothing has changed for `quiet`.
    pub async fn take(dir: &Path, api: &Api, quiet: Duration) -> Result<Self, Fault> {
        let etcd = &mut Etcd::connect(dir).await?;
        loop {
            let deletions = DeletionWatch::watch(dir).await?;
            let mut keys = etcd.all(true).await?;
            keys.retain(|key, _| !is_apiserver_key(key));
            let discovery = served_groups(api).await?;
            let kinds = api.stored_kinds(KindFilter::All).await?.items;
            let collections = kinds.iter().map(|kind| (kind.plural.clone(), kind.collection(None))).collect();
            let mut snapshot = Self { keys, deletions, discovery, collections, service_cidr: service_cidr(api).await? };
            tokio::time::sleep(quiet).await;
            if quiet.is_zero() || snapshot.drift(etcd, api).await?.is_empty() {
                return Ok(snapshot);
            }
        }
    }

    /// Also has the keys that were created and deleted since the snapshot was taken or last restored.
    pub async fn drift_with_deletions(&mut self, etcd: &mut Etcd, api: &Api) -> Result<Drift, Fault> {
        let drift = self.drift(etcd, api).await?;
        let mut deleted = self.deletions.drain(etcd).await?;
        deleted.retain(|key| !is_apiserver_key(key));
        Ok(Drift { deleted, ..drift })
    }

    async fn drift(&mut self, etcd: &mut Etcd, api: &Api) -> Result<Drift, Fault> {
        let now = etcd.all(false).await?;
        if let (Some(old), Some(new)) = (self.keys.get_mut(SERVICE_CIDR), now.get(SERVICE_CIDR))
            && old.mod_revision != new.mod_revision
            && service_cidr(api).await? == self.service_cidr
        {
            old.mod_revision.clone_from(&new.mod_revision);
        }
        Ok(Drift::between(&self.keys, &now))
    }

    /// Returns once etcd is as it was, the apiserver has caught up, and the controllers have had their turn and changed
    /// nothing. The caller limits the time.
    pub async fn restore(
        &mut self,
        etcd: &mut Etcd,
        api: &Api,
        drift: Drift,
        controllers_run: bool,
    ) -> Result<(), Fault> {
        if drift.is_empty() {
            return Ok(());
        }
        self.undo(etcd, api, &drift).await?;
        if drift.affects_allocators() {
            refresh_allocators(api).await?;
        }
        if drift.affects_schemas() {
            until_schemas_are_gone(api).await?;
        }
        // The probes of those two calls leave keys of their own.
        let mut drift = self.drift(etcd, api).await?;
        for _ in 0..MAX_ROUNDS {
            self.undo(etcd, api, &drift).await?;
            if controllers_run {
                // A controller that sees a Pod's deletion before its owner's recreates it. The probe follows both.
                until_probe_is_reconciled(api).await?;
            }
            drift = self.drift(etcd, api).await?;
            if drift.is_empty() {
                return self.deletions.drain(etcd).await.map(drop);
            }
        }
        Err(Fault::timeout("something keeps writing to the cluster"))
    }

    /// Returns once the apiserver has caught up.
    async fn undo(&mut self, etcd: &mut Etcd, api: &Api, drift: &Drift) -> Result<(), Fault> {
        // The revision of the last write to each resource.
        let mut revisions = BTreeMap::new();
        let added: Vec<&str> = drift.added.iter().map(String::as_str).collect();
        for keys in added.chunk_by(|a, b| resource_of(a) == resource_of(b)) {
            revisions.extend(keys.first().map(|key| resource_of(key)).zip(etcd.delete(keys).await?));
        }
        for key in &drift.changed {
            let Some(old) = self.keys.get_mut(key) else { continue };
            old.mod_revision = etcd.put(old).await?;
            revisions.insert(resource_of(key), old.mod_revision.clone());
        }
        let caches = self.collections.iter().filter_map(|(resource, path)| {
            revisions.get(resource.as_str()).map(|revision| until_cached(api, path, revision))
        });
        try_join_all(caches).await?;
        let mut backoff = Backoff::default();
        while drift.affects_discovery() && served_groups(api).await? != self.discovery {
            backoff.pause().await;
        }
        Ok(())
    }
}

async fn service_cidr(api: &Api) -> Result<Value, Fault> {
    let mut cidr = api.get("/apis/networking.k8s.io/v1/servicecidrs/kubernetes").await?.body();
    json_patch::merge(&mut cidr, &json!({"metadata": {"managedFields": null, "resourceVersion": null}}));
    if let Some(Value::Array(conditions)) = cidr.pointer_mut("/status/conditions") {
        for condition in conditions {
            json_patch::merge(condition, &json!({"lastTransitionTime": null}));
        }
    }
    Ok(cidr)
}
