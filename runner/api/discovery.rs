//! Maps a kind to its URL. One group-version is asked at a time, since whole-cluster discovery fails if any group does.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

use http::StatusCode;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{APIGroupList, APIResource};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;

use super::{Api, Response};
use crate::{
    host::{Backoff, Instant},
    model::{Fault, Object, is_custom_group},
};

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b':');

/// The resources of each group-version that has been asked for.
pub(super) type DiscoveryCache = HashMap<String, Arc<[APIResource]>>;

/// The collection that holds an object.
#[derive(Debug, Clone)]
pub struct Resource {
    pub collection: String,
    /// False if discovery does not list the kind, and the path is a guess.
    pub served: bool,
}

pub struct ServedVersion {
    group: String,
    pub api_version: String,
    pub resources: Arc<[APIResource]>,
}

/// A kind whose objects can be listed and deleted.
pub struct StoredKind {
    pub(super) root: String,
    pub plural: String,
    pub kind: String,
    pub namespaced: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum KindFilter {
    All,
    Custom,
}

/// The items that the server listed, and a message for each part that it refused to list.
pub struct PartialList<T> {
    pub items: Vec<T>,
    pub gaps: Vec<String>,
}

impl<T> Default for PartialList<T> {
    fn default() -> Self {
        Self { items: Vec::new(), gaps: Vec::new() }
    }
}

impl StoredKind {
    /// A cluster-scoped kind, by the path of its collection.
    pub fn at(collection: &str, kind: &str) -> Self {
        let (root, plural) = collection.rsplit_once('/').unwrap_or_default();
        Self { root: root.to_owned(), plural: plural.to_owned(), kind: kind.to_owned(), namespaced: false }
    }

    pub fn is_called(&self, word: &str) -> bool {
        word == self.plural || word.eq_ignore_ascii_case(&self.kind)
    }

    /// The path that lists the kind in `namespace`, or in the whole cluster.
    pub fn collection(&self, namespace: Option<&str>) -> String {
        let base = namespace.map(|namespace| Resource::item_in(&format!("{}/namespaces", self.root), namespace));
        Resource::item_in(base.as_ref().unwrap_or(&self.root), &self.plural)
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
    /// Clears the discovery cache, for when the server has been replaced by another version.
    pub fn clear_discovery_cache(&self) {
        self.discovery.lock().clear();
    }

    /// Where `object` lives; in `namespace`, unless it names its own. A kind that is not served gets its conventional
    /// path, so that the refusal that a test sees is the server's own.
    pub async fn locate(&self, object: &Object, namespace: &str) -> Result<Resource, Fault> {
        let api_version = object.api_version();
        let kind = object.kind();
        let find = |served: &[APIResource]| {
            let found = served.iter().find(|resource| resource.kind == kind && !resource.name.contains('/'))?;
            Some((found.name.clone(), found.namespaced))
        };
        let mut found = self.discovery.lock().get(api_version).and_then(|served| find(served));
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
    pub async fn stored_kinds(&self, wanted: KindFilter) -> Result<PartialList<StoredKind>, Fault> {
        let PartialList { items: versions, gaps } = self.served_versions(wanted).await?;
        let (mut items, mut seen) = (Vec::new(), HashSet::new());
        for ServedVersion { group, api_version, resources } in versions {
            for APIResource { name: plural, kind, namespaced, verbs, .. } in resources.iter().cloned() {
                let is_stored = ["list", "delete"].iter().all(|needed| verbs.iter().any(|verb| verb == needed));
                if is_stored && seen.insert((group.clone(), plural.clone())) {
                    items.push(StoredKind { root: root(&api_version), plural, kind, namespaced });
                }
            }
        }
        Ok(PartialList { items, gaps })
    }

    /// Each group-version, a group's preferred one first.
    pub async fn served_versions(&self, wanted: KindFilter) -> Result<PartialList<ServedVersion>, Fault> {
        let mut kinds = PartialList::default();
        let groups = self.get("/apis").await?;
        kinds.gaps.extend((!groups.is_success()).then(|| format!("/apis got {groups}")));
        let groups = serde_json::from_slice::<APIGroupList>(&groups.raw).unwrap_or_default().groups;
        let is_wanted = |group: &str| wanted == KindFilter::All || is_custom_group(group);
        let mut api_versions = Vec::from_iter(is_wanted("").then(|| (String::new(), "v1".to_owned())));
        for group in groups.into_iter().filter(|group| is_wanted(&group.name)) {
            api_versions.extend(group.versions.into_iter().map(|version| (group.name.clone(), version.group_version)));
        }
        for (group, api_version) in api_versions {
            let cached = self.discovery.lock().get(&api_version).cloned();
            let served = match cached.filter(|served| !served.is_empty() && !is_custom_group(&group)) {
                Some(served) => served,
                None => {
                    let response = self.get(root(&api_version)).await?;
                    let Some(served) = resources_in(&response) else {
                        kinds.gaps.extend(response.is_withheld().then(|| format!("{api_version} got {response}")));
                        continue;
                    };
                    self.discovery.lock().insert(api_version.clone(), served.clone());
                    served
                }
            };
            kinds.items.push(ServedVersion { group, api_version, resources: served });
        }
        Ok(kinds)
    }

    /// `resource` may have a subresource.
    pub async fn serves(&self, api_version: &str, resource: &str) -> Result<bool, Fault> {
        Ok(self.discover(api_version).await?.iter().any(|served| served.name == resource))
    }

    /// Asks the server what a group-version serves, and updates the cache.
    pub(super) async fn discover(&self, api_version: &str) -> Result<Arc<[APIResource]>, Fault> {
        let began = Instant::now();
        let mut backoff = Backoff::up_to(Duration::from_secs(1));
        let response = loop {
            let response = self.get(root(api_version)).await?;
            if !response.status.is_server_error() && response.status != StatusCode::TOO_MANY_REQUESTS {
                break response;
            }
            // As for an aggregated API whose server is down: its kinds may well exist.
            let fault = Fault::unavailable(format!("cannot find out what {api_version} serves: {response}"));
            self.back_off(fault, began, &mut backoff).await?;
        };
        let served = resources_in(&response).filter(|_| response.is_success()).unwrap_or_default();
        self.discovery.lock().insert(api_version.to_owned(), served.clone());
        Ok(served)
    }
}

/// `None` if the body is no list of resources.
fn resources_in(response: &Response) -> Option<Arc<[APIResource]>> {
    #[derive(Deserialize)]
    struct ResourceList {
        resources: Arc<[APIResource]>,
    }
    serde_json::from_slice::<ResourceList>(&response.raw).ok().map(|list| list.resources)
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

/// A guess for a kind that is not served. It only changes the path that is shown with the 404.
fn usually_cluster_scoped(kind: &str) -> bool {
    let ends = ["Class", "WebhookConfiguration", "CustomResourceDefinition", "PodSecurityPolicy", "APIService"];
    kind.starts_with("Cluster") || ends.iter().any(|end| kind.ends_with(end))
}
