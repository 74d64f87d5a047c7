//! The permissions that a write needs besides its own verb. The server checks them with no call that the log shows.

use std::collections::{BTreeSet, HashMap};

use serde_json::json;

use super::{
    content::{Content, Owner, RoleRef},
    writes::WrittenObject,
};
use crate::{
    api::{Api, Request, ResourcePath},
    model::Object,
    results::{ApiCall, CallRecord, Endpoint, ImpliedNeed, NeedCause, PolicyRule, Refusal},
};

const RBAC: &str = "rbac.authorization.k8s.io";
const MAX_OBJECTS: usize = 50_000;

/// A create, an update or a patch of a whole object.
pub(super) struct ObjectWrite {
    pub call: ApiCall,
    pub object: WrittenObject,
    /// `None` for a patch, until the object has been read.
    pub content: Option<Content>,
}

/// Where an owner lives.
pub(super) struct OwnerResource {
    owner: Owner,
    group: String,
    resource: String,
    is_namespaced: bool,
}

/// The objects that have been written, with their owners.
#[derive(Default)]
pub(super) struct KnownObjects(HashMap<WrittenObject, Vec<Owner>>);

impl ObjectWrite {
    /// Asks the server for what the log does not say.
    pub async fn complete(&mut self, api: &Api) -> Vec<OwnerResource> {
        if self.content.is_none() && self.call.status < 300 {
            let response = api.send(&Request { is_private: true, ..Request::get(self.object.path()) }).await;
            self.content = response.ok().and_then(|response| response.decode("read an object").ok());
        }
        let mut located = Vec::new();
        for owner in self.content.iter().flat_map(|content| &content.metadata.owner_references) {
            let Ok(kind) = Object::try_from(json!({"apiVersion": owner.api_version, "kind": owner.kind})) else {
                continue;
            };
            let Ok(found) = api.locate(&kind, "any").await else { continue };
            located.extend(ResourcePath::of(&found.collection).map(|path| OwnerResource {
                owner: owner.clone(),
                group: path.group.to_owned(),
                resource: path.resource.to_owned(),
                is_namespaced: path.namespace.is_some(),
            }));
        }
        located
    }
}

impl KnownObjects {
    pub fn needs_of(
        &mut self,
        write: ObjectWrite,
        owners: &[OwnerResource],
        record: &CallRecord,
    ) -> BTreeSet<ImpliedNeed> {
        let ObjectWrite { call, object, content } = write;
        let mut needs = BTreeSet::new();
        let mut need = |cause, is_namespaced: bool, rule| {
            let namespace = call.namespace.clone().filter(|_| is_namespaced);
            needs.insert(ImpliedNeed { caller: call.caller.clone(), cause, namespace, rule });
        };
        let delete = || rule("delete", &object.group, &object.resource, None);
        if call.refusal == Some(Refusal::OwnerChange) {
            need(NeedCause::OwnerReference, true, delete());
        }
        let Some(Content { metadata, rules, role_ref, aggregation_rule }) = content else { return needs };

        let is_new = call.verb == "create" || call.status == 201;
        let earlier = self.0.get(&object).filter(|_| !is_new);
        // An object that was there before may have had its owners already. To add one, the caller must have read it.
        let is_added = |one: &&OwnerResource| match earlier {
            Some(earlier) => !earlier.contains(&one.owner),
            None => is_new || call.denied || has_read(record, &call, one),
        };
        let added = Vec::from_iter(owners.iter().filter(is_added));
        if !is_new && (!added.is_empty() || earlier.is_some_and(|earlier| *earlier != metadata.owner_references)) {
            need(NeedCause::OwnerReference, true, delete());
        }
        for one in added.iter().filter(|one| one.owner.block_owner_deletion == Some(true)) {
            let finalizers = rule("update", &one.group, &format!("{}/finalizers", one.resource), None);
            need(NeedCause::OwnerReference, one.is_namespaced, finalizers);
        }

        if object.group == RBAC {
            rules.into_iter().for_each(|rule| need(NeedCause::Role, true, rule));
            if aggregation_rule.is_some() {
                need(NeedCause::Binding, false, rule("escalate", RBAC, &object.resource, None));
            }
            if let Some(RoleRef { kind, name }) = role_ref {
                let namespace = object.namespace.clone().filter(|_| kind == "Role");
                let role = WrittenObject {
                    resource: format!("{}s", kind.to_lowercase()),
                    namespace,
                    name: Some(name),
                    ..object.clone()
                };
                // Whoever could write a role can bind it.
                if !self.0.contains_key(&role) {
                    need(NeedCause::Binding, true, rule("bind", RBAC, &role.resource, role.name));
                }
            }
        }
        if call.status < 300 && self.0.len() < MAX_OBJECTS {
            self.0.insert(object, metadata.owner_references);
        }
        needs
    }
}

