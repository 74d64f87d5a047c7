//! What keeps a Pod from starting, in the cluster's own words, and whether it will last.

use std::time::Duration;

use http::{Method, StatusCode};
use k8s_openapi::api::core::v1::{Pod, PodCondition, PodSpec, PodStatus};
use serde::Deserialize;
use serde_json::json;

use super::{
    Goal, Observer, Tracked,
    lacks::assume_present,
    workload::{NamespacePods, Workload, in_namespace, is_ready, is_refused, is_scheduled, phase},
};
use crate::{
    api::{Request, Resource, media},
    cluster::{ASSUMED_PRESENT, PROVISIONER, StartError},
    install::{Dependency, dependency::Kind, references::withheld_need},
    judge::ObjectEvidence,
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

pub(super) struct Blocker {
    pub reason: String,
    pub kind_of_blocker: BlockerKind,
}

#[derive(Debug, Clone, Copy)]
pub(super) enum BlockerKind {
    /// It stays, if the namespace's Pods have not changed for this long.
    Permanent(Duration),
    /// The same, where the server refuses the Pods.
    Refused(Duration),
    /// It may yet go.
    Transient,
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

impl Blocker {
    fn new(reason: String, kind_of_blocker: BlockerKind) -> Option<Self> {
        Some(Self { reason, kind_of_blocker })
    }

    /// For what has already happened.
    pub fn past(reason: String) -> Self {
        Self { reason, kind_of_blocker: BlockerKind::Permanent(Duration::ZERO) }
    }
}

impl Observer<'_> {
    /// Why the workload's controller cannot create a Pod, if it has said that it cannot.
    pub(super) async fn refusal(
        &self,
        workload: &Workload,
        namespace_pods: &NamespacePods,
    ) -> Result<Option<Blocker>, Fault> {
        let api = self.session.api();
        let namespace = workload.metadata.namespace.as_deref().unwrap_or_default();
        let warnings =
            Request::get(in_namespace("/api/v1", namespace, "events")).query("fieldSelector", "type=Warning");
        let owners = namespace_pods.owners(workload);
        let is_it = |event: &Event| {
            ["FailedCreate", "ReplicaSetCreateError"].contains(&&*event.reason)
                && owners.contains(&&*event.involved_object.uid)
        };
        let Some(Event { reason, message, .. }) = api.list(warnings).await?.into_iter().rfind(is_it) else {
            return Ok(None);
        };
        let trial = workload.try_pod(api, namespace).await?;
        // A webhook's denial has no other code, unless it gives one.
        if !is_refused(&trial) && trial.status != StatusCode::BAD_REQUEST {
            return Ok(Blocker::new(format!("{reason}: {message}"), self.unsure()));
        }
        if let Some(what) = withheld_need(self.session, self.inventory, &workload.template()["spec"], namespace).await?
        {
            return Ok(Blocker::new(format!("its Pods need {what}"), BlockerKind::Unknown));
        }
        let said = trial.message();
        let kind_of_blocker = match () {
            () if said.contains("status unknown for quota") => BlockerKind::Refused(UNSURE),
            () if said.contains("quota") => BlockerKind::Refused(LIKELY),
            () => BlockerKind::Refused(CERTAIN),
        };
        Ok(Blocker::new(format!("{reason}: {said}"), kind_of_blocker))
    }

    pub(super) async fn blocker_of_pod(&self, tracked: &mut Tracked, pod: &Pod) -> Result<Option<Blocker>, Fault> {
        let (Some(spec), Some(status)) = (&pod.spec, &pod.status) else { return Ok(None) };
        let is_simulated = self.session.testbed.capabilities.simulates_nodes();
        if tracked.goal == Goal::Finished && spec.restart_policy.as_deref() == Some("Always") {
            return Ok(Some(Blocker::past("a hook must complete, and its `restartPolicy` is Always".into())));
        }
        if phase(pod) == "Succeeded" || is_ready(pod) {
            return Ok(None);
        }
        if let Some(reason) = status.reason.as_ref().filter(|reason| phase(pod) == "Failed" && *reason != "Evicted") {
            return Ok(Some(Blocker::past(format!("{reason}: {}", status.message.as_deref().unwrap_or_default()))));
        }
        if !is_scheduled(pod) && tracked.goal > Goal::Admitted {
            let blocker = self.unschedulable(&tracked.namespace, spec, status).await?;
            // What is excused must not hide what is not.
            if matches!(blocker, Some(Blocker { kind_of_blocker: BlockerKind::Unknown, .. }))
                && let Some(ObjectEvidence::PodsBlocked(cause)) = self.lacks_of(pod.clone()).await?.pop()
            {
                return Ok(Blocker::new(cause, BlockerKind::Permanent(CERTAIN)));
            }
            return Ok(blocker);
        }
        if phase(pod) == "Pending"
            && let Some(hindrance) = StartError::of(self.session.api(), pod, self.session.testbed.version()).await?
        {
            return self.hindered(tracked, pod, hindrance).await;
        }
        let is_gated = spec.readiness_gates.as_ref().is_some_and(|gates| !gates.is_empty());
        Ok(match trouble(status) {
            _ if tracked.goal < Goal::Ready => None,
            Some(reason) if phase(pod) == "Failed" && tracked.header.kind() == "Pod" => Some(Blocker::past(reason)),
            Some(reason) if reason.starts_with("ErrImageNeverPull") => {
                Blocker::new(reason, BlockerKind::Permanent(CERTAIN))
            }
            // A simulated kubelet is about to notice that a reference is no longer missing.
            Some(reason) if is_simulated && !reason.starts_with("CreateContainer") => {
                Blocker::new(reason, BlockerKind::Permanent(CERTAIN))
            }
            Some(reason) => Blocker::new(reason, BlockerKind::Transient),
            None if !is_simulated || phase(pod) != "Running" || tracked.goal == Goal::Finished => None,
            None if is_gated => {
                Blocker::new("a controller must open its Pods' readiness gates".into(), BlockerKind::Unknown)
            }
            None => Blocker::new("its containers run, but are not ready".into(), BlockerKind::Permanent(LIKELY)),
        })
    }

    async fn unschedulable(
        &self,
        namespace: &str,
        spec: &PodSpec,
        status: &PodStatus,
    ) -> Result<Option<Blocker>, Fault> {
        let is_it = |one: &&PodCondition| one.type_ == "PodScheduled" && one.status == "False";
        let Some(condition) = status.conditions.iter().flatten().find(is_it) else {
            return match self.other_scheduler(spec) {
                // The scheduler says nothing while it waits for a volume that is made for its first consumer.
                None if self.session.testbed.capabilities.simulates_nodes() => {
                    self.unbound_claim(namespace, spec, "a claim of its is not bound".into()).await
                }
                blocker => Ok(blocker),
            };
        };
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
            return Ok(Blocker::new(reason, self.left_to_others()));
        }
        if message.to_lowercase().contains("persistentvolumeclaim") {
            return Ok(self
                .unbound_claim(namespace, spec, reason.clone())
                .await?
                .or(Blocker::new(reason, self.unsure())));
        }
        let kind_of_blocker = match () {
            // An autoscaler may add a node.
            () if testbed.capabilities.is_shared() && self.is_patient => BlockerKind::Transient,
            () if message.contains("not-ready")
                || message.contains("volume")
                || condition.reason.as_deref() != Some("Unschedulable") =>
            {
                self.unsure()
            }
            () if BY_OTHER_PODS.iter().any(|sign| message.contains(sign)) || testbed.capabilities.runs_containers() => {
                BlockerKind::Permanent(LIKELY)
            }
            () => BlockerKind::Permanent(2 * CERTAIN),
        };
        Ok(Blocker::new(reason, kind_of_blocker))
    }

    fn other_scheduler(&self, spec: &PodSpec) -> Option<Blocker> {
        let name = spec.scheduler_name.as_deref().filter(|name| *name != "default-scheduler")?;
        let need = Kind::Scheduler.named(name);
        let creator = self.inventory.by_user(&need).or_else(|| self.inventory.runner_of(name));
        self.depending_on(&need, creator, &format!("it waits for the scheduler {name}, which is not there"))
    }

    /// For a component that only runs as a container, or as a process that the setup has started.
    fn depending_on(&self, need: &Dependency, creator: Option<String>, cause: &str) -> Option<Blocker> {
        let may_run = self.session.testbed.capabilities.runs_containers() || !self.session.processes.is_empty();
        match creator {
            Some(creator) => Blocker::new(need.left_to(&creator), self.left_to_others()),
            None => Blocker::new(
                need.offered_after(cause),
                if may_run { self.unsure() } else { BlockerKind::Permanent(CERTAIN) },
            ),
        }
    }

    async fn unbound_claim(&self, namespace: &str, spec: &PodSpec, reason: String) -> Result<Option<Blocker>, Fault> {
        let api = self.session.api();
        for source in spec.volumes.iter().flatten().filter_map(|volume| volume.persistent_volume_claim.as_ref()) {
            let path =
                Resource::item_in(&in_namespace("/api/v1", namespace, "persistentvolumeclaims"), &source.claim_name);
            let claim = api.get(path).await?;
            if claim.is_not_found() {
                let need = Kind::PersistentVolumeClaim.named(&source.claim_name);
                return Ok(match self.inventory.is_vouched_for(&need) {
                    true => Blocker::new(reason, BlockerKind::Unknown),
                    false => Blocker::new(need.offered_after(&reason), BlockerKind::Permanent(CERTAIN)),
                });
            }
            let claim = claim.body();
            if claim["status"]["phase"] == "Bound" {
                continue;
            }
            let Some(name) = claim["spec"]["storageClassName"].as_str().filter(|name| !name.is_empty()) else {
                return Ok(Blocker::new(reason, BlockerKind::Permanent(LIKELY)));
            };
            let class = api.get(Resource::item_in("/apis/storage.k8s.io/v1/storageclasses", name)).await?;
            let need = Kind::StorageClass.named(name);
            let by_user = self.inventory.by_user(&need);
            return Ok(match class.body()["provisioner"].as_str() {
                None if let Some(user) = by_user => Blocker::new(need.left_to(&user), BlockerKind::Unknown),
                None if self.inventory.is_withheld(need.kind.name(), name) => {
                    Blocker::new(reason, BlockerKind::Unknown)
                }
                None => Blocker::new(
                    need.offered_after(&format!("{reason} ({})", class.message())),
                    BlockerKind::Permanent(LIKELY),
                ),
                Some(PROVISIONER | STATIC_VOLUMES) => Blocker::new(reason, self.unsure()),
                Some(other) if self.session.testbed.capabilities.runs_containers() => {
                    Blocker::new(format!("its volume is left to the provisioner {other}"), self.left_to_others())
                }
                Some(other) => {
                    let creator = by_user.or_else(|| self.inventory.runner_of(other));
                    self.depending_on(
                        &need,
                        creator,
                        &format!("its volume waits for the provisioner {other}, which is not there"),
                    )
                }
            });
        }
        Ok(None)
    }

    async fn hindered(
        &self,
        tracked: &mut Tracked,
        pod: &Pod,
        hindrance: StartError,
    ) -> Result<Option<Blocker>, Fault> {
        let StartError { reason: cause, message, lack } = hindrance;
        let reason = format!("{cause}: {message}");
        let Some(lack) = lack else {
            return Ok(match cause {
                "FailedMount" if tracked.goal == Goal::Admitted => None,
                "FailedMount" => Blocker::new(reason, self.unsure()),
                _ => Blocker::new(reason, BlockerKind::Permanent(CERTAIN)),
            });
        };
        let need = Dependency::of(&lack);
        let kind = need.kind.name();
        if self.inventory.is_withheld(kind, &lack.name) {
            return Ok(Blocker::new(
                format!("its Pods need the {kind} {}, which was skipped", lack.name),
                BlockerKind::Unknown,
            ));
        }
        if self.inventory.is_filled_by_cluster(&lack) {
            return Ok(Blocker::new(reason, self.unsure()));
        }
        let Some(creator) = self.inventory.creator_of(&lack, &tracked.namespace) else {
            return Ok(Blocker::new(need.offered_after(&reason), BlockerKind::Permanent(CERTAIN)));
        };
        let reason = need.left_to(&creator);
        if !self.session.testbed.capabilities.simulates_nodes() {
            return Ok(Blocker::new(reason, self.left_to_others()));
        }
        tracked.notes.extend((!tracked.notes.contains(&reason)).then(|| reason.clone()));
        // The simulated kubelet then goes on, so whatever else the Pod lacks comes to light, and a hook can complete.
        let mut metadata = pod.metadata.clone();
        let annotations = json!({ASSUMED_PRESENT: assume_present(&mut metadata, &lack)});
        let pods = in_namespace("/api/v1", &tracked.namespace, "pods");
        let patch = Request::new(Method::PATCH, Resource::item_in(&pods, metadata.name.as_deref().unwrap_or_default()));
        self.session
            .api()
            .send(&patch.json(media::MERGE_PATCH, &json!({"metadata": {"annotations": annotations}})))
            .await?;
        Ok(Blocker::new(reason, BlockerKind::Transient))
    }

    fn unsure(&self) -> BlockerKind {
        if self.can_wait_for_pods() { BlockerKind::Transient } else { BlockerKind::Permanent(UNSURE) }
    }

    fn left_to_others(&self) -> BlockerKind {
        // Whatever was skipped may be what they need for that.
        if self.can_wait_for_pods() && self.inventory.withheld.is_empty() {
            BlockerKind::Transient
        } else {
            BlockerKind::Unknown
        }
    }

    fn can_wait_for_pods(&self) -> bool {
        self.is_patient && self.session.testbed.capabilities.runs_containers()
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
