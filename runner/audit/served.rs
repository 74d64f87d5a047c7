//! Tells an API that the server does not have from a CRD that was asked for a moment too early or too late.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use crate::{
    api::Api,
    host::{Instant, timeout_at},
    model::is_custom_group,
    results::Endpoint,
};

/// A caller can make up any number of paths.
const MOST_ENDPOINTS: usize = 10_000;
const DISCOVERY_LIMIT: Duration = Duration::from_secs(10);

/// A 404 is forgiven only if the same session got an answer there too, so that another test's CRD makes no difference.
#[derive(Default)]
pub(super) struct Served {
    /// On the server's present version.
    endpoints: BTreeMap<Endpoint, Sessions>,
    /// On the versions before an upgrade.
    earlier: Unserved,
}

/// What a response says about its API.
pub(super) enum Sign {
    Answered,
    NoHandler,
    /// In a group that the server has, the log shows the same 404 for a missing resource as for a missing object.
    NotFound,
}

/// By their ids. `None` is for callers that belong to no known session.
#[derive(Default)]
struct Sessions {
    answered: BTreeSet<Option<String>>,
    missed: BTreeSet<Option<String>>,
    had_not_found: bool,
}

#[derive(Default)]
struct Unserved {
    surely: BTreeSet<Endpoint>,
    perhaps: BTreeSet<Endpoint>,
}

impl Served {
    pub fn note(&mut self, endpoint: &Endpoint, session: Option<&String>, sign: Sign) {
        if self.endpoints.len() >= MOST_ENDPOINTS && !self.endpoints.contains_key(endpoint) {
            return;
        }
        let sessions = self.endpoints.entry(endpoint.clone()).or_default();
        match sign {
            Sign::Answered => drop(sessions.answered.insert(session.cloned())),
            Sign::NoHandler => drop(sessions.missed.insert(session.cloned())),
            Sign::NotFound => sessions.had_not_found = true,
        }
    }

    pub fn begin_new_version(&mut self) {
        for (endpoint, Sessions { answered, missed, had_not_found }) in std::mem::take(&mut self.endpoints) {
            if !missed.is_subset(&answered) {
                self.earlier.surely.insert(endpoint);
            } else if had_not_found && answered.is_empty() {
                // Discovery may lack one that did answer: a CRD under k8s.io that has gone since.
                self.earlier.perhaps.insert(endpoint);
            }
        }
    }

    /// `api` is asked about the built-in ones that are in doubt.
    pub async fn into_unserved(mut self, api: &Api) -> BTreeSet<Endpoint> {
        self.begin_new_version();
        let Unserved { mut surely, perhaps } = self.earlier;
        let deadline = Instant::now() + DISCOVERY_LIMIT;
        for endpoint in perhaps {
            let Endpoint::Resource { group, version, resource } = &endpoint else { continue };
            let api_version = if group.is_empty() { version.clone() } else { format!("{group}/{version}") };
            if !is_custom_group(group)
                && matches!(timeout_at(deadline, api.serves(&api_version, resource)).await, Ok(Ok(false)))
            {
                surely.insert(endpoint);
            }
        }
        surely
    }
}
