//! Folds one cluster's audit log into a record of calls, and keeps the few events that may explain a failure.

use std::{
    collections::{BTreeMap, BTreeSet, HashSet, VecDeque},
    path::PathBuf,
    sync::Arc,
    time::Duration,
};

use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};
use tokio_util::task::AbortOnDropHandle;

use super::{
    event::{AuditEvent, AuditStage, needed_node, truncated},
    policy::parse_group,
    served::ServedApis,
    tail::Tail,
};
use crate::{
    api::Api,
    host::{Backoff, Instant},
    results::{ApiCall, CallRecord, Caller, Endpoint, Grant},
    secrets,
};

const READ_INTERVAL: Duration = Duration::from_millis(250);
const MAX_INCIDENTS: usize = 1000;
/// A watch is marked as deprecated only when it ends, a moment after its client has.
const WATCH_END_LIMIT: Duration = Duration::from_secs(1);

pub struct Recorder {
    state: Arc<Mutex<(Tail, Recording)>>,
    _reading: AbortOnDropHandle<()>,
}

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
    Denied,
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
struct Recording {
    record: CallRecord,
    /// By the user of a ServiceAccount: the processes that run as it.
    accounts: BTreeMap<String, Account>,
    /// Each incident with the last time that it happened, oldest first.
    incidents: VecDeque<(LogPosition, AuditIncident)>,
    /// By session.
    last_calls: BTreeMap<String, LastCall>,
    now: LogPosition,
    open_watches: HashSet<String>,
    served: ServedApis,
}

#[derive(Default)]
struct Account {
    processes: BTreeSet<String>,
    sessions: Vec<String>,
}

impl Recorder {
    pub fn start(dirs: Vec<PathBuf>) -> Self {
        let state = Arc::new(Mutex::new((Tail::from_end(dirs), Recording::default())));
        let shared = state.clone();
        let reading = tokio::spawn(async move {
            loop {
                tokio::time::sleep(READ_INTERVAL).await;
                drop(catch_up(&shared));
            }
        });
        Self { state, _reading: AbortOnDropHandle::new(reading) }
    }

    pub fn mark(&self) -> LogPosition {
        catch_up(&self.state).now
    }

    pub fn incidents(&self) -> Vec<(LogPosition, AuditIncident)> {
        catch_up(&self.state).incidents.iter().cloned().collect()
    }

    pub fn last_call(&self, session: &str) -> Option<LastCall> {
        catch_up(&self.state).last_calls.get(session).cloned()
    }

    /// A token carries no group of ours, so the recorder must be told which process has it.
    pub fn note_account(&self, user: &str, session: &str, process: &str, grants: Vec<Grant>) {
        let mut recording = catch_up(&self.state);
        let account = recording.accounts.entry(user.to_owned()).or_default();
        account.processes.insert(process.to_owned());
        account.sessions.push(session.to_owned());
        recording.record.grants.extend(grants);
    }

    pub fn note_upgrade(&self) {
        catch_up(&self.state).served.begin_new_version();
    }

    /// For when all commands and processes have ended. `api` is asked what a 404 meant.
    pub async fn finish(&self, api: &Api) -> CallRecord {
        let deadline = Instant::now() + WATCH_END_LIMIT;
        let mut backoff = Backoff::up_to(Duration::from_millis(50));
        while !catch_up(&self.state).open_watches.is_empty() && Instant::now() < deadline {
            backoff.pause().await;
        }
        let Recording { record, served, .. } = std::mem::take(&mut *catch_up(&self.state));
        finalized(record, &served.into_unserved(api).await)
    }
}

/// Reads the log to its end.
fn catch_up(state: &Mutex<(Tail, Recording)>) -> MappedMutexGuard<'_, Recording> {
    MutexGuard::map(state.lock(), |(tail, recording)| {
        tail.each_new_line(|line| serde_json::from_slice(line).into_iter().for_each(|event| recording.add(&event)));
        recording
    })
}

impl Recording {
    fn add(&mut self, event: &AuditEvent) {
        let (sessions, process) = self.sender(event);
        let status = event.response_status.code;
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
        let user = event.impersonated_user.as_ref().unwrap_or(&event.user).name_for_rbac();
        let caller = Caller { process, user };
        let namespace = event.namespace();
        let call = ApiCall {
            endpoint,
            verb: truncated(&event.verb),
            namespace: namespace.clone().filter(|namespace| self.could_have_role(&caller, namespace)),
            caller,
            status,
            denied: event.is_denied(),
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
            self.now.0 += 1;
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
        if let Some(kind) = kind.or(call.denied.then_some(IncidentKind::Denied)) {
            let ApiCall { caller, verb, endpoint, .. } = call.clone();
            self.add_incident(AuditIncident { kind, caller, sessions, verb, endpoint, namespace });
        }
        self.record.add(call);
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
        self.now.0 += 1;
        self.incidents.push_back((self.now, incident));
    }
}

/// If one call shows an endpoint to be deprecated or unserved, all are marked. Also hides the secrets known by now.
fn finalized(record: CallRecord, unserved: &BTreeSet<Endpoint>) -> CallRecord {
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
