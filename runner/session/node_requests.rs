//! Tells whether a test that failed had asked a simulated node for what only a real container can give.

use std::{
    fs::File,
    io::{BufRead, BufReader, Seek, SeekFrom},
    path::PathBuf,
    sync::OnceLock,
};

use serde::Deserialize;

use super::{NAMESPACE_PREFIX, NAMESPACES, Session, Testbed};
use crate::{
    api::{Access, Address, Request, Resource, Response},
    cluster::{NODE_REQUESTS_LOG, SERVICE_NETWORK},
    model::Fault,
};

/// Followed by a session's id, this is the group that its commands are in.
const GROUP_PREFIX: &str = "kubematrix:";

/// One session's requests for logs, exec, attach, port-forwards and proxies.
pub(super) struct NodeRequests {
    /// The apiserver's log of them, and its length when the session began.
    log: PathBuf,
    start: u64,
    /// For its commands.
    pub access: Access,
    /// Its own, and those of its setups.
    groups: Vec<String>,
    /// The first that one of its steps made itself.
    by_step: OnceLock<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct AuditEvent {
    user: User,
    object_ref: ObjectRef,
    response_status: ResponseStatus,
}

#[derive(Deserialize)]
struct User {
    username: String,
    groups: Vec<String>,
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
    pub async fn begin(testbed: &Testbed, id: &str, setup: Option<&Self>) -> Result<Option<Self>, Fault> {
        let Some(logs) = testbed.cluster.logs.as_ref().filter(|_| testbed.features.has_simulated_nodes) else {
            return Ok(None);
        };
        let group = format!("{GROUP_PREFIX}{id}");
        let Some(access) = testbed.cluster.lifecycle()?.access_as(&group).await? else { return Ok(None) };
        let groups = setup.into_iter().flat_map(|setup| setup.groups.clone()).chain([group]).collect();
        let log = logs.join(NODE_REQUESTS_LOG);
        Ok(Some(Self {
            start: log.metadata().map_or(0, |about| about.len()),
            log,
            access,
            groups,
            by_step: OnceLock::new(),
        }))
    }

    pub fn note(&self, request: &Request, response: &Response) {
        let Some(Address { group: "", resource, name: Some(name), subresource: Some(subresource), .. }) =
            Address::of(request.bare_path())
        else {
            return;
        };
        if needed_node(subresource, response.status.as_u16()) {
            self.by_step.get_or_init(|| describe(resource, subresource, name));
        }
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
        let by_command = || {
            let ObjectRef { resource, subresource, name, .. } =
                requests.events()?.find(|event| self.is_behind(event, requests))?.object_ref;
            Some(describe(&resource, &subresource, &name))
        };
        // The apiserver says so in words alone.
        let called_webhook = message.contains("webhook") && message.contains(&format!("dial tcp {SERVICE_NETWORK}"));
        let by_server = || called_webhook.then(|| "the apiserver called a webhook's Service".to_owned());
        requests
            .by_step
            .get()
            .cloned()
            .or_else(by_command)
            .or_else(by_server)
            .map(|cause| needs_containers(&cause))
    }

    fn is_behind(
        &self,
        AuditEvent { user, object_ref, response_status }: &AuditEvent,
        requests: &NodeRequests,
    ) -> bool {
        let namespace = object_ref.namespace.as_deref().unwrap_or_default();
        let creator = self.testbed.ledger.creator_of(&Resource::item_in(NAMESPACES, namespace));
        let is_in_own_namespace = creator.as_deref() == Some(self.namespace.id());
        let is_in_another_tests = namespace.starts_with(NAMESPACE_PREFIX) && !is_in_own_namespace;
        let is_ours = match user.groups.iter().find(|group| group.starts_with(GROUP_PREFIX)) {
            Some(group) if Some(group) == requests.groups.last() => true,
            // A setup's controller works for every test.
            Some(group) => requests.groups.contains(group) && !is_in_another_tests,
            // Whose ServiceAccount token it was cannot be told.
            None => {
                let could_have_one = self.kubeconfig().exists() || !self.processes.is_empty();
                user.username.starts_with("system:serviceaccount:") && could_have_one && !is_in_another_tests
            }
        };
        is_ours && needed_node(&object_ref.subresource, response_status.code)
    }
}

/// False if the apiserver turned it away before any node came into it. It refuses to proxy to a simulated address.
fn needed_node(subresource: &str, status: u16) -> bool {
    match subresource {
        "proxy" => status == 400 || status >= 500,
        "log" | "exec" | "attach" | "portforward" => !(400..500).contains(&status),
        _ => false,
    }
}

fn describe(resource: &str, subresource: &str, name: &str) -> String {
    format!("it asked for {resource}/{subresource} of {name}")
}

pub(super) fn needs_containers(cause: &str) -> Fault {
    Fault::unavailable(format!("{cause}, and simulated nodes run no container"))
        .remedy("use --provider kind or k3s, or mark the test with `requires: pods`")
}
