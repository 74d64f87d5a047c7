//! A CustomResourceDefinition takes effect a moment after it is written.

use kube::core::ObjectMeta;
use std::time::Duration;

use base64::{Engine, engine::general_purpose::STANDARD};
use http::StatusCode;
use serde::Deserialize;
use serde_json::json;
use sha2::{Digest, Sha256};

use super::{Api, Listing, Request, Resource, Response, StoredKind};
use crate::{
    host::{Backoff, random_name},
    model::Fault,
};

pub const CRDS: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Crd {
    api_version: String,
    pub metadata: ObjectMeta,
    spec: Spec,
    #[serde(default)]
    status: Status,
}

#[derive(Deserialize)]
struct Spec {
    group: String,
    names: Names,
    scope: String,
    versions: Vec<CrdVersion>,
}

#[derive(Deserialize)]
struct Names {
    kind: String,
    plural: String,
}

#[derive(Deserialize)]
struct CrdVersion {
    name: String,
    served: bool,
    storage: bool,
}

#[derive(Default, Deserialize)]
struct Status {
    conditions: Option<Vec<Condition>>,
}

#[derive(Deserialize)]
struct Condition {
    #[serde(rename = "type")]
    kind: String,
    status: String,
    #[serde(default)]
    reason: String,
    #[serde(default)]
    message: String,
}

/// Why a CRD will never be served.
pub struct Unserved {
    pub reason: String,
    pub has_invalid_ca: bool,
}

/// A CRD of no use. The server takes up CRDs in the order of their writes, so a new one shows that it has seen all before it.
pub struct CrdProbe {
    group: String,
    /// Creates it.
    pub request: Request,
}

impl Crd {
    pub async fn read(api: &Api, name: &str) -> Result<Option<Self>, Fault> {
        let response = api.get(Resource::item_in(CRDS, name)).await?;
        response
            .is_success()
            .then(|| response.decode("read a CustomResourceDefinition"))
            .transpose()
    }

    /// `preferred` if that is served, or else the storage version, which needs no conversion webhook, or else any.
    pub fn api_version(&self, preferred: &str) -> Option<String> {
        let full = |version: &CrdVersion| format!("{}/{}", self.spec.group, version.name);
        let served = self.spec.versions.iter().filter(|version| version.served);
        served.max_by_key(|version| (full(version) == preferred, version.storage)).map(full)
    }

    pub fn plural(&self) -> &str {
        &self.spec.names.plural
    }
}

impl CrdProbe {
    pub fn new() -> Self {
        let group = format!("{}.kubematrix.test", random_name(""));
        let version =
            json!({"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": {"type": "object"}}});
        let spec = json!({"group": group, "scope": "Cluster", "names": {"kind": "Probe", "plural": "probes"}, "versions": [version]});
        let request = Request::post(CRDS, &json!({"metadata": {"name": format!("probes.{group}")}, "spec": spec}));
        Self { group, request }
    }

    /// Waits until the OpenAPI document at `path` has it.
    pub async fn until_in(&self, api: &Api, path: &str) -> Result<(), Fault> {
        let mut backoff = Backoff::between(Duration::from_millis(200), Duration::from_secs(1));
        while memchr::memmem::find(&api.get(path).await?.raw, self.group.as_bytes()).is_none() {
            backoff.pause().await;
        }
        Ok(())
    }
}

impl Condition {
    /// Why the CRD will never be served, if this says so.
    fn refusal(self) -> Option<Unserved> {
        let reason = match (&*self.kind, &*self.status, &*self.reason) {
            ("NamesAccepted", "False", _) => self.message,
            // The first is said while the names are being checked.
            ("Established", "False", "NotAccepted" | "Installing") => return None,
            ("Established", "False", reason) => format!("{reason}: {}", self.message),
            _ => return None,
        };
        Some(Unserved { reason, has_invalid_ca: self.reason == "InvalidCABundle" })
    }
}

