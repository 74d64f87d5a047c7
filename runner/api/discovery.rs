//! Maps a kind to its URL. One group-version is asked at a time, since whole-cluster discovery fails if any group does.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

use http::StatusCode;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::APIGroupList;
use parking_lot::{Mutex, MutexGuard};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;

use super::Api;
use crate::{
    host::{Backoff, Instant},
    model::{Fault, Object, is_custom_group},
};

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b':');

#[derive(Default)]
pub(super) struct Discovery(Mutex<HashMap<String, Arc<[Served]>>>);

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Served {
    pub name: String,
    kind: String,
    namespaced: bool,
    #[serde(default)]
    verbs: Vec<String>,
    pub storage_version_hash: Option<String>,
}

/// The collection that holds an object.
#[derive(Debug, Clone)]
pub struct Resource {
    pub collection: String,
    /// False if discovery does not list the kind, and the path is a guess.
    pub served: bool,
}

/// A kind whose objects can be listed and deleted.
pub struct StoredKind {
    pub(super) root: String,
    pub plural: String,
    pub kind: String,
    pub namespaced: bool,
}

#[derive(Deserialize)]
struct ResourceList {
    resources: Option<Vec<Served>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kinds {
    All,
    Custom,
}

/// What the server would list, and a sentence for each part that it would not.
pub struct Listing<T> {
    pub items: Vec<T>,
    pub gaps: Vec<String>,
}

impl<T> Default for Listing<T> {
    fn default() -> Self {
        Self { items: Vec::new(), gaps: Vec::new() }
    }
}

impl Kinds {
    fn has_group(self, group: &str) -> bool {
        self == Self::All || is_custom_group(group)
    }
}

impl StoredKind {
    /// One that is in no namespace.
    pub fn at(collection: &str, kind: &str) -> Self {
        let (root, plural) = collection.rsplit_once('/').unwrap_or_default();
        Self { root: root.to_owned(), plural: plural.to_owned(), kind: kind.to_owned(), namespaced: false }
    }

    pub fn is_called(&self, word: &str) -> bool {
        word == self.plural || word.eq_ignore_ascii_case(&self.kind)
    }

    /// With no `namespace`, that of the whole cluster.
    pub fn collection(&self, namespace: Option<&str>) -> String {
        let base = namespace.map(|namespace| Resource::item_in(&format!("{}/namespaces", self.root), namespace));
        Resource::item_in(base.as_ref().unwrap_or(&self.root), &self.plural)
    }
}

impl Discovery {
    fn known(&self) -> MutexGuard<'_, HashMap<String, Arc<[Served]>>> {
        self.0.lock()
    }
}

impl Resource {
    pub fn item(&self, name: &str) -> String {
        Self::item_in(&self.collection, name)
    }

    pub fn item_in(collection: &str, name: &str) -> String {
        format!("{collection}/{}", utf8_percent_encode(name, ESCAPED))
    }
}

impl Api {
    /// For when the server has been replaced by another version.
    pub fn forget_kinds(&self) {
        self.discovery.known().clear();
    }

    /// Where `object` lives; in `namespace`, unless it names its own. A kind that is not served gets its conventional
    /// path, so that the refusal that a test sees is the server's own.
    pub async fn locate(&self, object: &Object, namespace: &str) -> Result<Resource, Fault> {
        let api_version = object.api_version();
        let kind = object.kind();
        let find = |served: &[Served]| {
            let found = served.iter().find(|resource| resource.kind == kind && !resource.name.contains('/'))?;
            Some((found.name.clone(), found.namespaced))
        };
        let mut found = self.discovery.known().get(api_version).and_then(|served| find(served));
        if found.is_none() {
            found = find(&self.discover(api_version).await?);
        }
        let served = found.is_some();
        let (plural, namespaced) = found.unwrap_or_else(|| (guess_plural(kind), !usually_cluster_scoped(kind)));
        let mut base = root(api_version);
        if namespaced {
            base = Resource::item_in(&format!("{base}/namespaces"), object.namespace().unwrap_or(namespace));
        }
        Ok(Resource { collection: Resource::item_in(&base, &plural), served })
    }

