//! Tells an API that the server does not have from a CRD that was asked for a moment too early or too late.

use std::collections::{BTreeMap, BTreeSet};

use crate::{
    api::{Api, is_custom_group},
    results::{CallRecord, Endpoint},
};

/// A caller can make up any number of paths.
const MOST_ENDPOINTS: usize = 10_000;

/// A 404 is forgiven only if the same session got an answer there too, so that another test's CRD makes no difference.
#[derive(Default)]
pub(super) struct Served {
    /// On the server's present version.
    endpoints: BTreeMap<Endpoint, Sessions>,
    /// On the versions before an upgrade.
    missed_earlier: BTreeSet<Endpoint>,
}

/// By their ids. `None` is for callers that belong to no known session.
#[derive(Default)]
struct Sessions {
    answered: BTreeSet<Option<String>>,
    missed: BTreeSet<Option<String>>,
}

impl Served {
    pub fn note(&mut self, endpoint: &Endpoint, session: Option<&String>, is_served: bool) {
        if self.endpoints.len() < MOST_ENDPOINTS || self.endpoints.contains_key(endpoint) {
            let Sessions { answered, missed } = self.endpoints.entry(endpoint.clone()).or_default();
            if is_served { answered } else { missed }.insert(session.cloned());
        }
    }

    pub fn begin_new_version(&mut self) {
        let endpoints = std::mem::take(&mut self.endpoints).into_iter();
        let missed = endpoints.filter(|(_, sessions)| !sessions.missed.is_subset(&sessions.answered));
        self.missed_earlier.extend(missed.map(|(endpoint, _)| endpoint));
    }

    pub fn into_unserved(mut self) -> BTreeSet<Endpoint> {
        self.begin_new_version();
        self.missed_earlier
    }
}

/// In a group that the server has, the log shows the same 404 for a missing resource as for a missing object.
pub(super) async fn unserved_built_ins(record: &CallRecord, api: &Api) -> BTreeSet<Endpoint> {
    let in_doubt = record.calls.iter().filter(|call| call.status == 404 && !call.not_served);
    let mut unserved = BTreeSet::new();
    for endpoint in in_doubt.map(|call| &call.endpoint).collect::<BTreeSet<_>>() {
        let Endpoint::Resource { group, version, resource } = endpoint else { continue };
        let api_version = if group.is_empty() { version.clone() } else { format!("{group}/{version}") };
        // A CRD may have gone since, also one in a group under k8s.io.
        let has_answered = record.calls.iter().any(|call| call.endpoint == *endpoint && call.status < 400);
        if !is_custom_group(group) && !has_answered && api.serves(&api_version, resource).await == Ok(false) {
            unserved.insert(endpoint.clone());
        }
    }
    unserved
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_answer_before_an_upgrade_does_not_excuse_a_miss_after_it() {
        let endpoint = Endpoint::Path { path: "/apis/batch/v1beta1".into() };
        let unserved = |is_upgraded| {
            let mut served = Served::default();
            served.note(&endpoint, None, true);
            if is_upgraded {
                served.begin_new_version();
            }
            served.note(&endpoint, None, false);
            served.into_unserved().len()
        };
        assert_eq!([false, true].map(unserved), [0, 1]);
    }
}
