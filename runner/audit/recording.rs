//! Folds the events of an audit log into a record of calls, and keeps the few that may explain a failure. No I/O.

use std::collections::{BTreeMap, BTreeSet, HashSet, VecDeque};

use super::{
    event::{AuditEvent, AuditStage, needed_node, truncated},
    implied::{KnownObjects, ObjectWrite},
    policy::parse_group,
    retries::Retries,
    served::ServedApis,
    writes::{WriteLog, WrittenObject},
};
use crate::{
    results::{ApiCall, CallRecord, Caller, Endpoint, Grant, Refusal},
    secrets,
};

const MAX_INCIDENTS: usize = 1000;

/// A point in the log.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct LogPosition(u64);

/// A call that may be why a test failed.
#[derive(Clone, PartialEq)]
pub struct AuditIncident {
    pub kind: IncidentKind,
    pub caller: Caller,
    /// The sessions whose credentials the caller had. Empty for others, such as a token that a command asked for.
    pub sessions: Vec<String>,
    pub verb: String,
    pub endpoint: Endpoint,
    pub namespace: Option<String>,
}

#[derive(Clone, PartialEq)]
pub enum IncidentKind {
    Denied(Option<Refusal>),
    /// Only a real node or container could answer the call, for the object of this name.
    NeededNode(String),
}

/// The latest call by one of a session's commands.
#[derive(Clone)]
pub struct LastCall {
    pub mark: LogPosition,
    pub verb: String,
    /// With any subresource.
    pub resource: String,
    pub namespace: Option<String>,
    pub name: Option<String>,
    needed_node: bool,
}

impl LastCall {
    pub fn container_need(&self) -> Option<String> {
        let name = self.name.as_deref().unwrap_or_default();
        self.needed_node.then(|| format!("it asked for {} of {name}", self.resource))
    }
}

#[derive(Default)]
pub(super) struct Recording {
    pub record: CallRecord,
    /// By the user of a ServiceAccount: the processes that run as it.
    pub accounts: BTreeMap<String, Account>,
    /// Each incident with the last time that it happened, oldest first.
    pub incidents: VecDeque<(LogPosition, AuditIncident)>,
    /// By session.
    pub last_calls: BTreeMap<String, LastCall>,
    pub now: LogPosition,
    pub open_watches: HashSet<String>,
    pub served: ServedApis,
    pub writes: WriteLog,
    pub retries: Retries,
    /// The writes whose implied needs are not in the record yet.
    pub unexamined: Vec<ObjectWrite>,
    pub known: KnownObjects,
    deleted_namespaces: HashSet<String>,
}

#[derive(Default)]
pub(super) struct Account {
    pub processes: BTreeSet<String>,
    pub sessions: Vec<String>,
}

impl Recording {
    pub fn add(&mut self, mut event: AuditEvent) {
        let (sessions, process) = self.sender(&event);
        let user = event.impersonated_user.as_ref().unwrap_or(&event.user).name_for_rbac();
        let caller = Caller { process, user };
        let status = event.response_status.code;
        self.now.0 += 1;
        self.writes.add(&event, &caller, &sessions, self.now);
        self.note_namespace(&event);
        let denied = status == 403 && !self.is_harmless_refusal(&event, &caller);
        self.retries.add(&event, denied, &caller, &sessions);
        let content = event.request_object.take();
        let Some(endpoint) = event.endpoint() else {
            if let Some(group) = event.discovered_group() {
                self.served.note(&group, sessions.last(), &event.response_status);
            }
            return;
        };
        self.served.note(&endpoint, sessions.last(), &event.response_status);
        match event.stage {
            AuditStage::ResponseStarted if self.open_watches.len() < MAX_INCIDENTS => {
                self.open_watches.insert(event.audit_id.clone());
            }
            _ => drop(self.open_watches.remove(&event.audit_id)),
        }
        let namespace = event.namespace();
        let call = ApiCall {
            endpoint,
            verb: truncated(&event.verb),
            namespace: namespace.clone().filter(|namespace| self.could_have_role(&caller, namespace)),
            caller,
            status,
            denied,
            refusal: event.refusal().filter(|_| denied),
            not_served: status == 404 && event.response_status.reason.is_none(),
            deprecated: event.annotations.deprecated.is_some(),
            removed_in: event.annotations.removed_release.clone(),
        };
        let on_node = event.object_ref.as_ref().filter(|object| needed_node(&object.subresource, status));
        let kind =
            on_node.map(|object| IncidentKind::NeededNode(object.name.as_deref().map(truncated).unwrap_or_default()));
        if let ([session], None, Endpoint::Resource { resource, .. }) =
            (&sessions[..], &call.caller.process, &call.endpoint)
            && !event.is_from_chainsaw()
        {
            let last = LastCall {
                mark: self.now,
                verb: call.verb.clone(),
                resource: resource.clone(),
                namespace: namespace.clone(),
                name: event.object_ref.as_ref().and_then(|object| object.name.as_deref()).map(truncated),
                needed_node: on_node.is_some(),
            };
            self.last_calls.insert(session.clone(), last);
        }
        if let Some(kind) = kind.or(call.denied.then_some(IncidentKind::Denied(call.refusal))) {
            let ApiCall { caller, verb, endpoint, .. } = call.clone();
            self.add_incident(AuditIncident { kind, caller, sessions, verb, endpoint, namespace });
        }
        let is_whole = event.object_ref.as_ref().is_some_and(|object| object.subresource.is_empty());
        // A patched object must be read from the server, and a command may have called one of envtest's.
        if is_whole && (content.is_some() || (call.verb == "patch" && call.caller.process.is_some())) {
            self.unexamined.extend(WrittenObject::of(&event).map(|object| ObjectWrite {
                call: call.clone(),
                object,
                content,
            }));
        }
        self.record.add(call);
    }

