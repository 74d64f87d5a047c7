//! What keeps a Pod from starting, in the cluster's own words, and whether it will last.

use std::time::Duration;

use http::{Method, StatusCode};
use k8s_openapi::api::core::v1::{Pod, PodCondition, PodSpec, PodStatus};
use serde::Deserialize;
use serde_json::json;

use super::{
    Goal, Observer, Tracked,
    workload::{Census, Workload, in_namespace, is_ready, is_scheduled, list, phase},
};
use crate::{
    api::{Request, Resource, media},
    cluster::{ASSUMED_PRESENT, Hindrance, Lack, PROVISIONER},
    install::withheld::is_needed,
    model::Fault,
};

/// For what has been checked against the cluster as it is. Only another look is needed, in case of a race.
const CERTAIN: Duration = Duration::from_millis(500);
/// For what other Pods, or a controller's next turn, could still change.
const LIKELY: Duration = Duration::from_secs(5);
/// Longer than the pauses after which Kubernetes' controllers try again.
const UNSURE: Duration = Duration::from_secs(30);

/// In the scheduler's message: it depends on where other Pods are.
const BY_OTHER_PODS: [&str; 4] = ["pod affinity", "anti-affinity", "free ports", "topology spread"];
const STATIC_VOLUMES: &str = "kubernetes.io/no-provisioner";

pub(super) struct Obstacle {
    pub reason: String,
    pub outlook: Outlook,
}

#[derive(Debug, Clone, Copy)]
pub(super) enum Outlook {
    /// It stays, if the namespace's Pods have not changed for this long.
    Lasting(Duration),
    /// It may yet go.
    Open,
    /// Only a running container could tell.
    Unknown,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Event {
    involved_object: Involved,
    #[serde(default)]
    reason: String,
    #[serde(default)]
    message: String,
}

#[derive(Deserialize)]
struct Involved {
    #[serde(default)]
    uid: String,
}

impl Obstacle {
    fn new(reason: String, outlook: Outlook) -> Option<Self> {
        Some(Self { reason, outlook })
    }

    /// For what has already happened.
    pub fn past(reason: String) -> Self {
        Self { reason, outlook: Outlook::Lasting(Duration::ZERO) }
    }
}

impl Observer<'_> {
    /// Why the workload's controller cannot create a Pod, if it has said that it cannot.
    pub(super) async fn refusal(&self, workload: &Workload, census: &Census) -> Result<Option<Obstacle>, Fault> {
        let api = self.session.api();
        let namespace = workload.metadata.namespace.as_deref().unwrap_or_default();
        let warnings =
            Request::get(in_namespace("/api/v1", namespace, "events")).query("fieldSelector", "type=Warning");
        let owners = census.owners(workload);
        let is_it = |event: &Event| {
            ["FailedCreate", "ReplicaSetCreateError"].contains(&&*event.reason)
                && owners.contains(&&*event.involved_object.uid)
        };
        let Some(Event { reason, message, .. }) = list(api, warnings).await?.into_iter().rfind(is_it) else {
            return Ok(None);
        };
        let trial = workload.try_pod(api, namespace).await?;
        let said = trial.message();
        Ok(match trial.status {
            _ if said.contains("status unknown for quota") => Obstacle::new(format!("{reason}: {said}"), self.unsure()),
            _ if said.contains("quota") => Obstacle::new(format!("{reason}: {said}"), Outlook::Lasting(LIKELY)),
            StatusCode::FORBIDDEN if self.present.withheld.iter().any(|object| is_needed(&said, object)) => {
                Obstacle::new(said, Outlook::Unknown)
            }
            StatusCode::FORBIDDEN | StatusCode::UNPROCESSABLE_ENTITY | StatusCode::BAD_REQUEST
                if !said.contains("dry run") =>
            {
                Obstacle::new(format!("{reason}: {said}"), Outlook::Lasting(CERTAIN))
            }
            _ => Obstacle::new(format!("{reason}: {message}"), self.unsure()),
        })
    }

    /// Its Pods may have got in just before a limit or a policy of the same install did. The next would not.
    pub(super) async fn late_refusal(&self, workload: &Workload, namespace: &str) -> Result<Option<String>, Fault> {
        let trial = workload.try_pod(self.session.api(), namespace).await?;
        let said = trial.message();
        let is_refused = trial.status == StatusCode::FORBIDDEN || said.contains("ValidatingAdmissionPolicy");
        // It asks for one Pod more than the workload needs.
        Ok((is_refused && !said.contains("exceeded quota")).then(|| format!("FailedCreate: {said}")))
    }

