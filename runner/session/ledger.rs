//! What the run has created on a cluster, and its removal.

use std::sync::{Mutex, MutexGuard, PoisonError};

use http::{Method, StatusCode};
use serde::Deserialize;
use serde_json::json;

use super::{NAMESPACES, Testbed};
use crate::{
    api::{Api, Request, Resource, Response, media},
    host::Backoff,
    model::Fault,
};

#[derive(Default)]
pub struct Ledger(Mutex<Vec<Created>>);

#[derive(Clone)]
pub(super) struct Created {
    /// The namespace of the session that created it.
    owner: String,
    path: String,
    uid: String,
    /// Those that it was created with.
    finalizers: Vec<String>,
}

#[derive(Deserialize)]
struct Stored {
    metadata: Metadata,
}

#[derive(Deserialize)]
struct Metadata {
    name: String,
    uid: String,
    #[serde(default)]
    finalizers: Vec<String>,
}

impl Ledger {
    fn entries(&self) -> MutexGuard<'_, Vec<Created>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Notes the object that `request` created, if it created one.
    pub(super) fn track(&self, owner: &str, request: &Request, response: &Response) {
        if response.status != StatusCode::CREATED || request.parameter("dryRun").is_some() {
            return;
        }
        if let Ok(Stored { metadata }) = serde_json::from_slice(&response.raw) {
            let path = request.bare_path();
            let path =
                if request.method == Method::POST { Resource::item_in(path, &metadata.name) } else { path.into() };
            self.entries().push(Created {
                owner: owner.to_owned(),
                path,
                uid: metadata.uid,
                finalizers: metadata.finalizers,
            });
        }
    }

    pub(super) fn paths_of(&self, owner: &str) -> Vec<String> {
        self.entries()
            .iter()
            .filter(|created| created.owner == owner)
            .map(|created| created.path.clone())
            .collect()
    }

    pub(super) fn creator_of(&self, path: &str) -> Option<String> {
        self.entries()
            .iter()
            .rfind(|created| created.path == path)
            .map(|created| created.owner.clone())
    }

    pub(super) fn has_uid(&self, uid: &str) -> bool {
        self.entries().iter().any(|created| created.uid == uid)
    }

    pub(super) fn has_namespace(&self, name: &str) -> bool {
        let path = Resource::item_in(NAMESPACES, name);
        self.entries().iter().any(|created| created.path == path)
    }

    /// Deletes what `owner` created, or everything, newest first. Objects outside a session's namespace are waited
    /// for, since a later test may use their names.
    pub(super) async fn remove(&self, testbed: &Testbed, owner: Option<&str>) -> Result<(), Fault> {
        let is_theirs = |created: &Created| owner.is_none_or(|owner| created.owner == owner);
        let theirs: Vec<Created> = self.entries().iter().rev().filter(|created| is_theirs(created)).cloned().collect();
        for created in &theirs {
            created.delete(testbed.api(), testbed.cluster.is_disposable()).await?;
        }
        for created in theirs.iter().filter(|created| !created.goes_with_namespace()) {
            created.until_gone(testbed.api(), testbed.features.has_controllers).await?;
        }
        self.entries().retain(|created| !is_theirs(created));
        Ok(())
    }
}

impl Created {
    fn goes_with_namespace(&self) -> bool {
        format!("{}/", self.path).contains(&format!("/namespaces/{}/", self.owner))
    }

    async fn delete(&self, api: &Api, disposable: bool) -> Result<(), Fault> {
        // The uid spares another's object that has since taken the name.
        let mut options = json!({"preconditions": {"uid": self.uid}, "propagationPolicy": "Background"});
        if !self.goes_with_namespace() {
            options["gracePeriodSeconds"] = 0.into();
        }
        let response = api.send(&Request::new(Method::DELETE, &self.path).json(media::JSON, &options)).await?;
        // The test may have set a finalizer that nothing is left to remove. Kubernetes removes its own, and on
        // a shared cluster so must the controller that added one.
        let Ok(Stored { metadata }) = serde_json::from_slice(&response.raw) else { return Ok(()) };
        let (kept, dropped): (Vec<_>, Vec<_>) = metadata.finalizers.iter().partition(|name| {
            let domain = name.split('/').next().unwrap_or_default();
            domain.ends_with("k8s.io")
                || domain.ends_with("kubernetes.io")
                || !(disposable || self.finalizers.contains(name))
        });
        if !dropped.is_empty() {
            let patch = json!({"metadata": {"uid": self.uid, "finalizers": kept}});
            api.send(&Request::new(Method::PATCH, &self.path).json(media::MERGE_PATCH, &patch))
                .await?;
        }
        Ok(())
    }

    async fn until_gone(&self, api: &Api, has_controllers: bool) -> Result<(), Fault> {
        let is_namespace = self.path.rsplit_once('/').is_some_and(|(collection, _)| collection == NAMESPACES);
        if is_namespace && !has_controllers {
            // Nothing would ever finish its deletion.
            let name = self.path.rsplit('/').next();
            let finalize = Request::new(Method::PUT, format!("{}/finalize", self.path));
            api.send(&finalize.json(media::JSON, &json!({"metadata": {"name": name, "uid": self.uid}})))
                .await?;
        }
        let mut backoff = Backoff::default();
        loop {
            let response = api.send(&Request::get(&self.path)).await?;
            if !serde_json::from_slice::<Stored>(&response.raw).is_ok_and(|stored| stored.metadata.uid == self.uid) {
                return Ok(());
            }
            backoff.pause().await;
        }
    }
}
