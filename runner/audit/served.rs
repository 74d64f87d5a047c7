//! Tells an API that the server does not have from a CRD that was asked for a moment too early or too late.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use super::event::ResponseStatus;
use crate::{
    api::Api,
    host::{Instant, timeout_at},
    model::is_custom_group,
    results::Endpoint,
};

/// A caller can make up any number of paths.
const MAX_ENDPOINTS: usize = 10_000;
const DISCOVERY_LIMIT: Duration = Duration::from_secs(10);

/// A 404 is forgiven only if the same session got an answer there too, so that another test's CRD makes no difference.
#[derive(Default)]
pub(super) struct ServedApis {
    /// The responses from the server's present version.
    endpoints: BTreeMap<Endpoint, Sessions>,
    /// What the versions before an upgrade did not serve.
    unserved: BTreeSet<Endpoint>,
    maybe_unserved: BTreeSet<Endpoint>,
}

/// The ids of the sessions that called one endpoint. `None` is for callers that belong to no known session.
#[derive(Default)]
struct Sessions {
    answered: BTreeSet<Option<String>>,
    had_no_handler: BTreeSet<Option<String>>,
    /// In a group that the server has, the log shows the same 404 for a missing resource as for a missing object.
    had_not_found: bool,
}

impl ServedApis {
    pub fn note(&mut self, endpoint: &Endpoint, session: Option<&String>, status: &ResponseStatus) {
        let is_full = self.endpoints.len() >= MAX_ENDPOINTS && !self.endpoints.contains_key(endpoint);
        if is_full || !matches!(status.code, ..400 | 404) {
            return;
        }
        let sessions = self.endpoints.entry(endpoint.clone()).or_default();
        match (status.code, &status.reason) {
            (404, None) => drop(sessions.had_no_handler.insert(session.cloned())),
            (404, Some(_)) => sessions.had_not_found = true,
            _ => drop(sessions.answered.insert(session.cloned())),
        }
    }

    pub fn begin_new_version(&mut self) {
        for (endpoint, Sessions { answered, had_no_handler, had_not_found }) in std::mem::take(&mut self.endpoints) {
            if !had_no_handler.is_subset(&answered) {
                self.unserved.insert(endpoint);
            } else if had_not_found && answered.is_empty() {
                // Discovery may lack an endpoint that did answer: a CRD under k8s.io that has gone since.
                self.maybe_unserved.insert(endpoint);
            }
        }
    }

    /// Asks `api`'s discovery about the built-in endpoints that are in doubt.
    pub async fn into_unserved(mut self, api: &Api) -> BTreeSet<Endpoint> {
        self.begin_new_version();
        let deadline = Instant::now() + DISCOVERY_LIMIT;
        for endpoint in self.maybe_unserved {
            let Endpoint::Resource { group, version, resource } = &endpoint else { continue };
            let api_version = if group.is_empty() { version.clone() } else { format!("{group}/{version}") };
            if !is_custom_group(group)
                && matches!(timeout_at(deadline, api.serves(&api_version, resource)).await, Ok(Ok(false)))
            {
                self.unserved.insert(endpoint);
            }
        }
        self.unserved
    }
}
