//! A CustomResourceDefinition takes effect a moment after it is written.

use std::time::Duration;

use base64::{Engine, engine::general_purpose::STANDARD};
use http::StatusCode;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1 as apiextensions;
use serde::Deserialize;
use serde_json::json;
use sha2::{Digest, Sha256};

use super::{Api, PartialList, Request, Resource, Response, StoredKind};
use crate::{
    host::{Backoff, random_name},
    model::Fault,
};

pub const CRDS: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";
const READ_CRD: &str = "read a CustomResourceDefinition";

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Crd {
    api_version: String,
    pub metadata: CrdMetadata,
    spec: CrdSpec,
    #[serde(default)]
    status: apiextensions::CustomResourceDefinitionStatus,
}

#[derive(Deserialize)]
pub struct CrdMetadata {
    pub generation: Option<i64>,
}

/// Unlike the spec of `k8s_openapi`, this skips the schemas, which can be large and deep.
#[derive(Deserialize)]
struct CrdSpec {
    group: String,
    names: apiextensions::CustomResourceDefinitionNames,
    scope: String,
    versions: Vec<CrdVersion>,
}

#[derive(Deserialize)]
struct CrdVersion {
    name: String,
    served: bool,
    storage: bool,
}

/// Why a CRD will never be served.
pub struct NotServed {
    pub reason: String,
    pub has_invalid_ca: bool,
}

/// A dummy CRD. The server processes CRDs in the order of their writes, so once this one shows, all earlier ones do.
pub struct CrdProbe {
    group: String,
    /// The request that creates the probe.
    pub request: Request,
}

impl Crd {
    pub async fn read(api: &Api, name: &str) -> Result<Option<Self>, Fault> {
        let response = api.get(Resource::item_in(CRDS, name)).await?;
        response.is_success().then(|| response.decode(READ_CRD)).transpose()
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

    /// Waits until the OpenAPI document at `path` has the probe.
    pub async fn until_in_openapi(&self, api: &Api, path: &str) -> Result<(), Fault> {
        let mut backoff = Backoff::between(Duration::from_millis(200), Duration::from_secs(1));
        while memchr::memmem::find(&api.get(path).await?.raw, self.group.as_bytes()).is_none() {
            backoff.pause().await;
        }
        Ok(())
    }
}

impl NotServed {
    fn from_condition(condition: apiextensions::CustomResourceDefinitionCondition) -> Option<Self> {
        let (code, message) = (condition.reason.unwrap_or_default(), condition.message.unwrap_or_default());
        let reason = match (&*condition.type_, &*condition.status, &*code) {
            ("NamesAccepted", "False", _) => message,
            // `NotAccepted` is set while the names are still being checked.
            ("Established", "False", "NotAccepted" | "Installing") => return None,
            ("Established", "False", _) => format!("{code}: {message}"),
            _ => return None,
        };
        Some(Self { reason, has_invalid_ca: code == "InvalidCABundle" })
    }
}

impl Api {
    /// The kind that the CRD of that name defines, if it can have objects. Discovery may not have it yet.
    pub async fn kind_of_crd(&self, name: &str) -> Result<PartialList<StoredKind>, Fault> {
        let response = self.get(Resource::item_in(CRDS, name)).await?;
        if !response.is_success() {
            let gap = response.is_withheld().then(|| format!("its definition got {response}"));
            return Ok(PartialList { items: Vec::new(), gaps: Vec::from_iter(gap) });
        }
        let crd: Crd = response.decode(READ_CRD)?;
        let mut kinds = PartialList::default();
        let mut conditions = crd.status.conditions.iter().flatten();
        if conditions.any(|condition| condition.type_ == "Established" && condition.status == "True") {
            match crd.api_version("") {
                Some(version) => kinds.items.push(StoredKind {
                    root: format!("/apis/{version}"),
                    plural: crd.spec.names.plural,
                    kind: crd.spec.names.kind,
                    namespaced: crd.spec.scope != "Cluster",
                }),
                None => kinds.gaps.push("none of its versions is served".to_owned()),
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
    ) -> Result<Option<NotServed>, Fault> {
        let crd: Crd = written.decode(READ_CRD)?;
        let CrdSpec { group, names, versions, .. } = &crd.spec;
        let earlier = replaced.and_then(|response| serde_json::from_slice::<Crd>(&response.raw).ok());
        let earlier_versions = earlier.iter().flat_map(|earlier| &earlier.spec.versions);
        let dropped = earlier_versions.filter(|old| versions.iter().all(|version| version.name != old.name));
        let dropped = dropped.map(|version| (&version.name, false));
        let stored = versions.iter().find(|version| version.storage);
        let hash = stored.map(|stored| storage_hash(group, &stored.name, &names.kind));
        let collection = format!("/apis/{}/customresourcedefinitions", crd.api_version);
        let get_crd = Request::get(Resource::item_in(&collection, &format!("{}.{group}", names.plural)));

        for (name, wanted) in versions.iter().map(|version| (&version.name, version.served)).chain(dropped) {
            let mut backoff = Backoff::default();
            loop {
                let api_version = format!("{group}/{name}");
                let served = self.discover(&api_version).await?;
                let settled = match served.iter().find(|resource| resource.name == names.plural) {
                    None => !wanted,
                    Some(found) => {
                        let hash_matches = found.storage_version_hash.is_none() || found.storage_version_hash == hash;
                        wanted
                            && hash_matches
                            && (earlier.is_none() || self.handles_version(&api_version, &crd.spec).await?)
                    }
                };
                if settled {
                    break;
                }
                let current = self.send(&get_crd).await?;
                if !current.is_success() {
                    return Ok(Some(NotServed { reason: current.to_string(), has_invalid_ca: false }));
                }
                let conditions = current.decode::<Crd>(READ_CRD)?.status.conditions;
                if let Some(reason) = conditions.into_iter().flatten().find_map(NotServed::from_condition) {
                    return Ok(Some(reason));
                }
                backoff.pause().await;
            }
        }
        Ok(None)
    }

    /// After an update, discovery can list a version before the handler has dropped the old definition. The handler's
    /// own 404 for an object that does not exist is a `Status`; for a version that it lacks, it is plain text.
    async fn handles_version(&self, api_version: &str, spec: &CrdSpec) -> Result<bool, Fault> {
        let namespace = if spec.scope == "Cluster" { "" } else { "/namespaces/default" };
        let probe = Request::get(format!("/apis/{api_version}{namespace}/{}/kubematrix-probe", spec.names.plural));
        let response = self.send(&probe).await?;
        Ok(response.status != StatusCode::NOT_FOUND || response.body()["details"]["name"] == "kubematrix-probe")
    }
}

/// Discovery's `storageVersionHash`, which shows when a change of storage version has taken effect.
fn storage_hash(group: &str, version: &str, kind: &str) -> String {
    STANDARD.encode(&Sha256::digest(format!("{group}/{version}/{kind}"))[..8])
}
