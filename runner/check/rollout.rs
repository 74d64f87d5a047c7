//! Tells whether a workload's controller has started a rollout: it then makes a new revision.

use std::{collections::BTreeMap, time::Duration};

use http::Method;
use serde::Deserialize;
use serde_json::json;

use crate::{
    api::{Api, Request, Resource, media},
    host::{Backoff, Instant},
    model::{Fault, Object},
};

/// A controller that cannot create Pods may never write its status, but makes its revision all the same.
const SYNC_LIMIT: Duration = Duration::from_secs(30);

pub(super) struct Workload {
    path: String,
    kind: String,
    name: String,
    revisions: String,
    /// The newest, when it was last looked at.
    pub revision: Option<String>,
}

#[derive(Deserialize)]
struct Revisions {
    items: Vec<Revision>,
}

#[derive(Deserialize)]
struct Revision {
    metadata: Metadata,
    revision: Option<u64>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Metadata {
    name: String,
    #[serde(default)]
    annotations: BTreeMap<String, String>,
    #[serde(default)]
    owner_references: Vec<OwnerReference>,
}

#[derive(Deserialize)]
struct OwnerReference {
    kind: String,
    name: String,
}

impl Workload {
    /// `None` for anything whose Pods a new revision would not restart.
    pub fn of(object: &Object, namespace: &str, name: &str) -> Option<Self> {
        let (plural, revisions) = match (object.api_version(), object.kind()) {
            ("apps/v1", "Deployment") => ("deployments", "replicasets"),
            ("apps/v1", "StatefulSet") => ("statefulsets", "controllerrevisions"),
            ("apps/v1", "DaemonSet") => ("daemonsets", "controllerrevisions"),
            _ => return None,
        };
        let spec = &object.value()["spec"];
        let root = Resource::item_in("/apis/apps/v1/namespaces", object.namespace().unwrap_or(namespace));
        (spec["updateStrategy"]["type"] != "OnDelete" && spec["paused"] != true).then(|| Self {
            path: Resource::item_in(&format!("{root}/{plural}"), name),
            kind: object.kind().to_owned(),
            name: name.to_owned(),
            revisions: format!("{root}/{revisions}"),
            revision: None,
        })
    }

    /// Gives the revision that has been replaced since the last call, if one has.
    pub async fn replaced_revision(&mut self, api: &Api) -> Result<Option<String>, Fault> {
        let all: Revisions = api.send(&Request::get(&self.revisions)).await?.decode("list a workload's revisions")?;
        let is_ours = |owner: &OwnerReference| owner.kind == self.kind && owner.name == self.name;
        let number = |one: &Revision| {
            one.revision
                .or_else(|| one.metadata.annotations.get("deployment.kubernetes.io/revision")?.parse().ok())
        };
        let ours = all.items.into_iter().filter(|one| one.metadata.owner_references.iter().any(is_ours));
        let newest = ours.max_by_key(number).map(|one| one.metadata.name);
        Ok(std::mem::replace(&mut self.revision, newest).filter(|earlier| Some(earlier) != self.revision.as_ref()))
    }
}

/// A controller that finds nothing to do leaves no trace. So each `observedGeneration` is cleared, and its return shows
/// that the controller now running has been through that workload.
pub(super) async fn until_synced(api: &Api, workloads: Vec<&Workload>) -> Result<(), Fault> {
    let clear = json!({"status": {"observedGeneration": null}});
    for workload in &workloads {
        let patch = Request::new(Method::PATCH, format!("{}/status", workload.path)).json(media::MERGE_PATCH, &clear);
        api.send(&patch)
            .await?
            .decode::<serde::de::IgnoredAny>("clear a workload's observedGeneration")?;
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
