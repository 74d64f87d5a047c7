//! What the run has created on a cluster.

use http::{Method, StatusCode};
use k8s_openapi::api::apps::v1::StatefulSet;
use parking_lot::{Mutex, MutexGuard};

use super::{
    NAMESPACES,
    ownership::{ClaimTemplate, Ownership},
    stored::Stored,
};
use crate::{
    api::{Address, Request, Resource, Response},
    host::has_random_part,
};

#[derive(Default)]
pub struct Ledger {
    created: Mutex<Vec<Created>>,
    /// What a cleanup has waited for in vain, and the next need not.
    overdue: Mutex<Vec<Stored>>,
    claim_templates: Mutex<Vec<ClaimTemplate>>,
}

#[derive(Clone)]
pub(super) struct Created {
    /// The namespace of the session that created it.
    pub owner: String,
    pub object: Stored,
    /// Those that the run's own requests gave it.
    own_finalizers: Vec<String>,
}

impl Ledger {
    fn entries(&self) -> MutexGuard<'_, Vec<Created>> {
        self.created.lock()
    }

    /// Notes the object that `request` created, if it created one, and the finalizers that it set.
    pub(super) fn track(&self, owner: &str, request: &Request, response: &Response) {
        if !response.is_success() || request.body.is_empty() || request.is_dry_run() {
            return;
        }
        let Some(mut object) = Stored::of(response, request.bare_path()) else { return };
        let mut own_finalizers = object.metadata.finalizers.clone();
        own_finalizers.retain(|name| memchr::memmem::find(&request.body, name.as_bytes()).is_some());
        let mut entries = self.entries();
        if response.status == StatusCode::CREATED {
            if request.method == Method::POST {
                object.path = Resource::item_in(&object.path, &object.metadata.name);
            }
            self.note_claim_templates(&object, response);
            entries.push(Created { owner: owner.to_owned(), object, own_finalizers });
        } else if let Some(created) = entries.iter_mut().find(|created| created.object.uid() == object.uid()) {
            // A step that reads and writes back repeats the finalizers of others.
            created
                .own_finalizers
                .extend(own_finalizers.into_iter().filter(|_| request.method == Method::PATCH));
        }
    }

    fn note_claim_templates(&self, object: &Stored, response: &Response) {
        let set = (object.kind == "StatefulSet").then(|| serde_json::from_slice::<StatefulSet>(&response.raw).ok());
        let Some(StatefulSet { spec, .. }) = set.flatten() else { return };
        let templates = spec.volume_claim_templates.into_iter().flatten().filter_map(|template| {
            Some(ClaimTemplate {
                namespace: object.metadata.namespace.clone()?,
                prefix: format!("{}-{}-", template.metadata.name?, object.metadata.name),
                labels: spec.selector.match_labels.clone().unwrap_or_default(),
                since: object.metadata.creation_timestamp.clone(),
            })
        });
        self.claim_templates.lock().extend(templates);
    }

    pub(super) fn ownership(&self) -> Ownership {
        let entries = self.entries();
        let objects = || entries.iter().map(|created| &created.object);
        let namespaces = || objects().filter(|object| object.is_namespace());
        let name = |object: &Stored| object.metadata.name.clone();
        Ownership {
            uids: objects().map(|object| object.uid().to_owned()).collect(),
            namespaces: namespaces().map(name).collect(),
            private_namespaces: namespaces().filter(|object| has_random_name(object)).map(name).collect(),
            claim_templates: self.claim_templates.lock().clone(),
        }
    }

    /// What `owner` created, or everything, newest first.
    pub(super) fn of(&self, owner: Option<&str>) -> Vec<Created> {
        let is_theirs = |created: &&Created| owner.is_none_or(|owner| created.owner == owner);
        self.entries().iter().rev().filter(is_theirs).cloned().collect()
    }

    pub(super) fn creator_of(&self, path: &str) -> Option<String> {
        self.entries()
            .iter()
            .rfind(|created| created.object.path == path)
            .map(|created| created.owner.clone())
    }

    pub(super) fn has_uid(&self, uid: &str) -> bool {
        self.entries().iter().any(|created| created.object.uid() == uid)
    }

    pub(super) fn has_namespace(&self, name: &str) -> bool {
        self.creator_of(&Resource::item_in(NAMESPACES, name)).is_some()
    }

    /// Whether the run created that namespace under a random name, so that all in it is the run's.
    pub(super) fn is_private(&self, namespace: &str) -> bool {
        let is_it = |object: &Stored| object.metadata.name == namespace && object.is_namespace();
        self.entries()
            .iter()
            .any(|Created { object, .. }| is_it(object) && has_random_name(object))
    }

    /// The path of the CRD that defines what is at `address`, if the run created that.
    pub(super) fn crd_of(&self, address: &Address<'_>) -> Option<String> {
        let name = address.qualified_resource();
        let is_it = |object: &&Stored| object.metadata.name == name && object.is_crd();
        self.entries()
            .iter()
            .map(|created| &created.object)
            .find(is_it)
            .map(|crd| crd.path.clone())
    }

    pub(super) fn has_set(&self, finalizer: &str, on: &Stored) -> bool {
        let has_it = |created: &Created| created.own_finalizers.iter().any(|name| name == finalizer);
        self.entries().iter().any(|created| created.object.uid() == on.uid() && has_it(created))
    }

    pub(super) fn overdue(&self) -> MutexGuard<'_, Vec<Stored>> {
        self.overdue.lock()
    }

    pub(super) fn forget(&self, object: &Stored) {
        self.entries().retain(|created| created.object.uid() != object.uid());
    }
}

fn has_random_name(object: &Stored) -> bool {
    let name = &object.metadata.name;
    has_random_part(name)
        || object
            .metadata
            .generate_name
            .as_ref()
            .is_some_and(|prefix| name != prefix && name.starts_with(prefix))
}
