//! Tells whether a step was waiting for a Pod that exists and has no node to go to.

use std::{sync::Arc, time::Duration};

use http::StatusCode;
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use parking_lot::Mutex;
use serde::{
    Deserialize,
    de::{DeserializeOwned, IgnoredAny},
};
use tokio_util::task::AbortOnDropHandle;

use super::{Failure, Session, Source};
use crate::{
    api::{Opened, Request, ResourcePath},
    audit::LastCall,
    host::timeout,
    judge::Evidence,
};

const LIST_LIMIT: Duration = Duration::from_secs(30);
/// Fields of a status that are set with no kubelet.
const SET_WITHOUT_NODES: [&str; 5] =
    ["qosClass", "observedGeneration", "collisionCount", "fullyLabeledReplicas", "selector"];

/// Every unscheduled Pod that has existed, for a test whose own runner removes them before it reports.
#[derive(Debug, Clone, Default)]
pub struct PodHistory(Arc<Mutex<Vec<Pod>>>);

struct AwaitedObject {
    resource: String,
    namespace: Option<String>,
    name: Option<String>,
}

impl PodHistory {
    /// The history grows until the handle is dropped. Only a cluster with no nodes needs one.
    pub fn start(session: &Session) -> (Self, AbortOnDropHandle<()>) {
        #[derive(Deserialize)]
        struct PodEvent {
            object: Pod,
        }
        let history = Self::default();
        let (pods, api) = (history.0.clone(), session.api().clone());
        let is_needed = !session.testbed.capabilities.runs_hooks();
        let watch = async move {
            let request = unscheduled_pods().query("watch", "true");
            if is_needed && let Ok(Opened::Stream(_, mut events)) = api.open(&request).await {
                while let Ok(Some(line)) = events.next().await {
                    pods.lock().extend(serde_json::from_slice(&line).map(|PodEvent { object }| object));
                }
            }
        };
        (history, AbortOnDropHandle::new(tokio::spawn(watch)))
    }
}

/// Adds the evidence to `failure`, or else a hint if other Pods have no node. `last_call` is the failed command's.
pub(super) async fn add_evidence(session: &Session, failure: &mut Failure, last_call: Option<LastCall>) {
    let watched = last_call.filter(|call| call.verb == "watch");
    let awaited = watched.map(|LastCall { resource, namespace, name, .. }| AwaitedObject { resource, namespace, name });
    let capabilities = session.testbed.capabilities;
    if !failure.timed_out && awaited.is_none() {
        return;
    }
    if capabilities.simulates_nodes() {
        let is_custom = matches!(&failure.source, Source::Server { path, .. } if ResourcePath::of(path).is_some_and(|at| at.is_custom()));
        let hint = "simulated nodes run no container; if it waits for an operator that is a Pod, mark it with `requires: pods`";
        failure.hints.extend((is_custom && session.processes.is_empty()).then(|| hint.to_owned()));
        return;
    }
    let nodes = Request::get("/api/v1/nodes").query("limit", "1");
    if capabilities.runs_containers() && list::<IgnoredAny>(session, nodes).await.is_none_or(|all| !all.is_empty()) {
        return;
    }
    let pods = match &failure.pod_history {
        Some(history) => history.0.lock().clone(),
        None => list(session, unscheduled_pods()).await.unwrap_or_default(),
    };
    if let Some(awaited) = awaited.or_else(|| AwaitedObject::of(failure)).filter(|awaited| awaited.needs_node(&pods)) {
        let name = awaited.name.map(|name| format!("{}/{name}", awaited.resource));
        failure.evidence.push(Evidence::AwaitedPodWithoutNode(name.unwrap_or(awaited.resource)));
    } else if !pods.is_empty() {
        let hint =
            "no node of this cluster runs Pods; if it waits for one, pass --nodes 1, or mark it with `requires: pods`";
        failure.hints.push(hint.into());
    }
}

