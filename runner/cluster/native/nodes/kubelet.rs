//! The kubelets of all simulated nodes: gathers what a Pod's status depends on, and writes it.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use async_trait::async_trait;
use k8s_openapi::api::core::v1::{ContainerStatus, Namespace, Pod, PodSpec};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tokio::sync::watch;

use super::{
    behaviour::Behaviour,
    controller::{Controller, Next, collection, delete_now, name, patch_status},
    node::{NodeState, Nodes},
    now,
    pod_status::{self, Facts, Phase, PodEvent, Update},
    references::{Obstacle, References},
};
use crate::{
    api::{Api, Request, Resource},
    model::{Fault, Version},
};

/// Each with the first minor whose kubelet allows it.
const SAFE_SYSCTLS: [(&str, u16); 12] = [
    ("kernel.shm_rmid_forced", 0),
    ("net.ipv4.ip_local_port_range", 0),
    ("net.ipv4.tcp_syncookies", 0),
    ("net.ipv4.ping_group_range", 18),
    ("net.ipv4.ip_unprivileged_port_start", 22),
    ("net.ipv4.ip_local_reserved_ports", 27),
    ("net.ipv4.tcp_keepalive_time", 29),
    ("net.ipv4.tcp_fin_timeout", 29),
    ("net.ipv4.tcp_keepalive_intvl", 29),
    ("net.ipv4.tcp_keepalive_probes", 29),
    ("net.ipv4.tcp_rmem", 32),
    ("net.ipv4.tcp_wmem", 32),
];

pub(super) struct Kubelets {
    pub version: Version,
    pub nodes: Arc<Nodes>,
    pub changes: watch::Receiver<()>,
}

#[async_trait]
impl Controller for Kubelets {
    type Object = Pod;
    /// The events that it has had.
    type Memory = HashSet<PodEvent>;

    async fn sync(&self, api: &Api, pod: &Pod, recorded: &mut HashSet<PodEvent>) -> Result<Next, Fault> {
        let Some(spec) = &pod.spec else { return Ok(Next::Never) };
        let Some(node) = spec.node_name.as_ref().and_then(|name| self.nodes.state(name)) else {
            return Ok(Next::Never);
        };
        if !node.is_ready {
            return mark_unready(api, pod).await.map(|()| Next::Never);
        }
        let is_deleted = pod.metadata.deletion_timestamp.is_some();
        let mut next = Next::Never;
        if !Phase::is_final(pod.status.as_ref()) {
            let Update { status, events, is_waiting } = self.update(api, pod, spec, node).await?;
            if pod.status.as_ref() != Some(&status) {
                patch_status(api, pod, status).await?;
            }
            for event in events.into_iter().filter(|event| recorded.insert(event.clone())) {
                // It is refused in a namespace that is being deleted, as a kubelet's is.
                api.send(&Request::post(
                    collection(pod.metadata.namespace.as_deref(), "events"),
                    &describe(&event, pod, spec),
                ))
                .await?;
            }
            next = if is_waiting && !is_deleted { Next::Soon } else { Next::Never };
        }
        if is_deleted && pod.metadata.deletion_grace_period_seconds != Some(0) {
            delete_now(api, pod).await?;
        }
        Ok(next)
    }

    fn changes(&self) -> Option<watch::Receiver<()>> {
        Some(self.changes.clone())
    }
}

