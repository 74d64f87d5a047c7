//! An object on the server, as far as its removal needs to know it.

use std::fmt;

use serde::Deserialize;

use super::NAMESPACES;
use crate::{
    api::{Address, Api, Kinds, Request, Resource, Response, media},
    model::Fault,
};

/// The apiserver itself removes this one.
const CRD_FINALIZER: &str = "customresourcecleanup.apiextensions.k8s.io";
/// The controller-manager or a cloud's controllers remove these. Add-ons use the same domains, so each is named.
const KUBERNETES_FINALIZERS: [&str; 11] = [
    "orphan",
    "foregroundDeletion",
    "batch.kubernetes.io/job-tracking",
    "external-provisioner.volume.kubernetes.io/finalizer",
    "kubernetes.io/pv-controller",
    "kubernetes.io/pv-protection",
    "kubernetes.io/pvc-protection",
    "kubernetes.io/vac-protection",
    "networking.k8s.io/service-cidr-finalizer",
    "resource.kubernetes.io/delete-protection",
    "service.kubernetes.io/load-balancer-cleanup",
];

#[derive(Debug, Clone, Deserialize)]
pub(super) struct Stored {
    #[serde(skip)]
    pub path: String,
    #[serde(default)]
    kind: String,
    pub metadata: Metadata,
}

#[derive(Debug, Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Metadata {
    pub name: String,
    pub namespace: Option<String>,
    pub uid: String,
    #[serde(default)]
    pub finalizers: Vec<String>,
    #[serde(default)]
    pub owner_references: Vec<OwnerReference>,
    pub deletion_timestamp: Option<String>,
}

#[derive(Debug, Clone, Deserialize)]
pub(super) struct OwnerReference {
    pub uid: String,
}

#[derive(Deserialize)]
struct List {
    items: Vec<Stored>,
}

impl Stored {
    /// `None` if the answer is no object.
    pub fn of(response: &Response, path: &str) -> Option<Self> {
        Some(Self { path: path.to_owned(), ..serde_json::from_slice(&response.raw).ok()? })
    }

    /// All in `namespaces`, or else in the whole cluster, but for events. A kind that cannot be listed is left out.
    pub async fn list_all(api: &Api, namespaces: Option<&[&str]>, kinds: Kinds<'_>) -> Result<Vec<Self>, Fault> {
        let mut all = Vec::new();
        for kind in api.stored_kinds(kinds).await?.iter().filter(|kind| kind.kind != "Event") {
            let collections = match namespaces {
                None => vec![kind.collection(None)],
                Some(namespaces) if kind.namespaced => {
                    namespaces.iter().map(|name| kind.collection(Some(name))).collect()
                }
                Some(_) => continue,
            };
            for collection in collections {
                let response = api.send(&Request::get(collection).header("accept", media::METADATA_LIST)).await?;
                for Self { metadata, .. } in
                    serde_json::from_slice(&response.raw).map_or(Vec::new(), |List { items }| items)
                {
                    let path = Resource::item_in(&kind.collection(metadata.namespace.as_deref()), &metadata.name);
                    all.push(Self { path, kind: kind.kind.clone(), metadata });
                }
            }
        }
        Ok(all)
    }

    pub fn uid(&self) -> &str {
        &self.metadata.uid
    }

    pub fn is_custom(&self) -> bool {
        Address::of(&self.path).is_some_and(|address| address.is_custom())
    }

    pub fn is_namespace(&self) -> bool {
        self.path.rsplit_once('/').is_some_and(|(collection, _)| collection == NAMESPACES)
    }

    pub fn is_crd(&self) -> bool {
        Address::of(&self.path)
            .is_some_and(|address| address.qualified_resource() == "customresourcedefinitions.apiextensions.k8s.io")
    }

    pub fn is_node(&self) -> bool {
        self.path.starts_with("/api/v1/nodes/")
    }

    /// Whether it is that namespace, or lies in it.
    pub fn goes_with(&self, namespace: &str) -> bool {
        self.metadata.namespace.as_deref().or(self.is_namespace().then_some(&self.metadata.name)) == Some(namespace)
    }

    /// Those that Kubernetes will not remove by itself.
    pub fn foreign_finalizers(&self, has_controllers: bool) -> Vec<&str> {
        let is_own = |name: &&str| *name == CRD_FINALIZER || (has_controllers && KUBERNETES_FINALIZERS.contains(name));
        self.metadata.finalizers.iter().map(String::as_str).filter(|name| !is_own(name)).collect()
    }

    /// Without a test's own namespace, whose name differs from one version to the next.
    pub fn short_name(&self) -> String {
        format!("{} {}", self.kind, self.metadata.name)
    }
}

impl fmt::Display for Stored {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.metadata.namespace {
            Some(namespace) => write!(f, "{} {namespace}/{}", self.kind, self.metadata.name),
            None => f.write_str(&self.short_name()),
        }
    }
}