impl AwaitedObject {
    /// `None` if a node would have changed nothing about the answer.
    fn of(failure: &Failure) -> Option<Self> {
        let Source::Server { path, status } = &failure.source else { return None };
        let ResourcePath { resource, namespace, name, .. } =
            ResourcePath::of(path).filter(|at| !at.is_custom() && !failure.still_exists)?;
        let (resource, name) = match (resource, *status) {
            // A StatefulSet makes its next Pod only once the one before it is ready.
            ("pods", StatusCode::NOT_FOUND) => {
                ("statefulsets", Some(name?.rsplit_once('-').filter(|(_, ordinal)| ordinal.parse::<u32>().is_ok())?.0))
            }
            _ if status.is_success() && is_about_status(failure) => (resource, name),
            _ => return None,
        };
        Some(Self { resource: resource.into(), namespace: namespace.map(Into::into), name: name.map(Into::into) })
    }

    /// `pods` are the unscheduled ones. A DaemonSet has no Pod until there is a node.
    fn needs_node(&self, pods: &[Pod]) -> bool {
        let is_named = |name: &str| self.name.as_ref().is_none_or(|awaited| awaited == name);
        let is_awaited = |pod: &Pod| {
            let hash = pod.labels().get("pod-template-hash").map(|hash| format!("-{hash}"));
            let mut owners = pod.owner_references().iter();
            match &*self.resource {
                "pods" => is_named(&pod.name_any()),
                "deployments" => owners.filter_map(|set| set.name.strip_suffix(hash.as_ref()?)).any(is_named),
                resource => {
                    owners.any(|owner| format!("{}s", owner.kind.to_lowercase()) == resource && is_named(&owner.name))
                }
            }
        };
        let is_pending =
            |pod: &&Pod| pod.status.as_ref().is_none_or(|status| status.phase.as_deref() == Some("Pending"));
        let is_in_namespace = |pod: &&Pod| self.namespace.is_none() || pod.metadata.namespace == self.namespace;
        self.resource == "daemonsets" || pods.iter().filter(is_pending).filter(is_in_namespace).any(is_awaited)
    }
}

/// Whether all that differs is in a status, and some of that needs a kubelet.
fn is_about_status(failure: &Failure) -> bool {
    let has =
        |text: &str, fields: &[&str]| text.split(|c: char| !c.is_alphanumeric()).any(|word| fields.contains(&word));
    let paths = failure.differences.iter().map(|difference| &difference.path);
    let mut compared = paths.chain(&failure.expressions);
    compared.clone().all(|text| has(text, &["status"])) && compared.any(|text| !has(text, &SET_WITHOUT_NODES))
}

fn unscheduled_pods() -> Request {
    Request::get("/api/v1/pods").query("fieldSelector", "spec.nodeName=")
}

async fn list<T: DeserializeOwned>(session: &Session, request: Request) -> Option<Vec<T>> {
    timeout(LIST_LIMIT, session.api().list(request)).await.ok()?.ok()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_the_awaited_workloads_own_pending_pod_counts() {
        let pod = |name: &str, kind: &str, owner: &str, phase: &str| {
            let owner = json!({"apiVersion": "v1", "kind": kind, "name": owner, "uid": ""});
            let metadata = json!({"name": name, "namespace": "a", "labels": {"pod-template-hash": "x1"}, "ownerReferences": [owner]});
            serde_json::from_value(json!({"metadata": metadata, "status": {"phase": phase}})).unwrap()
        };
        let pods = [pod("web-x1-a", "ReplicaSet", "web-x1", "Pending"), pod("played", "Job", "played", "Running")];
        let needs_node = |path: &str| {
            let [namespace, resource, name] = path.split('/').collect::<Vec<_>>()[..] else { unreachable!() };
            let name = Some(name.to_owned()).filter(|name| !name.is_empty());
            AwaitedObject { resource: resource.into(), namespace: Some(namespace.into()), name }.needs_node(&pods)
        };
        for path in
            ["a/deployments/web", "a/deployments/", "a/replicasets/web-x1", "a/pods/web-x1-a", "a/daemonsets/any"]
        {
            assert!(needs_node(path), "{path}");
        }
        for path in ["b/deployments/web", "a/deployments/we", "a/jobs/suspended", "a/jobs/played", "a/configmaps/web"] {
            assert!(!needs_node(path), "{path}");
        }
    }
}
