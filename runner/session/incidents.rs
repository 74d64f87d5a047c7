//! What the audit log says about a test that failed: which of its calls RBAC denied, and whether it asked a simulated
//! node for what only a real container can give.

use std::{collections::BTreeSet, sync::OnceLock};

use super::{NAMESPACES, Session, Testbed};
use crate::{
    api::{Address, Request, Resource, Response},
    audit::{Incident, IncidentKind, Mark, Recorder, needed_node},
    cluster::SERVICE_NETWORK,
    host::NAMESPACE_PREFIX,
    model::Fault,
    results::Endpoint,
};

const MOST_DENIALS: usize = 10;

/// Which part of the log is a session's.
pub(super) struct Trail {
    start: Mark,
    /// The ids of its setups, whose processes work for every test.
    setups: Vec<String>,
    /// The first request for a node that one of its steps made. The log does not have those.
    node_request: OnceLock<String>,
}

impl Trail {
    pub fn begin(testbed: &Testbed, setup: Option<&Session>) -> Self {
        let setups = setup
            .iter()
            .flat_map(|setup| setup.trail.setups.iter().map(String::as_str).chain([setup.namespace.id()]));
        Self {
            start: testbed.recorder.as_ref().map(Recorder::mark).unwrap_or_default(),
            setups: setups.map(str::to_owned).collect(),
            node_request: OnceLock::new(),
        }
    }

    pub fn has_setup(&self) -> bool {
        !self.setups.is_empty()
    }

    pub fn note(&self, request: &Request, response: &Response) {
        let Some(Address { group: "", resource, name: Some(name), subresource: Some(subresource), .. }) =
            Address::of(request.bare_path())
        else {
            return;
        };
        if needed_node(subresource, response.status.as_u16()) {
            self.node_request
                .get_or_init(|| format!("it asked for {resource}/{subresource} of {name}"));
        }
    }
}

impl Session {
    /// Why a failure that says `message` is no verdict on simulated nodes, if it is none.
    pub fn simulation_fault(&self, message: &str) -> Option<Fault> {
        if !self.testbed.features.has_simulated_nodes {
            return None;
        }
        let by_command = || {
            self.incidents()
                .into_iter()
                .find_map(|(mark, incident)| match (incident.kind, incident.endpoint) {
                    (IncidentKind::NeededNode(name), Endpoint::Resource { resource, .. })
                        if mark > self.trail.start =>
                    {
                        Some(format!("it asked for {resource} of {name}"))
                    }
                    _ => None,
                })
        };
        // The apiserver says so in words alone.
        let called_webhook = message.contains("webhook") && message.contains(&format!("dial tcp {SERVICE_NETWORK}"));
        let by_server = || called_webhook.then(|| "the apiserver called a webhook's Service".to_owned());
        let cause = self.trail.node_request.get().cloned().or_else(by_command).or_else(by_server);
        cause.map(|cause| needs_containers(&cause))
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

    /// The workloads and custom resources that anyone but the control plane has made in `namespace`.
    pub(super) fn created_in(&self, namespace: &str) -> Vec<Endpoint> {
        let all = self.testbed.recorder.as_ref().map(Recorder::incidents).unwrap_or_default().into_iter();
        all.filter(|(_, one)| one.kind == IncidentKind::Created && one.namespace.as_deref() == Some(namespace))
            .map(|(_, one)| one.endpoint)
            .collect()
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

pub(super) fn needs_containers(cause: &str) -> Fault {
    Fault::unavailable(format!("{cause}, and simulated nodes run no container"))
        .remedy("use --provider kind or k3s, or mark the test with `requires: pods`")
}
