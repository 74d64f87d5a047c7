//! Tells whether a workload's Pods would restart: its template has changed, or its controller has made a new revision.

use std::{collections::BTreeMap, time::Duration};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::core::{DynamicObject, ObjectList, ResourceExt};
use serde_json::{Value, json};

use super::difference::first_change;
use crate::{
    api::{Api, Request, Resource},
    host::{Backoff, Instant},
    install::Row,
    model::Fault,
};

/// A controller that cannot create Pods may never write its status, but makes its revision all the same.
const SYNC_LIMIT: Duration = Duration::from_secs(30);

pub(super) struct RollingWorkload {
    path: String,
    kind: String,
    name: String,
    /// The path of the collection that holds the workload's revisions.
    revisions: String,
    /// The name of the newest revision, when the revisions were last read.
    pub revision: Option<String>,
}

/// The Pod templates of workloads, by their paths.
pub(super) struct PodTemplates(BTreeMap<String, Value>);

impl RollingWorkload {
    /// `None` for anything whose Pods a new revision would not restart.
    pub fn of(row: &Row) -> Option<Self> {
        let object = row.manifest.object().ok().filter(|object| object.api_version() == "apps/v1")?;
        let revisions = match object.kind() {
            "Deployment" => "replicasets",
            "StatefulSet" | "DaemonSet" => "controllerrevisions",
            _ => return None,
        };
        let spec = &object.value()["spec"];
        let path = row.stored_at.as_ref()?;
        let root = Resource::item_in("/apis/apps/v1/namespaces", row.object_namespace());
        (spec["updateStrategy"]["type"] != "OnDelete" && spec["paused"] != true).then(|| Self {
            path: path.clone(),
            kind: object.kind().to_owned(),
            name: path.rsplit('/').next().unwrap_or_default().to_owned(),
            revisions: format!("{root}/{revisions}"),
            revision: None,
        })
    }

    /// Returns the revision that has been replaced since the last call, if one has.
    pub async fn replaced_revision(&mut self, api: &Api) -> Result<Option<String>, Fault> {
        let all: ObjectList<DynamicObject> = api.get(&self.revisions).await?.decode("list a workload's revisions")?;
        let is_this_workload = |owner: &OwnerReference| owner.kind == self.kind && owner.name == self.name;
        let ours = all.items.iter().filter(|one| one.owner_references().iter().any(is_this_workload));
        let number = |one: &&DynamicObject| {
            let of_replica_set = || one.annotations().get("deployment.kubernetes.io/revision")?.parse().ok();
            one.data["revision"].as_u64().or_else(of_replica_set)
        };
        let newest = ours.max_by_key(number).map(ResourceExt::name_any);
        Ok(std::mem::replace(&mut self.revision, newest).filter(|earlier| Some(earlier) != self.revision.as_ref()))
    }
}

impl PodTemplates {
    pub async fn read(api: &Api, rows: &[Row]) -> Result<Self, Fault> {
        let mut templates = BTreeMap::new();
        for RollingWorkload { path, .. } in rows.iter().filter_map(RollingWorkload::of) {
            let template = api.get(&path).await?.body()["spec"]["template"].clone();
            templates.insert(path, template);
        }
        Ok(Self(templates))
    }

    /// Why the Pods of the row's workload would restart, if its template is no longer as it was read.
    pub async fn restart_of(&self, api: &Api, row: &Row) -> Result<Option<String>, Fault> {
        let Some(RollingWorkload { path, .. }) = RollingWorkload::of(row) else { return Ok(None) };
        let Some(old) = self.0.get(&path).filter(|old| !old.is_null()) else { return Ok(None) };
        let field = first_change(old, &api.get(&path).await?.body()["spec"]["template"]);
        Ok(field.map(|field| format!("its Pods would restart, since spec.template{field} changes")))
    }
}

/// A controller that finds nothing to do leaves no trace. So each `observedGeneration` is cleared, and its return shows
/// that the controller now running has been through that workload.
pub(super) async fn until_synced(api: &Api, workloads: Vec<&RollingWorkload>) -> Result<(), Fault> {
    let clear = json!({"status": {"observedGeneration": null}});
    for workload in &workloads {
        let patch = Request::merge_patch(format!("{}/status", workload.path), &clear);
        api.require(patch, "clear a workload's observedGeneration").await?;
    }
    let deadline = Instant::now() + SYNC_LIMIT;
    let mut backoff = Backoff::default();
    for workload in workloads {
        let read = Request::get(&workload.path);
        while api.send(&read).await?.body()["status"]["observedGeneration"].is_null() && Instant::now() < deadline {
            backoff.pause().await;
        }
    }
    Ok(())
}
