//! An object on the server, as far as its removal needs to know it.

use std::{collections::BTreeMap, fmt};

use serde::Deserialize;

use crate::{
    api::{Address, Api, Kinds, Listing, Request, Resource, Response, StoredKind},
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
    pub kind: String,
    pub metadata: Metadata,
}

#[derive(Debug, Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Metadata {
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
pub(super) struct Annotations {
    /// Of a token's Secret.
    #[serde(rename = "kubernetes.io/service-account.name")]
    pub service_account: Option<String>,
}

#[derive(Debug, Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct OwnerReference {
    pub api_version: String,
    pub kind: String,
    pub name: String,
    pub uid: String,
}

#[derive(Deserialize)]
struct List {
    #[serde(deserialize_with = "Option::deserialize")]
    items: Option<Vec<Stored>>,
}

impl Stored {
    /// `None` if the answer is no object.
    pub fn of(response: &Response, path: &str) -> Option<Self> {
        Some(Self { path: path.to_owned(), ..serde_json::from_slice(&response.raw).ok()? })
    }

    /// All in `namespaces`, or else in the whole cluster, but for events.
    pub async fn list_all(api: &Api, namespaces: Option<&[&str]>, kinds: Kinds) -> Result<Listing<Self>, Fault> {
        Self::list(api, namespaces, api.stored_kinds(kinds).await?).await
    }

    pub async fn list(
        api: &Api,
        namespaces: Option<&[&str]>,
        kinds: Listing<StoredKind>,
    ) -> Result<Listing<Self>, Fault> {
        let mut all = Listing { items: Vec::new(), gaps: kinds.gaps };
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
                    let is_gone = response.is_not_found();
                    all.gaps.extend((!is_gone).then(|| format!("{collection} got {response}")));
                    continue;
                };
                for Self { metadata, .. } in items.into_iter().flatten() {
                    let path = Resource::item_in(&kind.collection(metadata.namespace.as_deref()), &metadata.name);
                    all.items.push(Self { path, kind: kind.kind.clone(), metadata });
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
        self.is_core("namespaces")
    }

    pub fn is_crd(&self) -> bool {
        Address::of(&self.path)
            .is_some_and(|address| address.qualified_resource() == "customresourcedefinitions.apiextensions.k8s.io")
    }

    pub fn is_node(&self) -> bool {
        self.is_core("nodes")
    }

    /// Whether it is one of the core group's `resource`.
    pub fn is_core(&self, resource: &str) -> bool {
        Address::of(&self.path).is_some_and(|address| address.group.is_empty() && address.resource == resource)
    }

    pub fn is_default_account(&self) -> bool {
        self.is_core("serviceaccounts") && self.metadata.name == "default"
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