    pub(super) async fn obstacle_of_pod(&self, tracked: &mut Tracked, pod: &Pod) -> Result<Option<Obstacle>, Fault> {
        let (Some(spec), Some(status)) = (&pod.spec, &pod.status) else { return Ok(None) };
        let is_simulated = self.session.testbed.features.has_simulated_nodes;
        if tracked.goal == Goal::Finished && spec.restart_policy.as_deref() == Some("Always") {
            return Ok(Some(Obstacle::past("a hook must complete, and its `restartPolicy` is Always".into())));
        }
        if phase(pod) == "Succeeded" || is_ready(pod) {
            return Ok(None);
        }
        if let Some(reason) = status.reason.as_ref().filter(|reason| phase(pod) == "Failed" && *reason != "Evicted") {
            return Ok(Some(Obstacle::past(format!("{reason}: {}", status.message.as_deref().unwrap_or_default()))));
        }
        if !is_scheduled(pod) && tracked.goal > Goal::Admitted {
            return self.unschedulable(&tracked.namespace, spec, status).await;
        }
        if phase(pod) == "Pending"
            && let Some(hindrance) = Hindrance::of(self.session.api(), pod, self.session.testbed.version()).await?
        {
            return self.hindered(tracked, pod, hindrance).await;
        }
        let is_gated = spec.readiness_gates.as_ref().is_some_and(|gates| !gates.is_empty());
        Ok(match trouble(status) {
            _ if tracked.goal < Goal::Ready => None,
            Some(reason) if phase(pod) == "Failed" && tracked.header.kind() == "Pod" => Some(Obstacle::past(reason)),
            Some(reason) if reason.starts_with("ErrImageNeverPull") => Obstacle::new(reason, Outlook::Lasting(CERTAIN)),
            // A simulated kubelet is about to notice that a reference is no longer missing.
            Some(reason) if is_simulated && !reason.starts_with("CreateContainer") => {
                Obstacle::new(reason, Outlook::Lasting(CERTAIN))
            }
            Some(reason) => Obstacle::new(reason, Outlook::Open),
            None if !is_simulated || phase(pod) != "Running" || tracked.goal == Goal::Finished => None,
            None if is_gated => {
                Obstacle::new("a controller must open its Pods' readiness gates".into(), Outlook::Unknown)
            }
            None => Obstacle::new("its containers run, but are not ready".into(), Outlook::Lasting(LIKELY)),
        })
    }

    async fn unschedulable(
        &self,
        namespace: &str,
        spec: &PodSpec,
        status: &PodStatus,
    ) -> Result<Option<Obstacle>, Fault> {
        let is_it = |one: &&PodCondition| one.type_ == "PodScheduled" && one.status == "False";
        let Some(condition) = status.conditions.iter().flatten().find(is_it) else { return Ok(None) };
        let message = condition.message.as_deref().unwrap_or_default();
        // What follows only says that preemption would not help.
        let message = message
            .split(" preemption:")
            .next()
            .unwrap_or(message)
            .trim_end_matches(" no new claims to deallocate,");
        let reason = format!("{}: {message}", condition.reason.as_deref().unwrap_or("Unschedulable"));
        let testbed = &self.session.testbed;
        if spec.scheduling_gates.as_ref().is_some_and(|gates| !gates.is_empty()) {
            return Ok(Obstacle::new(reason, self.left_to_others()));
        }
        if message.to_lowercase().contains("persistentvolumeclaim") {
            return self.unbound_claim(namespace, spec, reason).await;
        }
        let outlook = match () {
            // An autoscaler may add a node.
            () if !testbed.cluster.is_disposable() && self.is_patient => Outlook::Open,
            () if message.contains("not-ready")
                || message.contains("volume")
                || condition.reason.as_deref() != Some("Unschedulable") =>
            {
                self.unsure()
            }
            () if BY_OTHER_PODS.iter().any(|sign| message.contains(sign)) || testbed.features.has_pods => {
                Outlook::Lasting(LIKELY)
            }
            () => Outlook::Lasting(2 * CERTAIN),
        };
        Ok(Obstacle::new(reason, outlook))
    }

    async fn unbound_claim(&self, namespace: &str, spec: &PodSpec, reason: String) -> Result<Option<Obstacle>, Fault> {
        let api = self.session.api();
        for source in spec.volumes.iter().flatten().filter_map(|volume| volume.persistent_volume_claim.as_ref()) {
            let path =
                Resource::item_in(&in_namespace("/api/v1", namespace, "persistentvolumeclaims"), &source.claim_name);
            let claim = api.send(&Request::get(path)).await?;
            if claim.status == StatusCode::NOT_FOUND {
                let is_withheld = self.present.is_withheld("PersistentVolumeClaim", &source.claim_name);
                return Ok(Obstacle::new(
                    reason,
                    if is_withheld { Outlook::Unknown } else { Outlook::Lasting(CERTAIN) },
                ));
            }
            let claim = claim.body();
            if claim["status"]["phase"] == "Bound" {
                continue;
            }
            let Some(name) = claim["spec"]["storageClassName"].as_str().filter(|name| !name.is_empty()) else {
                return Ok(Obstacle::new(reason, Outlook::Lasting(LIKELY)));
            };
            let class = api
                .send(&Request::get(Resource::item_in("/apis/storage.k8s.io/v1/storageclasses", name)))
                .await?;
            return Ok(match class.body()["provisioner"].as_str() {
                None => Obstacle::new(format!("{reason} ({})", class.message()), Outlook::Lasting(LIKELY)),
                Some(PROVISIONER | STATIC_VOLUMES) => Obstacle::new(reason, self.unsure()),
                Some(other) => {
                    Obstacle::new(format!("its volume is left to the provisioner {other}"), self.left_to_others())
                }
            });
        }
        Ok(Obstacle::new(reason, self.unsure()))
    }

