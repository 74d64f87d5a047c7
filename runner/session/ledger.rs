//! What the run has created on a cluster.

use http::{Method, StatusCode};
use k8s_openapi::api::apps::v1::StatefulSet;
use parking_lot::Mutex;

use super::{
    NAMESPACES,
    ownership::{ClaimTemplate, Ownership},
    server_object::ServerObject,
};
use crate::{
    api::{Request, Resource, ResourcePath, Response},
    host::has_random_part,
};

#[derive(Default)]
pub(super) struct Ledger {
    created: Mutex<Vec<Created>>,
    /// The objects that a cleanup has given up on, so that the next one need not wait for them.
    pub overdue: Mutex<Vec<ServerObject>>,
    claim_templates: Mutex<Vec<ClaimTemplate>>,
}

#[derive(Clone)]
pub(super) struct Created {
    /// The id of the session that created the object.
    pub creator: String,
    pub object: ServerObject,
    /// The finalizers that the run's own requests set.
    own_finalizers: Vec<String>,
}

impl Ledger {
    /// Notes the object that `request` created, if it created one, and the finalizers that it set.
    pub fn track(&self, creator: &str, request: &Request, response: &Response) {
        if !response.is_success() || request.body.is_empty() || request.is_dry_run() {
            return;
        }
        let Some(mut object) = ServerObject::of(response, request.bare_path()) else { return };
        let mut own_finalizers = object.finalizers.clone();
        own_finalizers.retain(|name| memchr::memmem::find(&request.body, name.as_bytes()).is_some());
        let mut entries = self.created.lock();
        if response.status == StatusCode::CREATED {
            if request.method == Method::POST {
                object.path = Resource::item_in(&object.path, &object.name);
            }
            self.note_claim_templates(&object, response);
            entries.push(Created { creator: creator.to_owned(), object, own_finalizers });
        } else if request.method == Method::PATCH
            && let Some(created) = entries.iter_mut().find(|created| created.object.uid == object.uid)
        {
            // Not for a PUT: a step that reads an object and writes it back repeats the finalizers of others.
            created.own_finalizers.extend(own_finalizers);
        }
    }

    fn note_claim_templates(&self, object: &ServerObject, response: &Response) {
        let set = (object.kind == "StatefulSet").then(|| serde_json::from_slice::<StatefulSet>(&response.raw).ok());
        let Some(StatefulSet { spec, .. }) = set.flatten() else { return };
        let templates = spec.volume_claim_templates.into_iter().flatten().filter_map(|template| {
            Some(ClaimTemplate {
                namespace: object.namespace.clone()?,
                prefix: format!("{}-{}-", template.metadata.name?, object.name),
                labels: spec.selector.match_labels.clone().unwrap_or_default(),
                since: object.creation_timestamp.clone(),
            })
        });
        self.claim_templates.lock().extend(templates);
    }

    pub fn ownership(&self) -> Ownership {
        let entries = self.created.lock();
        let objects = || entries.iter().map(|created| &created.object);
        let namespaces = || objects().filter(|object| object.is_namespace());
        let name = |object: &ServerObject| object.name.clone();
        Ownership {
            uids: objects().map(|object| object.uid.clone()).collect(),
            namespaces: namespaces().map(name).collect(),
            private_namespaces: namespaces().filter(|object| has_random_name(object)).map(name).collect(),
            claim_templates: self.claim_templates.lock().clone(),
        }
    }

    /// What `creator` created, or everything, newest first.
    pub fn of(&self, creator: Option<&str>) -> Vec<Created> {
        let is_wanted = |created: &&Created| creator.is_none_or(|creator| created.creator == creator);
        self.created.lock().iter().rev().filter(is_wanted).cloned().collect()
    }

    pub fn creator_of(&self, path: &str) -> Option<String> {
        Some(self.created.lock().iter().rfind(|created| created.object.path == path)?.creator.clone())
    }

