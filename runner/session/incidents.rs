//! What the audit log says about a test that failed: which of its calls RBAC denied, and whether it asked a simulated
//! node for what only a real container can give.

use std::collections::BTreeSet;

use super::{NAMESPACES, Session, Testbed};
use crate::{
    api::{Address, Request, Resource, Response},
    audit::{Incident, IncidentKind, LastCall, Mark, Recorder, needed_node},
    cluster::SERVICE_NETWORK,
    host::NAMESPACE_PREFIX,
    results::Endpoint,
};

const MOST_DENIALS: usize = 10;

/// Which part of the log is a session's.
pub(super) struct Trail {
    start: Mark,
    /// The ids of its setups, whose processes work for every test.
    setups: Vec<String>,
}

impl Trail {
    pub fn begin(testbed: &Testbed, setup: Option<&Session>) -> Self {
        let setups = setup
            .iter()
            .flat_map(|setup| setup.trail.setups.iter().map(String::as_str).chain([setup.namespace.id()]));
        Self {
            start: testbed.recorder.as_ref().map(Recorder::mark).unwrap_or_default(),
            setups: setups.map(str::to_owned).collect(),
        }
    }
}

/// What a request of a step's own needed a running container for, if it did.
pub(super) fn container_need(request: &Request, response: &Response) -> Option<String> {
    // The apiserver says in words alone which address it could not reach.
    if response.status.is_server_error() && response.message().contains(&format!("dial tcp {SERVICE_NETWORK}")) {
        return Some("the apiserver called a Service".to_owned());
    }
    let Address { group: "", resource, name: Some(name), subresource: Some(subresource), .. } =
        Address::of(request.bare_path())?
    else {
        return None;
    };
    needed_node(subresource, response.status.as_u16())
        .then(|| format!("it asked for {resource}/{subresource} of {name}"))
}

impl Session {
    pub(super) fn audit_mark(&self) -> Mark {
        self.testbed.recorder.as_ref().map(Recorder::mark).unwrap_or_default()
    }

    /// Of the test's own commands, if any has come after `since`.
    pub(super) fn last_call(&self, since: Mark) -> Option<LastCall> {
        self.testbed
            .recorder
            .as_ref()?
            .last_call(self.namespace.id())
            .filter(|call| call.mark > since)
    }

    /// Whether such a request had to do with a failure cannot be told.
    pub(super) fn container_hint(&self) -> Option<String> {
        let hint = |(mark, Incident { kind, caller, endpoint, .. })| match (kind, endpoint) {
            (IncidentKind::NeededNode(name), Endpoint::Resource { resource, .. }) if mark > self.trail.start => {
                Some(format!(
                    "{caller} asked for {resource} of {name}, and simulated nodes run no container; \
                 if this test needs that, mark it with `requires: pods`"
                ))
            }
            _ => None,
        };
        self.testbed
            .capabilities
            .simulates_nodes()
            .then(|| self.incidents().into_iter().find_map(hint))?
    }

    /// With those from before it began, if they were a process's: an informer that is denied tries again only rarely.
    pub(super) fn denials(&self) -> Vec<String> {
        let counts = |(mark, incident): &(Mark, Incident)| {
            incident.kind == IncidentKind::Denied && (*mark > self.trail.start || incident.caller.process.is_some())
        };
        let describe = |(_, Incident { caller, verb, endpoint, .. })| format!("{caller} may not {verb} {endpoint}");
        let all: BTreeSet<String> = self.incidents().into_iter().filter(counts).map(describe).collect();
        let more = all
            .len()
            .checked_sub(MOST_DENIALS)
            .filter(|more| *more > 0)
            .map(|more| format!("and {more} more"));
        all.into_iter().take(MOST_DENIALS).chain(more).collect()
    }

    fn incidents(&self) -> Vec<(Mark, Incident)> {
        let mut incidents = self.testbed.recorder.as_ref().map(Recorder::incidents).unwrap_or_default();
        incidents.retain(|(_, incident)| self.is_behind(incident));
        incidents
    }

    fn is_behind(&self, Incident { sessions, namespace, .. }: &Incident) -> bool {
        let namespace = namespace.as_deref().unwrap_or_default();
        let creator = self.testbed.ledger.creator_of(&Resource::item_in(NAMESPACES, namespace));
        let is_in_another_tests =
            namespace.starts_with(NAMESPACE_PREFIX) && creator.as_deref() != Some(self.namespace.id());
        match &sessions[..] {
            [only] if only == self.namespace.id() => true,
            _ if is_in_another_tests => false,
            // Whose credentials they were cannot be told.
            [] => self.kubeconfig().exists() || !self.processes.is_empty(),
            _ => sessions.iter().any(|id| id == self.namespace.id() || self.trail.setups.contains(id)),
        }
    }
}
