//! Adds to a test's failure what the audit log and the logs of its processes say about it.

use std::collections::BTreeSet;

use super::{NAMESPACES, NotPassed, Session};
use crate::{
    api::{Request, Resource, ResourcePath, Response},
    audit::{AuditIncident, IncidentKind, LogPosition, Recorder, needed_node},
    cluster::is_unreachable_service,
    host::has_random_part,
    results::Endpoint,
};

const MOST_DENIALS: usize = 10;

/// What a step's own request needed a running container for, if it needed one.
pub(super) fn container_need(request: &Request, response: &Response) -> Option<String> {
    if response.status.is_server_error() && is_unreachable_service(&response.message()) {
        return Some("the apiserver called a Service".to_owned());
    }
    let ResourcePath { group, resource, name, subresource, .. } = ResourcePath::of(request.bare_path())?;
    let (name, subresource) = name.zip(subresource)?;
    let needed = group.is_empty() && needed_node(subresource, response.status.as_u16());
    needed.then(|| format!("it asked for {resource}/{subresource} of {name}"))
}

impl Session {
    /// Adds to a failure what was forbidden, what was asked of a simulated node, and the end of each process's log.
    pub fn add_context<'a>(&self, outcomes: impl IntoIterator<Item = &'a mut NotPassed>) {
        let mut context = None;
        for outcome in outcomes {
            let NotPassed::Failed(failure) = outcome else { continue };
            let (denials, logs) = context.get_or_insert_with(|| (self.denials(), self.processes.logs()));
            failure.denials.clone_from(denials);
            failure.hints.extend(self.container_hint());
            // A process that does not get ready has its log in the failure already.
            let shown = failure.step.exchange.as_ref().map(|exchange| exchange.answer.clone()).unwrap_or_default();
            for log in logs.iter().filter(|log| shown.is_empty() || !log.ends_with(&shown)) {
                failure.append_log(log);
            }
        }
    }

    /// A hint, since it is not known whether a request that needed a container has to do with the failure.
    fn container_hint(&self) -> Option<String> {
        if !self.testbed.capabilities.simulates_nodes() {
            return None;
        }
        let advice = "simulated nodes run no container; if this test needs that, mark it with `requires: pods`";
        let mut since_start = self.incidents().into_iter().filter(|(mark, _)| *mark > self.audit_start);
        since_start.find_map(|(_, AuditIncident { kind, caller, endpoint, .. })| match (kind, endpoint) {
            (IncidentKind::NeededNode(name), Endpoint::Resource { resource, .. }) => {
                Some(format!("{caller} asked for {resource} of {name}, and {advice}"))
            }
            _ => None,
        })
    }

    /// Includes a process's denials from before the session began: an informer that is denied retries only rarely.
    fn denials(&self) -> Vec<String> {
        let describe = |(mark, AuditIncident { kind, caller, verb, endpoint, .. })| match kind {
            IncidentKind::Denied(refusal) if mark > self.audit_start || caller.process.is_some() => {
                Some(caller.denial(&verb, &endpoint, refusal))
            }
            _ => None,
        };
        let all: BTreeSet<String> = self.incidents().into_iter().filter_map(describe).collect();
        let more = (all.len() > MOST_DENIALS).then(|| format!("and {} more", all.len() - MOST_DENIALS));
        all.into_iter().take(MOST_DENIALS).chain(more).collect()
    }

    fn incidents(&self) -> Vec<(LogPosition, AuditIncident)> {
        let mut incidents = self.testbed.recorder.as_ref().map(Recorder::incidents).unwrap_or_default();
        incidents.retain(|(_, incident)| self.may_have_caused(&incident.sessions, incident.namespace.as_deref()));
        incidents
    }

    fn is_own_or_setups(&self, id: &str) -> bool {
        id == self.namespace.id() || self.setup_ids.iter().any(|setup| setup == id)
    }

    pub(super) fn is_another_tests(&self, namespace: Option<&str>) -> bool {
        namespace.filter(|name| has_random_part(name)).is_some_and(|name| {
            let creator = self.testbed.ledger.creator_of(&Resource::item_in(NAMESPACES, name));
            !creator.is_some_and(|id| self.is_own_or_setups(&id))
        })
    }

    /// Whether a call with the credentials of `sessions` may be this session's doing.
    pub(super) fn may_have_caused(&self, sessions: &[String], namespace: Option<&str>) -> bool {
        match sessions {
            [only] if only == self.namespace.id() => true,
            _ if self.is_another_tests(namespace) => false,
            // The credentials are not known to belong to any session.
            [] => self.kubeconfig().exists() || !self.processes.is_empty(),
            _ => sessions.iter().any(|id| self.is_own_or_setups(id)),
        }
    }
}
