//! Finds out what a deletion would take along, on a cluster that other people use.

use std::collections::HashSet;

use http::StatusCode;
use serde_json::json;

use super::{
    NAMESPACES, Testbed,
    ownership::Ownership,
    stored::{OwnerReference, Stored},
};
use crate::{
    api::{Api, CRDS, Kinds, Listing, StoredKind},
    model::{Fault, Object},
};

/// All that goes when one object is deleted.
pub(super) struct Cascade {
    contents: Listing<Stored>,
    ownership: Ownership,
}

impl Cascade {
    /// A Namespace or a CRD takes its contents along, and may itself have an owner. Any other dependent was tied to its
    /// owner by whoever made it, and takes nothing along that was not.
    pub async fn of(testbed: &Testbed, root: &Stored) -> Result<Self, Fault> {
        let api = testbed.api();
        let mut contents = Listing::default();
        let is_private = |object: &Stored| object.is_namespace() && testbed.ledger.is_private(&object.metadata.name);
        if !testbed.capabilities.is_shared() || root.metadata.namespace.is_some() || is_private(root) {
            return Ok(Self { contents, ownership: Ownership::default() });
        }
        let kinds = vec![StoredKind::at(NAMESPACES, "Namespace"), StoredKind::at(CRDS, "CustomResourceDefinition")];
        // A user who may not list these can still remove what owns none.
        let mut containers = Stored::list(api, None, Listing { items: kinds, gaps: Vec::new() }).await?.items;
        let mut deleted = vec![root.clone()];
        while let Some(object) = deleted.pop() {
            let name = &object.metadata.name;
            let Listing { items, gaps } = match () {
                () if object.is_crd() => Stored::list(api, None, api.kind_of_crd(name).await?).await?,
                () if object.is_namespace() => Stored::list_all(api, Some(&[name]), Kinds::All).await?,
                () => Listing::default(),
            };
            let is_dependent =
                |one: &mut Stored| one.metadata.owner_references.iter().any(|owner| owner.uid == object.uid());
            deleted.extend(containers.extract_if(.., is_dependent).filter(|one| !is_private(one)));
            deleted.extend(items.iter().filter(|one| one.metadata.namespace.is_none()).cloned());
            contents.items.extend(items);
            contents.gaps.extend(gaps);
        }
        contents.items.retain(|object| object.metadata.deletion_timestamp.is_none());
        Ok(Self { ownership: ownership_of(testbed, &contents.items).await?, contents })
    }

    /// Why the object must not be deleted, if it must not. It follows "deleting it".
    pub fn obstacle(&self) -> Option<String> {
        let mut theirs = self.contents.items.iter().filter(|object| !self.ownership.has(object));
        let Some(first) = theirs.next() else {
            let gap = self.contents.gaps.first()?;
            return Some(format!("could delete other people's objects, since not all can be listed: {gap}"));
        };
        let more = Some(theirs.count()).filter(|count| *count > 0).map(|count| format!(" and {count} more"));
        Some(format!("would delete {first}{}, which this run is not known to have created", more.unwrap_or_default()))
    }

    /// What is the run's, and would go only with its namespace.
    pub fn own_claims(&self) -> impl Iterator<Item = &Stored> {
        self.contents
            .items
            .iter()
            .filter(|object| self.ownership.is_claim_of_stateful_set(object))
    }
}

/// Tells which of `objects` are the run's, by following their owners on the server.
pub(super) async fn ownership_of(testbed: &Testbed, objects: &[Stored]) -> Result<Ownership, Fault> {
    let mut ownership = testbed.ledger.ownership();
    let mut all = objects.to_vec();
    let mut seen: HashSet<String> = all.iter().map(|object| object.uid().to_owned()).collect();
    let mut next = 0;
    while let Some(object) = all.get(next).cloned() {
        next += 1;
        for owner in &object.metadata.owner_references {
            if ownership.has(&object) || ownership.uids.contains(&owner.uid) || !seen.insert(owner.uid.clone()) {
                continue;
            }
            match look_up(testbed.api(), owner, object.metadata.namespace.as_deref()).await? {
                Owner::Found(found) => all.push(*found),
                Owner::Gone => drop(ownership.uids.insert(owner.uid.clone())),
                Owner::Unknown => {}
            }
        }
    }
    ownership.extend(&all);
    Ok(ownership)
}

enum Owner {
    Found(Box<Stored>),
    Gone,
    Unknown,
}

/// `namespace` is the dependent's.
async fn look_up(api: &Api, owner: &OwnerReference, namespace: Option<&str>) -> Result<Owner, Fault> {
    let Ok(header) = Object::try_from(json!({"apiVersion": owner.api_version, "kind": owner.kind})) else {
        return Ok(Owner::Unknown);
    };
    let resource = api.locate(&header, namespace.unwrap_or_default()).await.ok();
    // The garbage collector cannot resolve these either, and leaves the dependent alone.
    let Some(resource) = resource.filter(|resource| resource.served && !resource.collection.contains("//")) else {
        return Ok(Owner::Unknown);
    };
    let path = resource.item(&owner.name);
    let response = api.get(&path).await?;
    Ok(match Stored::of(&response, &path) {
        Some(found) if found.uid() == owner.uid => Owner::Found(found.into()),
        None if response.status != StatusCode::NOT_FOUND => Owner::Unknown,
        _ => Owner::Gone,
    })
}
