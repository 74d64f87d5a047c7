//! Finds out what else a deletion would remove, on a cluster that other people use.

use std::collections::HashSet;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use serde_json::json;

use super::{NAMESPACES, Testbed, ownership::Ownership, server_object::ServerObject};
use crate::{
    api::{Api, CRDS, KindFilter, PartialList, StoredKind},
    model::{Fault, Object},
};

/// The objects that Kubernetes removes when one object is deleted.
pub(super) struct Cascade {
    contents: PartialList<ServerObject>,
    ownership: Ownership,
}

impl Cascade {
    /// Follows only Namespaces and CRDs, whose deletion removes their contents, and which may themselves have an owner.
    /// Any other dependent was tied to its owner on purpose by its creator, and so was all that it takes along.
    pub async fn of(testbed: &Testbed, root: &ServerObject) -> Result<Self, Fault> {
        let api = testbed.api();
        let mut contents = PartialList::default();
        let is_private = |object: &ServerObject| object.is_namespace() && testbed.ledger.is_private(&object.name);
        if !testbed.capabilities.is_shared() || root.namespace.is_some() || is_private(root) {
            return Ok(Self { contents, ownership: Ownership::default() });
        }
        let kinds = vec![StoredKind::at(NAMESPACES, "Namespace"), StoredKind::at(CRDS, "CustomResourceDefinition")];
        // A user who may not list Namespaces or CRDs can still delete an object that owns none.
        let mut containers = ServerObject::list(api, None, PartialList { items: kinds, gaps: Vec::new() }).await?.items;
        let mut deleted = vec![root.clone()];
        while let Some(object) = deleted.pop() {
            let name = &object.name;
            let PartialList { items, gaps } = match () {
                () if object.is_crd() => ServerObject::list(api, None, api.kind_of_crd(name).await?).await?,
                () if object.is_namespace() => ServerObject::list_all(api, Some(&[name]), KindFilter::All).await?,
                () => PartialList::default(),
            };
            let is_dependent =
                |one: &mut ServerObject| one.owner_references.iter().any(|owner| owner.uid == object.uid);
            deleted.extend(containers.extract_if(.., is_dependent).filter(|one| !is_private(one)));
            deleted.extend(items.iter().filter(|one| one.namespace.is_none()).cloned());
            contents.items.extend(items);
            contents.gaps.extend(gaps);
        }
        contents.items.retain(|object| object.deletion_timestamp.is_none());
        Ok(Self { ownership: ownership_of(testbed, &contents.items).await?, contents })
    }

    /// Why the object must not be deleted, if it must not. The text follows "deleting it".
    pub fn danger(&self) -> Option<String> {
        let mut theirs = self.contents.items.iter().filter(|object| !self.ownership.has(object));
        let Some(first) = theirs.next() else {
            let gap = self.contents.gaps.first()?;
            return Some(format!("could delete other people's objects, since not all can be listed: {gap}"));
        };
        let more = Some(theirs.count()).filter(|count| *count > 0).map(|count| format!(" and {count} more"));
        Some(format!("would delete {first}{}, which this run is not known to have created", more.unwrap_or_default()))
    }

    /// The claims of the run's StatefulSets, which only the deletion of their namespace would remove.
    pub fn own_claims(&self) -> impl Iterator<Item = &ServerObject> {
        self.contents.items.iter().filter(|object| self.ownership.has_claim(object))
    }
}

/// Tells which of `objects` are the run's, by following their owners on the server.
pub(super) async fn ownership_of(testbed: &Testbed, objects: &[ServerObject]) -> Result<Ownership, Fault> {
    let mut ownership = testbed.ledger.ownership();
    let mut all = objects.to_vec();
    let mut seen: HashSet<String> = all.iter().map(|object| object.uid.clone()).collect();
    let mut next = 0;
    while let Some(object) = all.get(next).cloned() {
        next += 1;
        for owner in &object.owner_references {
            if ownership.has(&object) || ownership.uids.contains(&owner.uid) || !seen.insert(owner.uid.clone()) {
                continue;
            }
            match look_up(testbed.api(), owner, object.namespace.as_deref()).await? {
                OwnerLookup::Found(found) => all.push(*found),
                OwnerLookup::Gone => drop(ownership.uids.insert(owner.uid.clone())),
                OwnerLookup::Unknown => {}
            }
        }
    }
    ownership.extend(&all);
    Ok(ownership)
}

enum OwnerLookup {
    Found(Box<ServerObject>),
    Gone,
    Unknown,
}

/// `namespace` is that of the dependent.
async fn look_up(api: &Api, owner: &OwnerReference, namespace: Option<&str>) -> Result<OwnerLookup, Fault> {
    let Ok(header) = Object::try_from(json!({"apiVersion": owner.api_version, "kind": owner.kind})) else {
        return Ok(OwnerLookup::Unknown);
    };
    let resource = api.locate(&header, namespace.unwrap_or_default()).await.ok();
    // The garbage collector cannot resolve such an owner either, and leaves the dependent alone.
    let Some(resource) = resource.filter(|resource| resource.served && !resource.collection.contains("//")) else {
        return Ok(OwnerLookup::Unknown);
    };
    let path = resource.item(&owner.name);
    let response = api.get(&path).await?;
    Ok(match ServerObject::of(&response, &path) {
        Some(found) if found.uid == owner.uid => OwnerLookup::Found(found.into()),
        None if !response.is_not_found() => OwnerLookup::Unknown,
        _ => OwnerLookup::Gone,
    })
}