    async fn hindered(
        &self,
        tracked: &mut Tracked,
        pod: &Pod,
        hindrance: Hindrance,
    ) -> Result<Option<Obstacle>, Fault> {
        let Hindrance { reason: cause, message, lack } = hindrance;
        let reason = format!("{cause}: {message}");
        let Some(lack) = lack else {
            return Ok(match cause {
                "FailedMount" if tracked.goal == Goal::Admitted => None,
                "FailedMount" => Obstacle::new(reason, self.unsure()),
                _ => Obstacle::new(reason, Outlook::Lasting(CERTAIN)),
            });
        };
        let kind = lack.kind();
        if self.present.is_withheld(kind, &lack.name) {
            return Ok(Obstacle::new(
                format!("its Pods need the {kind} {}, which was skipped", lack.name),
                Outlook::Unknown,
            ));
        }
        // The controller-manager supplies these.
        if lack.name == "kube-root-ca.crt" || self.present.is_token(&lack.name) {
            return Ok(Obstacle::new(reason, self.unsure()));
        }
        let Some(maker) = self.present.maker_of(&lack, &tracked.namespace) else {
            return Ok(Obstacle::new(reason, Outlook::Lasting(CERTAIN)));
        };
        let reason = format!("the {kind} {} is left to {maker}", lack.name);
        if !self.session.testbed.features.has_simulated_nodes {
            return Ok(Obstacle::new(reason, self.left_to_others()));
        }
        let note = format!("not exercised: {reason}");
        tracked.notes.extend((!tracked.notes.contains(&note)).then_some(note));
        self.assume_present(pod, &lack).await?;
        Ok(Obstacle::new(reason, Outlook::Open))
    }

    /// The simulated kubelet then goes on, so whatever else the Pod lacks comes to light, and a hook can complete.
    async fn assume_present(&self, pod: &Pod, Lack { resource, name, .. }: &Lack) -> Result<(), Fault> {
        let metadata = &pod.metadata;
        let earlier = metadata.annotations.as_ref().and_then(|all| all.get(ASSUMED_PRESENT));
        let list = earlier
            .cloned()
            .into_iter()
            .chain([format!("{resource}/{name}")])
            .collect::<Vec<_>>()
            .join(",");
        let pods = in_namespace("/api/v1", metadata.namespace.as_deref().unwrap_or_default(), "pods");
        let patch = Request::new(Method::PATCH, Resource::item_in(&pods, metadata.name.as_deref().unwrap_or_default()));
        let patch = patch.json(media::MERGE_PATCH, &json!({"metadata": {"annotations": {ASSUMED_PRESENT: list}}}));
        self.session.api().send(&patch).await.map(drop)
    }

    fn unsure(&self) -> Outlook {
        if self.can_wait_for_pods() { Outlook::Open } else { Outlook::Lasting(UNSURE) }
    }

    fn left_to_others(&self) -> Outlook {
        // Whatever was skipped may be what they need for that.
        if self.can_wait_for_pods() && self.present.withheld.is_empty() { Outlook::Open } else { Outlook::Unknown }
    }

    fn can_wait_for_pods(&self) -> bool {
        self.is_patient && self.session.testbed.features.has_pods
    }
}

/// What the kubelet says of the first container that is neither on its way nor running.
fn trouble(status: &PodStatus) -> Option<String> {
    let containers = status.init_container_statuses.iter().chain(&status.container_statuses).flatten();
    containers
        .filter_map(|container| Some((&container.name, container.state.as_ref()?)))
        .find_map(|(name, state)| {
            if let Some(end) = state.terminated.as_ref().filter(|end| end.exit_code != 0) {
                return Some(format!("the container {name} exited with code {}", end.exit_code));
            }
            let waiting = state.waiting.as_ref()?;
            let reason = waiting
                .reason
                .as_deref()
                .filter(|reason| !["ContainerCreating", "PodInitializing"].contains(reason))?;
            Some(format!("{reason}: {}", waiting.message.as_deref().unwrap_or_default()))
        })
}