impl Api {
    /// The kind that the CRD of that name defines, if it can have objects. Discovery may not have it yet.
    pub async fn kind_of_crd(&self, name: &str) -> Result<Listing<StoredKind>, Fault> {
        let response = self.get(Resource::item_in(CRDS, name)).await?;
        let mut kinds = Listing::default();
        if !response.is_success() {
            kinds
                .gaps
                .extend(response.is_withheld().then(|| format!("its definition got {response}")));
            return Ok(kinds);
        }
        let crd: Crd = response.decode("read a CustomResourceDefinition")?;
        if crd
            .status
            .conditions
            .iter()
            .flatten()
            .any(|one| one.kind == "Established" && one.status == "True")
        {
            match (crd.api_version(""), crd.spec) {
                (Some(version), Spec { names: Names { kind, plural }, scope, .. }) => {
                    kinds.items.push(StoredKind {
                        root: format!("/apis/{version}"),
                        plural,
                        kind,
                        namespaced: scope != "Cluster",
                    });
                }
                (None, _) => kinds.gaps.push("none of its versions is served".to_owned()),
            }
        }
        Ok(kinds)
    }

    /// Waits until the server serves the versions of the CRD in `written`, stores the one it should, and has dropped
    /// those in `replaced` that are gone. Gives the server's reason if it never will.
    pub async fn until_served(
        &self,
        written: &Response,
        replaced: Option<&Response>,
    ) -> Result<Option<Unserved>, Fault> {
        let crd: Crd = written.decode("read a CustomResourceDefinition")?;
        let Spec { group, names, versions, .. } = &crd.spec;
        let earlier = replaced.and_then(|response| serde_json::from_slice::<Crd>(&response.raw).ok());
        let dropped = earlier
            .iter()
            .flat_map(|earlier| &earlier.spec.versions)
            .map(|version| (&version.name, false));
        let dropped = dropped.filter(|(name, _)| versions.iter().all(|version| version.name != **name));
        let stored = versions.iter().find(|version| version.storage);
        let hash = stored.map(|stored| storage_hash(group, &stored.name, &names.kind));
        let collection = format!("/apis/{}/customresourcedefinitions", crd.api_version);
        let itself = Request::get(Resource::item_in(&collection, &format!("{}.{group}", names.plural)));

        for (name, wanted) in versions.iter().map(|version| (&version.name, version.served)).chain(dropped) {
            let mut backoff = Backoff::default();
            loop {
                let api_version = format!("{group}/{name}");
                let served = self.discover(&api_version).await?;
                let settled = match served.iter().find(|resource| resource.name == names.plural) {
                    None => !wanted,
                    Some(found) => {
                        let stores = found.storage_version_hash.is_none() || found.storage_version_hash == hash;
                        wanted && stores && (earlier.is_none() || self.is_handled(&api_version, &crd.spec).await?)
                    }
                };
                if settled {
                    break;
                }
                let current = self.send(&itself).await?;
                if !current.is_success() {
                    return Ok(Some(Unserved { reason: current.to_string(), has_invalid_ca: false }));
                }
                let conditions = current.decode::<Crd>("read a CustomResourceDefinition")?.status.conditions;
                if let Some(reason) = conditions.into_iter().flatten().find_map(Condition::refusal) {
                    return Ok(Some(reason));
                }
                backoff.pause().await;
            }
        }
        Ok(None)
    }

    /// After an update, discovery can list a version before the handler has dropped the old definition. The handler's
    /// own 404 for an object that does not exist is a `Status`; for a version that it lacks, it is plain text.
    async fn is_handled(&self, api_version: &str, spec: &Spec) -> Result<bool, Fault> {
        let namespace = if spec.scope == "Cluster" { "" } else { "/namespaces/default" };
        let probe = Request::get(format!("/apis/{api_version}{namespace}/{}/kubematrix-probe", spec.names.plural));
        let response = self.send(&probe).await?;
        Ok(response.status != StatusCode::NOT_FOUND || response.body()["details"]["name"] == "kubematrix-probe")
    }
}

/// Discovery publishes this for each resource, which shows when a change of storage version has been taken up.
fn storage_hash(group: &str, version: &str, kind: &str) -> String {
    STANDARD.encode(&Sha256::digest(format!("{group}/{version}/{kind}"))[..8])
}
