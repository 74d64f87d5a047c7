//! A running cluster of containers.

use std::{net::SocketAddr, sync::Arc, time::Duration};

use async_trait::async_trait;
use futures::future::try_join_all;
use k8s_openapi::api::core::v1::{Node, NodeCondition};
use tokio::sync::{Mutex, Semaphore};

use super::{Runtime, relay::NodeRelay};
use crate::{
    api::{Api, Request},
    cluster::{
        Cluster,
        handle::{DEFAULT_ACCOUNT, Lifecycle},
    },
    host::{Backoff, timeout},
    model::Fault,
};

const FIRST_RELAY_PORT: u16 = 19443;
const READY_LIMIT: Duration = Duration::from_secs(300);

/// Run this only inside a node, which has its own PID namespace. The kubelet then starts the apiserver again.
const KILL_APISERVER: &str = r#"for p in /proc/[0-9]*; do
  if [ "$(cat "$p/comm" 2>/dev/null)" = kube-apiserver ]; then kill -9 "${p#/proc/}"; while [ -e "$p/exe" ]; do :; done; fi
done"#;

#[derive(Clone, Copy)]
pub enum Distribution {
    Kind,
    K3s,
}

pub struct Nodes {
    api: Api,
    runtime: Runtime,
    distribution: Distribution,
    control_planes: Vec<String>,
    relays: Mutex<Vec<(SocketAddr, Vec<NodeRelay>)>>,
}

impl Distribution {
    /// Each image has one program that can hand a connection to a script.
    fn listener(self) -> &'static str {
        match self {
            Self::Kind => "exec systemd-socket-activate --listen $ADDRESS --accept --inetd /bin/sh $PWD/connection",
            // inetd looks its user up, and images from before 2024 have no /etc/passwd.
            Self::K3s => {
                "grep -qs ^root: /etc/passwd || echo root:x:0:0::/:/bin/sh >>/etc/passwd; \
                 echo $ADDRESS stream tcp nowait root /bin/sh sh $PWD/connection >inetd.conf; \
                 exec inetd -f $PWD/inetd.conf"
            }
        }
    }
}

impl Nodes {
    pub fn new(api: Api, runtime: Runtime, distribution: Distribution, control_planes: Vec<String>) -> Self {
        Self { api, runtime, distribution, control_planes, relays: Mutex::default() }
    }

    /// Waits for the API, for `nodes` Ready nodes, and for the default ServiceAccount.
    pub async fn into_ready_cluster(self, nodes: usize) -> Result<Cluster, Fault> {
        let api = self.api.clone();
        let nodes_ready = async {
            let mut backoff = Backoff::up_to(Duration::from_millis(250));
            while self.ready_nodes().await.unwrap_or(0) < nodes {
                backoff.pause().await;
            }
        };
        wait_for("the API", api.until_found("/readyz")).await?;
        wait_for("a node", nodes_ready).await?;
        wait_for("the default ServiceAccount", api.until_found(DEFAULT_ACCOUNT)).await?;
        Ok(Cluster { lifecycle: Some(Arc::new(self)), ..Cluster::new(api) })
    }

    async fn ready_nodes(&self) -> Result<usize, Fault> {
        let nodes: Vec<Node> = self.api.list(Request::get("/api/v1/nodes")).await?;
        let is_ready = |condition: &NodeCondition| condition.type_ == "Ready" && condition.status == "True";
        let conditions = nodes.into_iter().filter_map(|node| node.status?.conditions);
        Ok(conditions.filter(|conditions| conditions.iter().any(is_ready)).count())
    }
}

async fn wait_for(what: &str, ready: impl Future<Output = ()>) -> Result<(), Fault> {
    let late = || Fault::timeout(format!("{what} was not ready after {} s", READY_LIMIT.as_secs()));
    timeout(READY_LIMIT, ready).await.map_err(|_| late())
}

#[async_trait]
impl Lifecycle for Nodes {
    /// Opens a relay in each control plane node, and returns the address that they listen on there.
    async fn expose(&self, server: SocketAddr) -> Result<SocketAddr, Fault> {
        let mut opened = self.relays.lock().await;
        let inside = SocketAddr::from(([127, 0, 0, 1], FIRST_RELAY_PORT.saturating_add(opened.len() as u16)));
        let open = |node| NodeRelay::open(self.runtime, node, self.distribution.listener(), inside, server);
        let relays = try_join_all(self.control_planes.iter().map(String::as_str).map(open)).await?;
        opened.push((server, relays));
        Ok(inside)
    }

    async fn restart(&self, boots: &Semaphore) -> Result<(), Fault> {
        let _permit = boots.acquire().await;
        for node in &self.control_planes {
            match self.distribution {
                Distribution::Kind => self.runtime.run(&["exec", node, "sh", "-c", KILL_APISERVER]).await?,
                // k3s is one process, so the whole container restarts. Its data is on a volume.
                Distribution::K3s => self.runtime.run(&["restart", "-t", "0", node]).await?,
            };
        }
        if let Distribution::K3s = self.distribution {
            // Reopened in the same order, the relays get the same ports.
            let lost = std::mem::take(&mut *self.relays.lock().await);
            for (target, _) in lost {
                self.expose(target).await?;
            }
        }
        wait_for("the API", self.api.until_found("/readyz")).await
    }

    async fn stop(&self) {
        self.relays.lock().await.clear();
    }
}