    pub fn has_uid(&self, uid: &str) -> bool {
        self.created.lock().iter().any(|created| created.object.uid == uid)
    }

    pub fn has_namespace(&self, name: &str) -> bool {
        self.creator_of(&Resource::item_in(NAMESPACES, name)).is_some()
    }

    /// Whether the run created the namespace under a random name, so that everything in it is the run's.
    pub fn is_private(&self, namespace: &str) -> bool {
        let is_private =
            |object: &ServerObject| object.name == namespace && object.is_namespace() && has_random_name(object);
        self.created.lock().iter().any(|created| is_private(&created.object))
    }

    /// The path of the CRD that defines what is at `address`, if the run created that.
    pub fn crd_of(&self, address: &ResourcePath<'_>) -> Option<String> {
        let name = address.qualified_resource();
        let is_its_crd = |created: &&Created| created.object.name == name && created.object.is_crd();
        self.created.lock().iter().find(is_its_crd).map(|created| created.object.path.clone())
    }

    pub fn has_set(&self, finalizer: &str, on: &ServerObject) -> bool {
        let has_it = |created: &Created| created.own_finalizers.iter().any(|name| name == finalizer);
        self.created.lock().iter().any(|created| created.object.uid == on.uid && has_it(created))
    }

    pub fn forget(&self, object: &ServerObject) {
        self.created.lock().retain(|created| created.object.uid != object.uid);
    }
}

fn has_random_name(ServerObject { name, generate_name, .. }: &ServerObject) -> bool {
    has_random_part(name) || generate_name.as_ref().is_some_and(|prefix| name != prefix && name.starts_with(prefix))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    const PODS: &str = "/api/v1/namespaces/n/pods";
    const POD: &str = "/api/v1/namespaces/n/pods/a";

    fn pod(finalizers: &[&str]) -> Value {
        json!({"metadata": {"name": "a", "uid": "1", "finalizers": finalizers}})
    }

    #[test]
    fn only_a_real_creation_is_tracked() {
        for (request, status, is_tracked) in [
            (Request::post(PODS, &pod(&[])), StatusCode::CREATED, true),
            (Request::put(POD, &pod(&[])), StatusCode::CREATED, true),
            (Request::put(POD, &pod(&[])), StatusCode::OK, false),
            (Request::post(PODS, &pod(&[])).dry_run(), StatusCode::CREATED, false),
            (Request::post(PODS, &pod(&[])), StatusCode::CONFLICT, false),
        ] {
            let ledger = Ledger::default();
            ledger.track("me", &request, &Response { status, warnings: Vec::new(), raw: pod(&[]).to_string().into() });
            assert_eq!(ledger.has_uid("1"), is_tracked, "{request}: {status}");
            assert_eq!(ledger.creator_of(POD).as_deref(), is_tracked.then_some("me"), "{request}: {status}");
        }
    }

    #[test]
    fn a_finalizer_is_the_runs_if_its_creation_or_patch_set_it() {
        let ledger = Ledger::default();
        let stored = pod(&["created", "patched", "repeated", "refused", "tried", "theirs"]).to_string();
        for (request, status) in [
            (Request::post(PODS, &pod(&["created"])), StatusCode::CREATED),
            (Request::merge_patch(POD, &pod(&["patched"])), StatusCode::OK),
            (Request::put(POD, &pod(&["repeated"])), StatusCode::OK),
            (Request::merge_patch(POD, &pod(&["refused"])), StatusCode::FORBIDDEN),
            (Request::merge_patch(POD, &pod(&["tried"])).dry_run(), StatusCode::OK),
        ] {
            ledger.track("me", &request, &Response { status, warnings: Vec::new(), raw: stored.clone().into() });
        }
        let object = &ledger.of(None)[0].object;
        let own = Vec::from_iter(object.finalizers.iter().filter(|name| ledger.has_set(name, object)));
        assert_eq!(own, ["created", "patched"]);
    }
}
