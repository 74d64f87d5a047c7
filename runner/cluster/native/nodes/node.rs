//! The Node objects.

use std::{collections::BTreeMap, net::Ipv4Addr};

use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::api::core::v1::{Node, NodeCondition};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::watch;

use super::{
    addresses, behaviour,
    controller::{Controller, Requeue, name, patch_status},
    now,
    versions::FeatureGates,
};
use crate::{
    api::{Api, Request, Resource},
    cluster::NodePool,
    model::{Fault, Version},
};

/// What a simulated node gives as its container runtime.
pub const SIMULATED_RUNTIME: &str = "simulated://1";
const NODES: &str = "/api/v1/nodes";
const PARALLEL_REGISTRATIONS: usize = 8;
const DEFAULT_CAPACITY: [(&str, &str); 4] =
    [("cpu", "1000"), ("memory", "4Ti"), ("ephemeral-storage", "10Ti"), ("pods", "5000")];
const BETA_LABELS: [(&str, &str); 4] = [
    ("beta.kubernetes.io/os", "kubernetes.io/os"),
    ("beta.kubernetes.io/arch", "kubernetes.io/arch"),
    ("failure-domain.beta.kubernetes.io/region", "topology.kubernetes.io/region"),
    ("failure-domain.beta.kubernetes.io/zone", "topology.kubernetes.io/zone"),
];
/// The type, status, reason and message of a healthy node's conditions.
const HEALTHY: [[&str; 4]; 4] = [
    ["MemoryPressure", "False", "KubeletHasSufficientMemory", "kubelet has sufficient memory available"],
    ["DiskPressure", "False", "KubeletHasNoDiskPressure", "kubelet has no disk pressure"],
    ["PIDPressure", "False", "KubeletHasSufficientPID", "kubelet has sufficient PID available"],
    ["Ready", "True", "KubeletReady", "kubelet is posting ready status"],
];
const NOT_READY: [&str; 4] = ["Ready", "False", "KubeletNotReady", "a test has asked for this"];

pub(super) struct SimulatedNodes {
    /// The simulated nodes, by name. Any other Node was created by a test.
    states: Mutex<BTreeMap<String, NodeState>>,
    changes: watch::Sender<()>,
}

/// What a node's Pods depend on.
#[derive(Clone, PartialEq)]
pub(super) struct NodeState {
    pub address: Ipv4Addr,
    pub labels: BTreeMap<String, String>,
    pub is_ready: bool,
}

impl SimulatedNodes {
    /// As a kubelet does when it starts: a Node that already exists keeps any changes made to it.
    pub async fn register(
        api: &Api,
        version: Version,
        pools: &[NodePool],
        changes: watch::Sender<()>,
    ) -> Result<Self, Fault> {
        let gates = if version.before(35) { FeatureGates::default() } else { FeatureGates::read(api).await? };
        let features = gates.declared_features(version);
        let each = pools.iter().flat_map(|pool| std::iter::repeat_n(pool, pool.count.into()));
        let registrations: Vec<_> = each
            .zip(1..)
            .map(|(pool, number)| register_one(api, node_object(version, &features, pool, number), number))
            .collect();
        let states = stream::iter(registrations).buffered(PARALLEL_REGISTRATIONS).try_collect().await?;
        Ok(Self { states: Mutex::new(states), changes })
    }

    /// `None` if the node is not simulated.
    pub fn state(&self, name: &str) -> Option<NodeState> {
        self.states.lock().get(name).cloned()
    }
}

impl NodeState {
    fn of(node: &Node, address: Ipv4Addr) -> Self {
        // Being unready is all that a test can ask of a node, so any value means that.
        let is_ready = behaviour::annotation(&node.metadata).is_none_or(str::is_empty);
        Self { address, labels: node.metadata.labels.clone().unwrap_or_default(), is_ready }
    }
}

impl Controller for SimulatedNodes {
    type Object = Node;
    type Memory = ();

