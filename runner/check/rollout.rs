//! Tells whether a workload's Pods would restart: its template has changed, or its controller has made a new revision.

use std::{collections::BTreeMap, time::Duration};

use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    api::{Api, Request, Resource},
    host::{Backoff, Instant},
    install::Row,
    model::Fault,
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

/// The Pod templates of workloads, by their paths.
pub(super) struct Templates(BTreeMap<String, Value>);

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
    pub fn of(row: &Row) -> Option<Self> {
        let object = row.manifest.object().ok().filter(|object| object.api_version() == "apps/v1")?;
        let revisions = match object.kind() {
            "Deployment" => "replicasets",
            "StatefulSet" | "DaemonSet" => "controllerrevisions",
            _ => return None,
        };
        let spec = &object.value()["spec"];
        let path = &row.stored.as_ref()?.path;
        let root = Resource::item_in("/apis/apps/v1/namespaces", row.object_namespace());
        (spec["updateStrategy"]["type"] != "OnDelete" && spec["paused"] != true).then(|| Self {
            path: path.clone(),
            kind: object.kind().to_owned(),
            name: path.rsplit('/').next().unwrap_or_default().to_owned(),
            revisions: format!("{root}/{revisions}"),
            revision: None,
        })
    }

    /// Gives the revision that has been replaced since the last call, if one has.
    pub async fn replaced_revision(&mut self, api: &Api) -> Result<Option<String>, Fault> {
        let all: Revisions = api.get(&self.revisions).await?.decode("list a workload's revisions")?;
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

impl Templates {
    pub async fn read(api: &Api, rows: &[Row]) -> Result<Self, Fault> {
        let mut templates = BTreeMap::new();
        for Workload { path, .. } in rows.iter().filter_map(Workload::of) {
            let template = api.get(&path).await?.body()["spec"]["template"].clone();
            templates.insert(path, template);
        }
        Ok(Self(templates))
    }

    pub async fn note_restarts(&self, api: &Api, rows: &mut [Row]) -> Result<(), Fault> {
        let Self(now) = Self::read(api, rows).await?;
        for row in rows {
            let Some(Workload { path, .. }) = Workload::of(row) else { continue };
            if let Some(field) = self.0.get(&path).zip(now.get(&path)).and_then(|(old, new)| first_change(old, new)) {
                row.note(&format!("its Pods would restart, since spec.template{field} changes"));
            }
        }
        Ok(())
    }
}

/// The path to a difference. One in the spec says more than one in the labels.
fn first_change(old: &Value, new: &Value) -> Option<String> {
    match (old, new) {
        _ if old == new => None,
        (Value::Object(a), Value::Object(b)) => {
            let mut keys: Vec<&String> = a.keys().chain(b.keys()).collect();
            keys.sort_by_key(|key| *key == "metadata");
            keys.into_iter()
                .find_map(|key| Some(format!(".{key}{}", first_change(&old[key], &new[key])?)))
        }
        (Value::Array(a), Value::Array(b)) if a.len() == b.len() => a
            .iter()
            .zip(b)
            .enumerate()
            .find_map(|(index, (a, b))| Some(format!("[{index}]{}", first_change(a, b)?))),
        _ => Some(String::new()),
    }
}

/// A controller that finds nothing to do leaves no trace. So each `observedGeneration` is cleared, and its return shows
/// that the controller now running has been through that workload.
pub(super) async fn until_synced(api: &Api, workloads: Vec<&Workload>) -> Result<(), Fault> {
    let clear = json!({"status": {"observedGeneration": null}});
    for workload in &workloads {
        let patch = Request::merge_patch(format!("{}/status", workload.path), &clear);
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