    /// Each kind once, in its group's preferred version if that has it.
    pub async fn stored_kinds(&self, wanted: Kinds) -> Result<Listing<StoredKind>, Fault> {
        let mut kinds = Listing::default();
        let groups = self.get("/apis").await?;
        kinds.gaps.extend((!groups.is_success()).then(|| format!("/apis got {groups}")));
        let groups = serde_json::from_slice::<APIGroupList>(&groups.raw).unwrap_or_default().groups;
        let mut api_versions = Vec::from_iter(wanted.has_group("").then(|| (String::new(), "v1".to_owned())));
        for group in groups.into_iter().filter(|group| wanted.has_group(&group.name)) {
            api_versions.extend(group.versions.into_iter().map(|version| (group.name.clone(), version.group_version)));
        }
        let mut seen = HashSet::new();
        for (group, api_version) in api_versions {
            let known = self.discovery.known().get(&api_version).cloned();
            let served = match known.filter(|served| !served.is_empty() && !is_custom_group(&group)) {
                Some(served) => served,
                None => {
                    let response = self.get(root(&api_version)).await?;
                    let list = serde_json::from_slice::<ResourceList>(&response.raw).ok();
                    let Some(served) = list.and_then(|list| list.resources) else {
                        kinds.gaps.extend(response.is_withheld().then(|| format!("{api_version} got {response}")));
                        continue;
                    };
                    self.discovery
                        .known()
                        .entry(api_version.clone())
                        .insert_entry(served.into())
                        .get()
                        .clone()
                }
            };
            for Served { name, kind, namespaced, verbs, .. } in served.iter() {
                let is_stored = ["list", "delete"].iter().all(|needed| verbs.iter().any(|verb| verb == needed));
                if is_stored && seen.insert((group.clone(), name.clone())) {
                    let root = root(&api_version);
                    kinds.items.push(StoredKind {
                        root,
                        plural: name.clone(),
                        kind: kind.clone(),
                        namespaced: *namespaced,
                    });
                }
            }
        }
        Ok(kinds)
    }

    /// `resource` may have a subresource.
    pub async fn serves(&self, api_version: &str, resource: &str) -> Result<bool, Fault> {
        Ok(self.discover(api_version).await?.iter().any(|served| served.name == resource))
    }

    /// Asks anew what a group-version serves.
    pub(super) async fn discover(&self, api_version: &str) -> Result<Arc<[Served]>, Fault> {
        let began = Instant::now();
        let mut backoff = Backoff::up_to(Duration::from_secs(1));
        let response = loop {
            let response = self.get(root(api_version)).await?;
            if !response.status.is_server_error() && response.status != StatusCode::TOO_MANY_REQUESTS {
                break response;
            }
            // As for an aggregated API whose server is down: its kinds may well exist.
            let fault = Fault::unavailable(format!("cannot find out what {api_version} serves: {response}"));
            self.delay(fault, began, &mut backoff).await?;
        };
        let list = serde_json::from_slice::<ResourceList>(&response.raw)
            .ok()
            .filter(|_| response.is_success());
        let served: Arc<[Served]> = list.and_then(|list| list.resources).unwrap_or_default().into();
        self.discovery.known().insert(api_version.to_owned(), served.clone());
        Ok(served)
    }
}

fn root(api_version: &str) -> String {
    match api_version.split_once('/') {
        Some((group, version)) => Resource::item_in(&Resource::item_in("/apis", group), version),
        None => Resource::item_in("/api", api_version),
    }
}

pub fn guess_plural(kind: &str) -> String {
    let singular = kind.to_lowercase();
    match singular.strip_suffix('y') {
        Some(stem) if !stem.ends_with(['a', 'e', 'o', 'u']) => format!("{stem}ies"),
        _ if singular.ends_with(['s', 'x']) => format!("{singular}es"),
        _ => format!("{singular}s"),
    }
}

/// Only for the path shown with a 404, which is the answer either way.
fn usually_cluster_scoped(kind: &str) -> bool {
    kind.starts_with("Cluster")
        || ["Class", "WebhookConfiguration", "CustomResourceDefinition", "PodSecurityPolicy", "APIService"]
            .iter()
            .any(|end| kind.ends_with(end))
}