fn has_read(record: &CallRecord, write: &ApiCall, owner: &OwnerResource) -> bool {
    record.calls.iter().filter(|call| call.caller == write.caller).any(|call| {
        matches!(&call.endpoint, Endpoint::Resource { group, resource, .. } if (group, resource) == (&owner.group, &owner.resource))
    })
}

fn rule(verb: &str, group: &str, resource: &str, name: Option<String>) -> PolicyRule {
    PolicyRule {
        api_groups: vec![group.to_owned()],
        resources: vec![resource.to_owned()],
        resource_names: Vec::from_iter(name),
        verbs: vec![verb.to_owned()],
        ..PolicyRule::default()
    }
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;
    use serde_json::Value;

    use super::*;
    use crate::results::sample::call;

    /// What the last of `writes` needs, from a caller that has read Secrets. Each is `VERB RESOURCE` of an object `a`.
    fn needs(writes: &[(&str, &Value)]) -> String {
        let record = CallRecord { calls: [call("get", "secrets")].into(), ..CallRecord::default() };
        let (mut known, mut needs) = (KnownObjects::default(), BTreeSet::new());
        for (what, body) in writes {
            let (verb, resource) = what.split_once(' ').unwrap();
            let content: Content = serde_json::from_str(&body.to_string()).unwrap();
            let locate = |owner: &Owner| {
                let resource = owner.kind.to_lowercase() + "s";
                OwnerResource { owner: owner.clone(), group: String::new(), resource, is_namespaced: true }
            };
            let owners = content.metadata.owner_references.iter().map(locate).collect_vec();
            let group = if resource.contains("role") { RBAC } else { "" }.to_owned();
            let object = WrittenObject {
                group,
                version: "v1".into(),
                resource: resource.into(),
                namespace: None,
                name: Some("a".into()),
            };
            needs = known.needs_of(
                ObjectWrite { call: call(verb, resource), object, content: Some(content) },
                &owners,
                &record,
            );
        }
        let show = |ImpliedNeed { rule, .. }: ImpliedNeed| {
            [rule.verbs, rule.resources, rule.resource_names].concat().join(" ")
        };
        needs.into_iter().map(show).join(", ")
    }

    #[test]
    fn only_a_change_of_owners_needs_more() {
        let owned = |kind: &str, blocks: bool| json!({"rules": "any", "metadata": {"ownerReferences": [{"apiVersion": "v1", "kind": kind, "uid": "1", "blockOwnerDeletion": blocks}]}});
        let (blocking, plain, none) = (&owned("Secret", true), &owned("Secret", false), &json!({"metadata": null}));
        assert_eq!(needs(&[("create pods", blocking)]), "update secrets/finalizers");
        assert_eq!(needs(&[("create pods", plain)]), "");
        assert_eq!(needs(&[("create pods", blocking), ("update pods", blocking)]), "");
        assert_eq!(needs(&[("create pods", blocking), ("update pods", none)]), "delete pods");
        assert_eq!(needs(&[("patch pods", blocking)]), "delete pods, update secrets/finalizers");
        assert_eq!(needs(&[("patch pods", &owned("ReplicaSet", true))]), "");
    }

    #[test]
    fn a_role_needs_its_rules_and_a_binding_to_another_needs_bind() {
        let role = &json!({"rules": [{"apiGroups": [""], "resources": ["pods"], "verbs": ["get"]}]});
        let binding = &json!({"roleRef": {"kind": "ClusterRole", "name": "a"}});
        assert_eq!(needs(&[("create clusterroles", role)]), "get pods");
        assert_eq!(needs(&[("create rolebindings", binding)]), "bind clusterroles a");
        assert_eq!(needs(&[("create clusterroles", role), ("create rolebindings", binding)]), "");
        assert_eq!(needs(&[("create widgets", role)]), "");
    }
}
