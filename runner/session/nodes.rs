//! Puts simulated nodes back after a test that had the cluster to itself, and may have cordoned or failed them.

use http::StatusCode;
use json_patch::merge;
use serde_json::{Value, json};

use super::Testbed;
use crate::{
    api::{Request, Resource},
    cluster::SIMULATED_RUNTIME,
    host::Backoff,
    model::Fault,
};

const NODES: &str = "/api/v1/nodes";

/// The nodes as they were before a test.
pub struct NodeSnapshot(Vec<Value>);

impl NodeSnapshot {
    /// The snapshot is empty unless the nodes are simulated.
    pub async fn take(testbed: &Testbed) -> Result<Self, Fault> {
        if !testbed.capabilities.simulates_nodes() {
            return Ok(Self(Vec::new()));
        }
        let list = testbed.api().get(NODES).await?.body();
        let is_simulated = |node: &&Value| node["status"]["nodeInfo"]["containerRuntimeVersion"] == SIMULATED_RUNTIME;
        Ok(Self(list["items"].as_array().into_iter().flatten().filter(is_simulated).cloned().collect()))
    }

    /// Returns once the controller-manager has lifted any taints of its own, too. The caller limits the time.
    pub async fn restore(self, testbed: &Testbed) -> Result<(), Fault> {
        let api = testbed.api();
        testbed.resume_controllers().await?;
        for mut node in self.0 {
            let path = Resource::item_in(NODES, node["metadata"]["name"].as_str().unwrap_or_default());
            merge(&mut node, &json!({"metadata": {"resourceVersion": null, "uid": null, "managedFields": null}}));
            let mut backoff = Backoff::default();
            loop {
                let current = api.get(&path).await?;
                if current.is_not_found() {
                    api.send(&Request::post(NODES, &node)).await?;
                } else if mutable_fields(&current.body()) == mutable_fields(&node) {
                    break;
                } else {
                    merge(&mut node, &json!({"status": {"nodeInfo": current.body()["status"]["nodeInfo"]}}));
                    // The server takes only the status from the first PUT, and all but the status from the second.
                    api.send(&Request::put(format!("{path}/status"), &node)).await?;
                    // Some fields cannot be unset again.
                    if api.send(&Request::put(&path, &node)).await?.status == StatusCode::UNPROCESSABLE_ENTITY {
                        api.send(&Request::delete(&path)).await?;
                    }
                }
                backoff.pause().await;
            }
        }
        Ok(())
    }
}

/// All that a test could have changed, without an annotation that the controller-manager sets in its own time.
fn mutable_fields(node: &Value) -> Value {
    let mut all = json!({"spec": node["spec"], "status": node["status"]});
    for key in ["labels", "annotations", "finalizers"] {
        all[key] = node["metadata"][key].clone();
    }
    merge(&mut all, &json!({"annotations": {"node.alpha.kubernetes.io/ttl": null}}));
    all
}
