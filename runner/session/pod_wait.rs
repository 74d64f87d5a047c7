//! Tells whether a step that timed out was waiting for a Pod to run, on a cluster where none can.

use std::time::Duration;

use http::StatusCode;
use serde::Deserialize;

use super::{Miss, Session, Source};
use crate::{
    api::{Address, Kinds, Request},
    host::{NAMESPACE_PREFIX, timeout},
    model::is_custom_group,
    results::Endpoint,
};

const LIST_LIMIT: Duration = Duration::from_secs(30);

/// Of the namespaces that tests get, from us and from Chainsaw.
const TEST_PREFIXES: [&str; 2] = [NAMESPACE_PREFIX, "chainsaw-"];

/// Each with its API's path.
const WORKLOADS: [(&str, &str); 7] = [
    ("pods", "/api/v1"),
    ("replicationcontrollers", "/api/v1"),
    ("deployments", "/apis/apps/v1"),
    ("replicasets", "/apis/apps/v1"),
    ("statefulsets", "/apis/apps/v1"),
    ("daemonsets", "/apis/apps/v1"),
    ("jobs", "/apis/batch/v1"),
];
/// These make a Pod only for a node, or only once the one before it is ready.
const MAKE_PODS_LATE: [&str; 2] = ["statefulsets", "daemonsets"];
/// Their content, and not their status, follows the readiness of Pods.
const ENDPOINTS: [&str; 2] = ["endpoints", "endpointslices"];
/// Other built-in kinds whose status follows Pods.
const FOLLOW_PODS: [&str; 3] = ["cronjobs", "poddisruptionbudgets", "horizontalpodautoscalers"];

/// Fields of a status that are set with no kubelet.
const SET_WITHOUT_NODES: [&str; 5] =
    ["qosClass", "observedGeneration", "collisionCount", "fullyLabeledReplicas", "selector"];
/// A command that has none of these, and whose last line has none, is not taken to wait for a Pod.
const WAITING_WORDS: [&str; 9] =
    ["wait", "rollout", "ready", "running", "available", "pending", " exec ", " logs ", "port-forward"];

#[derive(Deserialize)]
struct List {
    items: Vec<Workload>,
}

#[derive(Deserialize)]
struct Workload {
    metadata: Metadata,
    #[serde(default)]
    spec: Spec,
    #[serde(default)]
    status: WorkloadStatus,
}

#[derive(Deserialize)]
struct Metadata {
    name: String,
    #[serde(default)]
    namespace: String,
}

#[derive(Default, Deserialize)]
struct Spec {
    replicas: Option<u64>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WorkloadStatus {
    phase: Option<String>,
    ready_replicas: u64,
    number_ready: u64,
    succeeded: u64,
}

/// The workloads that a wait could have depended on.
#[derive(Debug, PartialEq)]
struct Suspects<'a> {
    namespace: &'a str,
    resources: Vec<&'a str>,
    name: Option<&'a str>,
}

pub(super) async fn was_in_vain(session: &Session, miss: &Miss) -> bool {
    let features = &session.testbed.features;
    // Simulated Pods get ready, so what remains is an operator among them, in the test's namespace or outside.
    let is_simulated = features.has_simulated_nodes;
    let awaits_by_command = is_simulated && command_awaits_operator(session, miss).await;
    let awaits_operator = awaits_by_command || awaits_operator(session, miss);
    let own_namespace = miss.removed_namespace.as_deref().unwrap_or(session.namespace.name());
    let suspects = match is_simulated {
        true => (awaits_by_command || (awaits_operator && is_about_custom_resource(miss)))
            .then(|| Suspects::all_in(own_namespace)),
        false => Suspects::of(miss, own_namespace, features.has_controllers),
    };
    if (suspects.is_none() && !awaits_operator)
        || (features.has_pods && list(session, "/api/v1/nodes?limit=1").await.is_none_or(|nodes| !nodes.is_empty()))
    {
        return false;
    }
    let was_suspect = |endpoint: &Endpoint| {
        let Endpoint::Resource { resource, .. } = endpoint else { return false };
        suspects
            .as_ref()
            .is_some_and(|suspects| suspects.namespace == own_namespace && suspects.resources.contains(&&**resource))
    };
    if removed(session, miss).iter().any(was_suspect) {
        return true;
    }
    for (resource, api) in WORKLOADS {
        let is_suspect = |Metadata { name, namespace }: &Metadata| {
            let is_awaited = |suspects: &Suspects<'_>| {
                suspects.resources.contains(&resource)
                    && suspects.namespace == namespace
                    && suspects.name.is_none_or(|awaited| awaited == name)
            };
            // What lies in a test's namespace is not taken for the operator.
            suspects.as_ref().is_some_and(is_awaited)
                || (awaits_operator && !TEST_PREFIXES.iter().any(|prefix| namespace.starts_with(prefix)))
        };
        let workloads = list(session, &format!("{api}/{resource}")).await.unwrap_or_default();
        if workloads.iter().any(|workload| {
            is_suspect(&workload.metadata)
                && if is_simulated { workload.spec.replicas != Some(0) } else { workload.is_waiting() }
        }) {
            return true;
        }
    }
    false
}

