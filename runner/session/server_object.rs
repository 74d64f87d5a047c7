//! The metadata of an object on the server, as far as cleanup and ownership need it.

use std::collections::BTreeMap;

use derive_more::Display;
use itertools::Itertools;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use serde::Deserialize;

use crate::{
    api::{Api, KindFilter, PartialList, Request, Resource, ResourcePath, Response, StoredKind},
    model::Fault,
};

pub(super) const CRD_RESOURCE: &str = "customresourcedefinitions.apiextensions.k8s.io";
/// The apiserver itself removes this finalizer.
const CRD_FINALIZER: &str = "customresourcecleanup.apiextensions.k8s.io";
/// Finalizers that the controller-manager or a cloud's controllers remove. Add-ons use the same domains.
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

/// Deserializes from an object's `metadata`. Unlike `ObjectMeta` it needs a name and a uid, so a `Status` is not one.
#[derive(Debug, Clone, Deserialize, Display)]
#[serde(rename_all = "camelCase")]
#[display("{kind} {}", namespace.iter().chain([name]).join("/"))]
pub struct ServerObject {
    #[serde(skip)]
    pub path: String,
    #[serde(skip)]
    pub kind: String,
    pub name: String,
    pub generate_name: Option<String>,
    pub namespace: Option<String>,
    pub uid: String,
    pub creation_timestamp: Option<String>,
    #[serde(default)]
    pub labels: BTreeMap<String, String>,
    #[serde(default)]
    pub annotations: Annotations,
    #[serde(default)]
    pub finalizers: Vec<String>,
    #[serde(default)]
    pub owner_references: Vec<OwnerReference>,
    pub deletion_timestamp: Option<String>,
}

#[derive(Debug, Clone, Default, Deserialize)]
pub struct Annotations {
    /// Set on the Secret of a ServiceAccount token.
    #[serde(rename = "kubernetes.io/service-account.name")]
    pub service_account: Option<String>,
}

#[derive(Deserialize)]
struct Envelope {
    #[serde(default)]
    kind: String,
    metadata: ServerObject,
}

#[derive(Deserialize)]
struct List {
    #[serde(deserialize_with = "Option::deserialize")]
    items: Option<Vec<Envelope>>,
}

impl ServerObject {
    /// `None` if the response is not an object.
    pub fn of(response: &Response, path: &str) -> Option<Self> {
        let Envelope { kind, metadata } = serde_json::from_slice(&response.raw).ok()?;
        Some(Self { path: path.to_owned(), kind, ..metadata })
    }

    /// Every object except events, in `namespaces` or else in the whole cluster.
    pub async fn list_all(
        api: &Api,
        namespaces: Option<&[&str]>,
        kinds: KindFilter,
    ) -> Result<PartialList<Self>, Fault> {
        Self::list(api, namespaces, api.stored_kinds(kinds).await?).await
    }

    pub async fn list(
        api: &Api,
        namespaces: Option<&[&str]>,
        kinds: PartialList<StoredKind>,
    ) -> Result<PartialList<Self>, Fault> {
        let mut all = PartialList { items: Vec::new(), gaps: kinds.gaps };
        for kind in kinds.items.iter().filter(|kind| kind.kind != "Event") {
            let collections = match namespaces {
                None => vec![kind.collection(None)],
                Some(namespaces) if kind.namespaced => {
                    namespaces.iter().map(|name| kind.collection(Some(name))).collect()
                }
                Some(_) => continue,
            };
            for collection in collections {
                let response = api.send(&Request::get(&collection).metadata_only()).await?;
                let Ok(List { items }) = serde_json::from_slice(&response.raw) else {
                    all.gaps
                        .extend((!response.is_not_found()).then(|| format!("{collection} got {response}")));
                    continue;
                };
                for Envelope { metadata, .. } in items.into_iter().flatten() {
                    let path = Resource::item_in(&kind.collection(metadata.namespace.as_deref()), &metadata.name);
                    all.items.push(Self { path, kind: kind.kind.clone(), ..metadata });
                }
            }
        }
        Ok(all)
    }

    pub fn is_custom(&self) -> bool {
        ResourcePath::of(&self.path).is_some_and(|address| address.is_custom())
    }

    pub fn is_namespace(&self) -> bool {
        self.is_core("namespaces")
    }

    pub fn is_crd(&self) -> bool {
        ResourcePath::of(&self.path).is_some_and(|address| address.qualified_resource() == CRD_RESOURCE)
    }

    pub fn is_node(&self) -> bool {
        self.is_core("nodes")
    }

    pub fn is_core(&self, resource: &str) -> bool {
        ResourcePath::of(&self.path).is_some_and(|address| address.group.is_empty() && address.resource == resource)
    }

    pub fn is_default_account(&self) -> bool {
        self.is_core("serviceaccounts") && self.name == "default"
    }

    /// Whether the object is in `namespace`, or is that Namespace itself.
    pub fn belongs_to(&self, namespace: &str) -> bool {
        self.namespace.as_deref().or(self.is_namespace().then_some(&self.name)) == Some(namespace)
    }

    /// The finalizers that Kubernetes will not remove by itself.
    pub fn foreign_finalizers(&self, has_controllers: bool) -> Vec<&str> {
        let is_own = |name: &&str| *name == CRD_FINALIZER || (has_controllers && KUBERNETES_FINALIZERS.contains(name));
        self.finalizers.iter().map(String::as_str).filter(|name| !is_own(name)).collect()
    }
}