impl Kubelets {
    async fn update(&self, api: &Api, pod: &Pod, spec: &PodSpec, node: NodeState) -> Result<Update, Fault> {
        let version = self.version;
        let mut facts = Facts {
            version,
            now: now(),
            node,
            behaviour: Behaviour::Run,
            mount_failure: None,
            obstacles: HashMap::new(),
        };
        let status = pod.status.clone().unwrap_or_default();
        if pod.metadata.deletion_timestamp.is_some() {
            return Ok(pod_status::next(pod, spec, &facts));
        }
        if let Some((reason, cause)) = rejection(spec, &facts).filter(|_| status.start_time.is_none()) {
            return Ok(pod_status::rejected(pod, reason, &cause, &facts));
        }
        let mut references = References::of(api, pod);
        if status.pod_ip.is_none() {
            facts.mount_failure = references.mount_failure(spec).await?;
        }
        // Not from the watch, which may lag behind the Pod's: a Job's success cannot be taken back.
        let namespace = Resource::item_in("/api/v1/namespaces", pod.metadata.namespace.as_deref().unwrap_or_default());
        let namespace: Namespace = api.get(namespace).await?.decode("read a namespace")?;
        let behaviour = Behaviour::of(pod, &namespace.metadata);
        let statuses: Vec<_> = status
            .init_container_statuses
            .iter()
            .chain(&status.container_statuses)
            .flatten()
            .collect();
        for container in spec.init_containers.iter().flatten().chain(&spec.containers) {
            let is_settled = |status: &&ContainerStatus| {
                status.name == container.name
                    && status.state.as_ref().is_some_and(|state| state.waiting.is_none())
                    && super::image::normalise(container.image.as_deref().unwrap_or_default()).as_ref()
                        == Ok(&status.image)
            };
            let obstacle = match &behaviour {
                _ if statuses.iter().any(is_settled) => None,
                Ok(_) => references.obstacle(spec, container, version).await?,
                Err(mistake) => Some(Obstacle::config(mistake.clone())),
            };
            facts.obstacles.extend(obstacle.map(|obstacle| (container.name.clone(), obstacle)));
        }
        facts.behaviour = *behaviour.as_ref().unwrap_or(&Behaviour::Run);
        let mut update = pod_status::next(pod, spec, &facts);
        update.events.extend(
            behaviour
                .err()
                .map(|mistake| PodEvent::warning("Failed", format!("Error: {mistake}"), None)),
        );
        Ok(update)
    }
}

/// As the controller-manager does for the Pods of a node that it has lost. Nothing else happens to them.
async fn mark_unready(api: &Api, pod: &Pod) -> Result<(), Fault> {
    let mut conditions = pod.status.as_ref().and_then(|status| status.conditions.clone()).unwrap_or_default();
    let Some(ready) = conditions.iter_mut().find(|one| one.type_ == "Ready" && one.status == "True") else {
        return Ok(());
    };
    (ready.status, ready.last_transition_time) = ("False".into(), Some(now()));
    patch_status(api, pod, json!({"conditions": conditions})).await
}

/// The reason and the cause for which a kubelet would not admit it.
fn rejection(spec: &PodSpec, Facts { node, version, .. }: &Facts) -> Option<(&'static str, String)> {
    if spec
        .node_selector
        .iter()
        .flatten()
        .any(|(key, value)| node.labels.get(key) != Some(value))
    {
        return Some(("NodeAffinity", "Predicate NodeAffinity failed".into()));
    }
    if spec.os.as_ref().is_some_and(|os| node.labels.get("kubernetes.io/os") != Some(&os.name)) {
        return Some(("PodOSNotSupported", "Failed to admit pod as the OS field doesn't match node OS".into()));
    }
    let is_safe = |name: &str| {
        SAFE_SYSCTLS
            .iter()
            .any(|(safe, since)| *safe == name.replace('/', ".") && !version.before(*since))
    };
    let mut sysctls = spec.security_context.iter().flat_map(|context| context.sysctls.iter().flatten());
    let list = if version.before(23) { "whitelisted" } else { "allowlisted" };
    sysctls
        .find(|sysctl| !is_safe(&sysctl.name))
        .map(|sysctl| ("SysctlForbidden", format!("forbidden sysctl: \"{}\" not {list}", sysctl.name)))
}

fn describe(event: &PodEvent, pod: &Pod, spec: &PodSpec) -> Value {
    let PodEvent { is_warning, reason, message, container } = event;
    let metadata = &pod.metadata;
    // The same after a restart, so that none is recorded twice.
    let id = hex::encode(&Sha256::digest(format!("{:?} {event:?}", metadata.uid))[..8]);
    let field = container.as_ref().map(|name| {
        let is_init = spec.init_containers.iter().flatten().any(|container| container.name == *name);
        format!("spec.{}{{{name}}}", if is_init { "initContainers" } else { "containers" })
    });
    json!({
        "metadata": {"name": format!("{}.{id}", name(pod))},
        "involvedObject": {"apiVersion": "v1", "kind": "Pod", "namespace": metadata.namespace, "name": metadata.name, "uid": metadata.uid, "fieldPath": field},
        "type": if *is_warning { "Warning" } else { "Normal" },
        "reason": reason,
        "message": message,
        "source": {"component": "kubelet", "host": spec.node_name},
        "firstTimestamp": now(),
        "lastTimestamp": now(),
        "count": 1,
    })
}