/// Whether it waited for what an operator does about a custom resource, with no process of its own to be that operator.
fn awaits_operator(session: &Session, miss: &Miss) -> bool {
    let Source::Server { path, status } = &miss.source else { return false };
    let is_operators_work = match is_custom(path) && status.is_success() {
        true => is_about_status(miss),
        false => {
            let was_custom =
                |made: &Endpoint| matches!(made, Endpoint::Resource { group, .. } if is_custom_group(group));
            *status == StatusCode::NOT_FOUND
                && (session.created().iter().any(|path| is_custom(path))
                    || removed(session, miss).iter().any(was_custom))
        }
    };
    is_operators_work && !miss.still_exists && session.processes.has_no_background()
}

/// The same for a command such as `kubectl wait`, which names the custom resource's kind.
async fn command_awaits_operator(session: &Session, miss: &Miss) -> bool {
    let Source::Command { text, last_line } = &miss.source else { return false };
    let Ok(Ok(kinds)) = timeout(LIST_LIMIT, session.api().stored_kinds(Kinds::Custom)).await else { return false };
    let said = format!("{text} {last_line}").to_lowercase();
    let mut words = said.split(|c: char| !c.is_alphanumeric());
    session.processes.has_no_background() && words.any(|word| kinds.items.iter().any(|kind| kind.is_called(word)))
}

/// What the test had made, if that can no longer be listed.
fn removed(session: &Session, miss: &Miss) -> Vec<Endpoint> {
    miss.removed_namespace
        .as_ref()
        .map(|namespace| session.created_in(namespace))
        .unwrap_or_default()
}

fn is_about_custom_resource(miss: &Miss) -> bool {
    matches!(&miss.source, Source::Server { path, .. } if is_custom(path))
}

fn is_custom(path: &str) -> bool {
    Address::of(path).is_some_and(|address| address.is_custom())
}

impl<'a> Suspects<'a> {
    fn all_in(namespace: &'a str) -> Self {
        Self { namespace, resources: WORKLOADS.map(|(resource, _)| resource).into(), name: None }
    }

    /// `None` if a node would have changed nothing.
    fn of(miss: &'a Miss, own_namespace: &'a str, has_controllers: bool) -> Option<Self> {
        let all_in = Self::all_in;
        let (address, status) = match &miss.source {
            _ if miss.still_exists => return None,
            Source::Other => return None,
            Source::Command { last_line, .. } if last_line.contains("NotFound") => return None,
            Source::Command { text, last_line } => {
                let said = format!("{text} {last_line}").to_lowercase();
                let waits = WAITING_WORDS.iter().any(|word| said.contains(word));
                return waits.then(|| all_in(namespace_in(text).unwrap_or(own_namespace)));
            }
            Source::Server { path, status } => (Address::of(path)?, *status),
        };
        let all = all_in(address.namespace.unwrap_or(own_namespace));
        let is_absent = status == StatusCode::NOT_FOUND
            || (status.is_success()
                && address.name.is_none()
                && miss.differences.is_empty()
                && miss.expressions.is_empty());
        let is_workload = all.resources.contains(&address.resource);
        match address.resource {
            "pods" if is_absent && has_controllers => Some(Self { resources: MAKE_PODS_LATE.into(), ..all }),
            "pods" if is_absent => Some(Self { resources: all.resources[1..].to_vec(), ..all }),
            resource if ENDPOINTS.contains(&resource) && status.is_success() => Some(all),
            _ if !status.is_success() || !is_about_status(miss) => None,
            "pods" if address.name.is_none() => Some(all),
            resource if is_workload => Some(Self { resources: vec![resource], name: address.name, ..all }),
            resource if FOLLOW_PODS.contains(&resource) || address.is_custom() => Some(all),
            _ => None,
        }
    }
}

impl Workload {
    /// False if it wants no Pod, or if a test has played the kubelet's part.
    fn is_waiting(&self) -> bool {
        let WorkloadStatus { phase, ready_replicas, number_ready, succeeded } = &self.status;
        self.spec.replicas != Some(0)
            && phase.as_deref().is_none_or(|phase| phase == "Pending")
            && [ready_replicas, number_ready, succeeded] == [&0; 3]
    }
}

/// Whether all that differs is in a status, and some of that needs a kubelet.
fn is_about_status(miss: &Miss) -> bool {
    let has =
        |text: &str, fields: &[&str]| text.split(|c: char| !c.is_alphanumeric()).any(|word| fields.contains(&word));
    let paths = miss.differences.iter().map(|difference| &difference.path);
    let mut compared = paths.chain(&miss.expressions);
    compared.clone().all(|text| has(text, &["status"])) && compared.any(|text| !has(text, &SET_WITHOUT_NODES))
}

/// A namespace that a command names in so many words.
fn namespace_in(command: &str) -> Option<&str> {
    let mut words = command.split(|c: char| c.is_whitespace() || c == '=');
    words.find(|word| ["-n", "--namespace"].contains(word))?;
    words
        .next()
        .filter(|name| name.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-'))
}

async fn list(session: &Session, path: &str) -> Option<Vec<Workload>> {
    let response = timeout(LIST_LIMIT, session.api().send(&Request::get(path))).await.ok()?.ok()?;
    Some(response.decode::<List>("list workloads").ok()?.items)
}
