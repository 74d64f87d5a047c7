//! Tells whether a test that failed had asked a simulated node for what only a real container can give.

use std::{
    fs::File,
    io::{BufRead, BufReader, Seek, SeekFrom},
    path::PathBuf,
};

use serde::Deserialize;

use super::{NAMESPACE_PREFIX, NAMESPACES, Session, Testbed};
use crate::{
    api::Resource,
    cluster::{NODE_REQUESTS_LOG, SERVICE_NETWORK},
    model::Fault,
};

/// A real node would not have been asked either.
const REFUSED_BY_APISERVER: [u16; 3] = [401, 403, 404];

/// The apiserver's log of such requests, from when a session began.
pub(super) struct NodeRequests {
    log: PathBuf,
    start: u64,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct AuditEvent {
    object_ref: ObjectRef,
    response_status: ResponseStatus,
}

#[derive(Deserialize)]
struct ObjectRef {
    resource: String,
    subresource: String,
    name: String,
    namespace: Option<String>,
}

#[derive(Deserialize)]
struct ResponseStatus {
    code: u16,
}

impl NodeRequests {
    /// `None` unless the nodes are simulated.
    pub fn from_now(testbed: &Testbed) -> Option<Self> {
        let log = testbed
            .cluster
            .logs
            .as_ref()
            .filter(|_| testbed.features.has_simulated_nodes)?
            .join(NODE_REQUESTS_LOG);
        Some(Self { start: log.metadata().map_or(0, |about| about.len()), log })
    }

    fn events(&self) -> Option<impl Iterator<Item = AuditEvent>> {
        let mut file = File::open(&self.log).ok()?;
        file.seek(SeekFrom::Start(self.start)).ok()?;
        Some(
            BufReader::new(file)
                .lines()
                .map_while(Result::ok)
                .filter_map(|line| serde_json::from_str(&line).ok()),
        )
    }
}

impl Session {
    /// Why a failure that says `message` is no verdict on simulated nodes, if it is none.
    pub fn simulation_fault(&self, message: &str) -> Option<Fault> {
        let requests = self.node_requests.as_ref()?;
        let is_own = |event: &AuditEvent| {
            !REFUSED_BY_APISERVER.contains(&event.response_status.code)
                && self.may_have_asked_in(event.object_ref.namespace.as_deref())
        };
        let cause = match requests.events().and_then(|mut events| events.find(is_own)) {
            Some(AuditEvent { object_ref: ObjectRef { resource, subresource, name, .. }, .. }) => {
                format!("it asked for {resource}/{subresource} of {name}")
            }
            // The apiserver says so in words alone.
            None if message.contains("webhook") && message.contains(&format!("dial tcp {SERVICE_NETWORK}")) => {
                "the apiserver called a webhook's Service".to_owned()
            }
            None => return None,
        };
        Some(needs_containers(&cause))
    }

    /// All sessions are one user to the server, so a request is known by its namespace.
    fn may_have_asked_in(&self, namespace: Option<&str>) -> bool {
        let could_ask_anywhere =
            self.kubeconfig().exists() || !self.processes.is_empty() || self.has_sent_node_request.get().is_some();
        let Some(namespace) = namespace else { return could_ask_anywhere };
        match self.testbed.ledger.creator_of(&Resource::item_in(NAMESPACES, namespace)) {
            creator if namespace == self.namespace.name() || creator.as_deref() == Some(self.namespace.id()) => true,
            _ if namespace.starts_with(NAMESPACE_PREFIX) && self.setup_namespace.as_deref() != Some(namespace) => false,
            _ => could_ask_anywhere,
        }
    }
}

pub(super) fn needs_containers(cause: &str) -> Fault {
    Fault::unavailable(format!("{cause}, and simulated nodes run no container"))
        .remedy("use --provider kind or k3s, or mark the test with `requires: pods`")
}
