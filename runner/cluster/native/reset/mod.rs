//! Puts a control plane back as it was. All of a cluster's state is in etcd, so comparing every key there shows that it
//! is clean, whoever changed it and however. Deleting through the API would be slow, and finalizers and webhooks could
//! refuse it.

mod caches;
mod drift;

use std::{collections::BTreeMap, path::Path, time::Duration};

use serde_json::{Value, json};

use self::{
    caches::{Collections, Served, refresh_allocators, until_schemas_are_gone},
    drift::{Drift, is_apiservers, resource_of},
};
use super::{
    components::until_probe_is_reconciled,
    etcd::{Deletions, Etcd, Stored},
};
use crate::{api::Api, model::Fault};

/// From 1.33 two controllers take turns at its `managedFields`, so it is compared by what it says.
const SERVICE_RANGE: &str = "/registry/servicecidrs/kubernetes";
const MOST_ROUNDS: usize = 8;

pub(super) struct Snapshot {
    keys: BTreeMap<String, Stored>,
    deletions: Deletions,
    served: Served,
    collections: Collections,
    service_range: Value,
}

impl Snapshot {
    /// It waits until nothing has changed for a time that is `quiet`.
    pub async fn take(dir: &Path, api: &Api, quiet: Duration) -> Result<Self, Fault> {
        let etcd = &mut Etcd::connect(dir).await?;
        loop {
            let deletions = Deletions::watch(dir).await?;
            let keys = etcd.all(true).await?.into_iter().filter(|(key, _)| !is_apiservers(key)).collect();
            let mut snapshot = Self {
                keys,
                deletions,
                served: Served::read(api).await?,
                collections: Collections::discover(api).await?,
                service_range: service_range(api).await?,
            };
            tokio::time::sleep(quiet).await;
            if quiet.is_zero() || snapshot.drift(etcd, api).await?.is_empty() {
                return Ok(snapshot);
            }
        }
    }

    /// With what has come and gone since the snapshot, or since it was last restored.
    pub async fn history(&mut self, etcd: &mut Etcd, api: &Api) -> Result<Drift, Fault> {
        let drift = self.drift(etcd, api).await?;
        let mut deleted = self.deletions.until_now(etcd).await?;
        deleted.retain(|key| !is_apiservers(key));
        Ok(Drift { deleted, ..drift })
    }

    async fn drift(&mut self, etcd: &mut Etcd, api: &Api) -> Result<Drift, Fault> {
        let now: BTreeMap<String, Stored> = etcd.all(false).await?.into_iter().collect();
        if let (Some(old), Some(new)) = (self.keys.get_mut(SERVICE_RANGE), now.get(SERVICE_RANGE))
            && old.mod_revision != new.mod_revision
            && service_range(api).await? == self.service_range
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
        mut drift: Drift,
        controllers_run: bool,
    ) -> Result<(), Fault> {
        if drift.is_empty() {
            return Ok(());
        }
        let (has_stale_allocators, has_stale_schemas) = (drift.concerns_allocators(), drift.concerns_schemas());
        self.undo(etcd, api, &drift).await?;
        if has_stale_allocators {
            refresh_allocators(api).await?;
        }
        if has_stale_schemas {
            until_schemas_are_gone(api).await?;
        }
        // Those two leave keys of their own.
        drift = self.drift(etcd, api).await?;
        for _ in 0..MOST_ROUNDS {
            self.undo(etcd, api, &drift).await?;
            if controllers_run {
                // A controller that hears of a Pod's end before its owner's makes another. The probe is sent after both.
                until_probe_is_reconciled(api).await?;
            }
            drift = self.drift(etcd, api).await?;
            if drift.is_empty() {
                return self.deletions.until_now(etcd).await.map(drop);
            }
        }
        Err(Fault::timeout("something keeps writing to the cluster"))
    }

    /// Returns once the apiserver has caught up.
    async fn undo(&mut self, etcd: &mut Etcd, api: &Api, drift: &Drift) -> Result<(), Fault> {
        // That of the last write to each resource.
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
        self.collections.until_cached(api, &revisions).await?;
        if drift.concerns_discovery() {
            self.served.until_as_before(api).await?;
        }
        Ok(())
    }
}

async fn service_range(api: &Api) -> Result<Value, Fault> {
    let mut range = api.get("/apis/networking.k8s.io/v1/servicecidrs/kubernetes").await?.body();
    json_patch::merge(&mut range, &json!({"metadata": {"managedFields": null, "resourceVersion": null}}));
    let conditions = range
        .pointer_mut("/status/conditions")
        .and_then(Value::as_array_mut)
        .into_iter()
        .flatten();
    conditions.for_each(|condition| json_patch::merge(condition, &json!({"lastTransitionTime": null})));
    Ok(range)
}