    /// Only a change of the annotation is acted on, so that a status which a test writes stays.
    async fn sync(&self, api: &Api, node: &Node, (): &mut ()) -> Result<Requeue, Fault> {
        let Some(earlier) = self.state(name(node)) else { return Ok(Requeue::Never) };
        let state = NodeState::of(node, earlier.address);
        let is_ready = state.is_ready;
        if state != earlier {
            self.states.lock().insert(name(node).to_owned(), state);
            self.changes.send_replace(());
        }
        let mut conditions = node.status.as_ref().and_then(|status| status.conditions.clone()).unwrap_or_default();
        let Some(ready) = conditions.iter_mut().find(|condition| condition.type_ == "Ready") else {
            return Ok(Requeue::Never);
        };
        let was_made_unready = ready.message.as_deref() == Some(NOT_READY[3]);
        if was_made_unready == is_ready {
            *ready = condition(if is_ready { HEALTHY[3] } else { NOT_READY });
            patch_status(api, node, json!({"conditions": conditions})).await?;
        }
        Ok(Requeue::Never)
    }
}

async fn register_one(api: &Api, wanted: Value, number: u32) -> Result<(String, NodeState), Fault> {
    let name = node_name(number);
    let path = Resource::item_in(NODES, &name);
    let mut response = api.get(&path).await?;
    let what = format!("register the node {name}");
    if response.is_not_found() {
        api.require(Request::post(NODES, &wanted), &what).await?;
        // Admission taints a new node, and the controller-manager would take seconds to see that it is ready.
        response = api.send(&Request::merge_patch(&path, &json!({"spec": wanted["spec"]}))).await?;
    } else if response.body()["status"]["nodeInfo"]["kubeletVersion"] != wanted["status"]["nodeInfo"]["kubeletVersion"]
    {
        let own = &wanted["status"];
        let status = json!({"status": {"nodeInfo": own["nodeInfo"], "declaredFeatures": own["declaredFeatures"]}});
        response = api.send(&Request::merge_patch(format!("{path}/status"), &status)).await?;
    }
    Ok((name, NodeState::of(&response.decode(what)?, addresses::of_node(number))))
}

fn node_name(number: u32) -> String {
    format!("simulated-{number}")
}

fn node_object(version: Version, features: &[&str], pool: &NodePool, number: u32) -> Value {
    let name = node_name(number);
    let zone = format!("zone-{}", ('a'..='z').cycle().nth(number as usize - 1).unwrap_or('a'));
    let mut labels = json!({
        "kubernetes.io/hostname": name,
        "kubernetes.io/os": "linux",
        "kubernetes.io/arch": "amd64",
        "topology.kubernetes.io/region": "simulated",
        "topology.kubernetes.io/zone": zone,
        "node.kubernetes.io/instance-type": "simulated",
    });
    json_patch::merge(&mut labels, &json!(pool.labels));
    // Old controller-managers overwrite the stable labels with the beta ones.
    for (beta, stable) in BETA_LABELS {
        labels[beta] = labels[stable].clone();
    }
    let mut capacity: Value = DEFAULT_CAPACITY.into_iter().collect();
    json_patch::merge(&mut capacity, &json!(pool.capacity));
    let release = format!("v{version}");
    json!({
        "metadata": {"name": name, "labels": labels},
        "spec": {"taints": pool.taints},
        "status": {
            "capacity": capacity,
            "allocatable": capacity,
            "conditions": HEALTHY.map(condition),
            "addresses": [{"type": "InternalIP", "address": addresses::of_node(number)}, {"type": "Hostname", "address": name}],
            "declaredFeatures": features,
            "daemonEndpoints": {"kubeletEndpoint": {"Port": 10250}},
            "nodeInfo": {
                "kubeletVersion": release,
                "kubeProxyVersion": if version.before(33) { &*release } else { "" },
                "operatingSystem": labels["kubernetes.io/os"],
                "architecture": labels["kubernetes.io/arch"],
                "osImage": "simulated by kubematrix",
                "containerRuntimeVersion": SIMULATED_RUNTIME,
            },
        },
    })
}

fn condition([kind, status, reason, message]: [&str; 4]) -> NodeCondition {
    NodeCondition {
        type_: kind.into(),
        status: status.into(),
        reason: Some(reason.into()),
        message: Some(message.into()),
        last_heartbeat_time: Some(now()),
        last_transition_time: Some(now()),
    }
}
