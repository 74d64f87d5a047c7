//! A test's own namespace, and the removal of what it created.

use base64::{Engine, engine::general_purpose::STANDARD};
use http::{Method, StatusCode};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Session, Stage};
use crate::{
    api::{Api, Request, Resource, Response, media},
    fault::Fault,
    host::Backoff,
};

const NAMESPACES: &str = "/api/v1/namespaces";
const TEST_LABEL: &str = "kubematrix.dev/test";
const SETUP_LABEL: &str = "kubematrix.dev/setup";

pub(super) struct Namespace {
    name: String,
    /// The label that selects this namespace and, for a setup, those of the suite's tests.
    label: &'static str,
}

/// An object to delete afterwards.
pub(super) struct Created {
    path: String,
    uid: String,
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

impl Namespace {
    pub async fn create(stage: &Stage, setup: Option<&Self>) -> Result<Self, Fault> {
        // No digits or vowels, so that a pattern such as `404` never matches a name by chance.
        let letters = std::iter::repeat_with(|| fastrand::choice(*b"bcdfghjklmnpqrstvwxz")).flatten().map(char::from);
        let name = format!("km-{}", letters.take(10).collect::<String>());
        let labels = json!({TEST_LABEL: name, SETUP_LABEL: setup.map_or(&name, |setup| &setup.name)});
        ensure(stage.api(), NAMESPACES, json!({"metadata": {"name": name, "labels": labels}})).await?;

        // The controller-manager would create the account too, but later.
        let mut account = json!({"metadata": {"name": "default"}});
        if !stage.has_controllers && stage.version.release.before(21) {
            // These versions admit no Pod until its account has a token.
            let token = json!({
                "metadata": {"name": "default-token", "annotations": {"kubernetes.io/service-account.name": "default"}},
                "type": "kubernetes.io/service-account-token",
                "data": {"token": STANDARD.encode("unsigned")},
            });
            ensure(stage.api(), &format!("{NAMESPACES}/{name}/secrets"), token).await?;
            account["secrets"] = json!([{"name": "default-token"}]);
        }
        ensure(stage.api(), &format!("{NAMESPACES}/{name}/serviceaccounts"), account).await?;
        Ok(Self { name, label: if setup.is_some() { TEST_LABEL } else { SETUP_LABEL } })
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn path(&self) -> String {
        Resource::item_in(NAMESPACES, &self.name)
    }

    pub fn selector(&self) -> Value {
        json!({"matchLabels": {self.label: self.name}})
    }
}

async fn ensure(api: &Api, collection: &str, object: Value) -> Result<(), Fault> {
    let response = api.send(&Request::post(collection, &object)).await?;
    if response.is_success() || response.status == StatusCode::CONFLICT {
        return Ok(());
    }
    Err(Fault::new(format!("cannot prepare the test's namespace: {response}")))
}

impl Session {
    /// Notes the object that `request` created, if it created one.
    pub(super) fn track(&mut self, request: &Request, response: &Response) {
        if response.status != StatusCode::CREATED || request.parameter("dryRun").is_some() {
            return;
        }
        if let Ok(Stored { metadata }) = serde_json::from_slice(&response.raw) {
            let path = request.bare_path();
            let path =
                if request.method == Method::POST { Resource::item_in(path, &metadata.name) } else { path.into() };
            self.created.push(Created { path, uid: metadata.uid });
        }
    }

    /// Deletes what the session created, newest first. Objects outside its namespace are waited for, since a later
    /// test may use their names.
    pub async fn clean_up(mut self) -> Result<(), Fault> {
        self.hooks.clear();
        let api = self.stage.api();
        let inside = format!("/namespaces/{}/", self.namespace.name);
        let is_inside = |created: &&Created| created.path.contains(&inside);
        for created in self.created.iter().rev() {
            created.delete(api, is_inside(&created)).await?;
        }
        for created in self.created.iter().rev().filter(|created| !is_inside(created)) {
            created.until_gone(api, self.stage.has_controllers).await?;
        }
        api.send(&Request::new(Method::DELETE, self.namespace.path())).await.map(drop)
    }
}

impl Created {
    async fn delete(&self, api: &Api, gracefully: bool) -> Result<(), Fault> {
        // The uid spares another's object that has since taken the name.
        let mut options = json!({"preconditions": {"uid": self.uid}, "propagationPolicy": "Background"});
        if !gracefully {
            options["gracePeriodSeconds"] = 0.into();
        }
        let response = api.send(&Request::new(Method::DELETE, &self.path).json(media::JSON, &options)).await?;
        // The test may have set a finalizer that nothing is left to remove. Kubernetes removes its own.
        let Ok(Stored { metadata }) = serde_json::from_slice(&response.raw) else { return Ok(()) };
        let (kept, dropped): (Vec<_>, Vec<_>) = metadata.finalizers.iter().partition(|name| {
            let domain = name.split('/').next().unwrap_or_default();
            domain.ends_with("k8s.io") || domain.ends_with("kubernetes.io")
        });
        if !dropped.is_empty() {
            let patch = json!({"metadata": {"uid": self.uid, "finalizers": kept}});
            api.send(&Request::new(Method::PATCH, &self.path).json(media::MERGE_PATCH, &patch)).await?;
        }
        Ok(())
    }

    async fn until_gone(&self, api: &Api, has_controllers: bool) -> Result<(), Fault> {
        let is_namespace = self.path.rsplit_once('/').is_some_and(|(collection, _)| collection == NAMESPACES);
        if is_namespace && !has_controllers {
            // Nothing would ever finish its deletion.
            let name = self.path.rsplit('/').next();
            let finalize = Request::new(Method::PUT, format!("{}/finalize", self.path));
            api.send(&finalize.json(media::JSON, &json!({"metadata": {"name": name, "uid": self.uid}}))).await?;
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
