//! The kubelets of all simulated nodes: gathers what a Pod's status depends on, and writes it.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use k8s_openapi::api::core::v1::{Namespace, Pod, PodSpec};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tokio::sync::watch;

use super::{
    behaviour::Behaviour,
    containers::PodContainer,
    controller::{Controller, Requeue, collection, delete_now, name, patch_status},
    node::{NodeState, SimulatedNodes},
    now,
    pod_status::{self, Phase, PodEvent, PodInputs, PodUpdate},
    references::{References, StartError},
    versions::is_safe_sysctl,
};
use crate::{
    api::{Api, Request, Resource},
    model::{Fault, Version},
};

pub(super) struct Kubelets {
    pub version: Version,
    pub nodes: Arc<SimulatedNodes>,
    pub changes: watch::Receiver<()>,
}

impl Controller for Kubelets {
    type Object = Pod;
    /// The events that were already recorded for the Pod.
    type Memory = HashSet<PodEvent>;

    async fn sync(&self, api: &Api, pod: &Pod, recorded: &mut HashSet<PodEvent>) -> Result<Requeue, Fault> {
        let Some(spec) = &pod.spec else { return Ok(Requeue::Never) };
        let Some(node) = spec.node_name.as_ref().and_then(|name| self.nodes.state(name)) else {
            return Ok(Requeue::Never);
        };
        if !node.is_ready {
            return mark_unready(api, pod).await.map(|()| Requeue::Never);
        }
        let is_deleted = pod.metadata.deletion_timestamp.is_some();
        let mut next = Requeue::Never;
        if !Phase::is_final(pod.status.as_ref()) {
            let PodUpdate { status, events, is_waiting } = self.update(api, pod, spec, node).await?;
            if pod.status.as_ref() != Some(&status) {
                patch_status(api, pod, status).await?;
            }
            for event in events.into_iter().filter(|event| recorded.insert(event.clone())) {
                // In a namespace that is being deleted the event is refused, as a real kubelet's is.
                let events = collection(pod.metadata.namespace.as_deref(), "events");
                api.send(&Request::post(events, &event_object(&event, pod, spec))).await?;
            }
            next = if is_waiting && !is_deleted { Requeue::Soon } else { Requeue::Never };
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
    async fn update(&self, api: &Api, pod: &Pod, spec: &PodSpec, node: NodeState) -> Result<PodUpdate, Fault> {
        let version = self.version;
        let mut inputs = PodInputs {
            version,
            now: now(),
            node,
            behaviour: Behaviour::Run,
            mount_failure: None,
            create_errors: HashMap::new(),
        };
        let status = pod.status.clone().unwrap_or_default();
        if pod.metadata.deletion_timestamp.is_some() {
            return Ok(pod_status::next(pod, spec, &inputs));
        }
        if let Some((reason, cause)) = rejection(spec, &inputs).filter(|_| status.start_time.is_none()) {
            return Ok(pod_status::rejected(pod, reason, &cause, &inputs));
        }
        let mut references = References::of(api, pod);
        if status.pod_ip.is_none() {
            inputs.mount_failure = references.mount_failure(spec, Some(version)).await?;
        }
        // Not from the watch, which may lag behind the Pod's: a Job's success cannot be taken back.
        let namespace = Resource::item_in("/api/v1/namespaces", pod.metadata.namespace.as_deref().unwrap_or_default());
        let namespace: Namespace = api.get(namespace).await?.decode("read a namespace")?;
        let behaviour = Behaviour::of(pod, &namespace.metadata);
        let init = spec.init_containers.as_deref().unwrap_or_default();
        let init = PodContainer::all(pod, init, status.init_container_statuses.as_ref());
        let main = PodContainer::all(pod, &spec.containers, status.container_statuses.as_ref());
        for container in init.into_iter().chain(main) {
            let error = match &behaviour {
                _ if container.is_created() => None,
                Ok(_) => references.config_error(spec, container.spec, version).await?,
                Err(mistake) => Some(StartError::config(mistake.clone())),
            };
            inputs.create_errors.extend(error.map(|error| (container.spec.name.clone(), error)));
        }
        inputs.behaviour = *behaviour.as_ref().unwrap_or(&Behaviour::Run);
        let mut update = pod_status::next(pod, spec, &inputs);
        if let Err(mistake) = behaviour {
            update.events.push(PodEvent::warning("Failed", format!("Error: {mistake}"), None));
        }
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

/// The reason and the cause for which a kubelet would not admit the Pod.
fn rejection(spec: &PodSpec, PodInputs { node, version, .. }: &PodInputs) -> Option<(&'static str, String)> {
    let mut selector = spec.node_selector.iter().flatten();
    if selector.any(|(key, value)| node.labels.get(key) != Some(value)) {
        return Some(("NodeAffinity", "Predicate NodeAffinity failed".into()));
    }
    if spec.os.as_ref().is_some_and(|os| node.labels.get("kubernetes.io/os") != Some(&os.name)) {
        return Some(("PodOSNotSupported", "Failed to admit pod as the OS field doesn't match node OS".into()));
    }

    let mut sysctls = spec.security_context.iter().flat_map(|context| context.sysctls.iter().flatten());
    let forbidden = sysctls.find(|sysctl| !is_safe_sysctl(&sysctl.name, *version))?;
    let list = if version.before(23) { "whitelisted" } else { "allowlisted" };
    Some(("SysctlForbidden", format!("forbidden sysctl: \"{}\" not {list}", forbidden.name)))
}

fn event_object(event: &PodEvent, pod: &Pod, spec: &PodSpec) -> Value {
    let PodEvent { is_warning, reason, message, container } = event;
    let metadata = &pod.metadata;
    // The name is the same after a restart, so that no event is recorded twice.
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