    /// Two 403s say nothing about the code under test: one in a namespace that is being deleted, and admission's answer
    /// to a command with full access, by which a test tries a webhook.
    fn is_harmless_refusal(&self, event: &AuditEvent, caller: &Caller) -> bool {
        let is_deleted = || event.namespace().is_some_and(|name| self.deleted_namespaces.contains(&name));
        event.refusal().is_some()
            && (*caller == Caller::default() || event.met_terminating_namespace().unwrap_or_else(is_deleted))
    }

    fn note_namespace(&mut self, event: &AuditEvent) {
        let object = event
            .object_ref
            .as_ref()
            .filter(|object| object.resource == "namespaces" && !event.is_dry_run());
        match (object.and_then(|object| object.name.clone()), &*event.verb, event.response_status.code) {
            (Some(name), "delete", ..300) => drop(self.deleted_namespaces.insert(name)),
            (Some(name), "create", ..300) => drop(self.deleted_namespaces.remove(&name)),
            _ => {}
        }
    }

    /// The sessions that the request may be from, and the process.
    fn sender(&self, event: &AuditEvent) -> (Vec<String>, Option<String>) {
        if let Some((session, process)) = event.user.groups.iter().find_map(|group| parse_group(group)) {
            return (vec![session.to_owned()], process.map(str::to_owned));
        }
        let Some(account) = self.accounts.get(&event.user.username) else { return (Vec::new(), None) };
        (account.sessions.clone(), Some(Caller::any_of(&account.processes)))
    }

    fn could_have_role(&self, caller: &Caller, namespace: &str) -> bool {
        let is_bound_there =
            |grant: &Grant| caller.user.as_ref() == Some(&grant.user) && grant.namespace.as_deref() == Some(namespace);
        namespace.starts_with("kube-")
            || caller.service_account().is_some_and(|(own, _)| own == namespace)
            || self.record.grants.iter().any(is_bound_there)
    }

    fn add_incident(&mut self, incident: AuditIncident) {
        self.incidents.retain(|(_, earlier)| *earlier != incident);
        if self.incidents.len() == MAX_INCIDENTS {
            self.incidents.pop_front();
        }
        self.incidents.push_back((self.now, incident));
    }
}

/// If one call shows an endpoint to be deprecated or unserved, all are marked. Also hides the secrets known by now.
pub(super) fn finalized(record: CallRecord, unserved: &BTreeSet<Endpoint>) -> CallRecord {
    let deprecated = record.calls.iter().filter(|call| call.deprecated);
    let deprecated: BTreeMap<_, _> = deprecated.map(|call| (&call.endpoint, &call.removed_in)).collect();
    let finalize = |call: &ApiCall| {
        let removed_in = deprecated.get(&call.endpoint);
        without_secrets(ApiCall {
            not_served: call.status == 404 && unserved.contains(&call.endpoint),
            deprecated: removed_in.is_some(),
            removed_in: removed_in.and_then(|release| (*release).clone()),
            ..call.clone()
        })
    };
    CallRecord { calls: record.calls.iter().map(finalize).collect(), ..record }
}

/// The names of ServiceAccounts and of served APIs stay, since roles are written from them.
fn without_secrets(mut call: ApiCall) -> ApiCall {
    let mut free_text: Vec<&mut String> = match &mut call.endpoint {
        Endpoint::Path { path } => vec![path],
        Endpoint::Resource { group, version, resource } if call.not_served => vec![group, version, resource],
        Endpoint::Resource { .. } => Vec::new(),
    };
    if call.caller.service_account().is_none() {
        free_text.extend(&mut call.caller.user);
    }
    free_text.into_iter().for_each(|text| *text = secrets::redact(text));
    call
}
