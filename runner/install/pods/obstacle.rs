//! What keeps a Pod from starting, in the cluster's own words, and whether it will last.

use std::time::Duration;

use http::{Method, StatusCode};
use k8s_openapi::api::core::v1::{Pod, PodCondition, PodSpec, PodStatus};
use serde::Deserialize;
use serde_json::json;

use super::{
    Goal, Observer, Tracked,
    lacks::assume_present,
    workload::{Census, Workload, in_namespace, is_ready, is_refused, is_scheduled, list, phase},
};
use crate::{
    api::{Request, Resource, media},
    cluster::{ASSUMED_PRESENT, Hindrance, PROVISIONER},
    install::{Need, need::Kind, references::withheld_need},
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

pub(super) struct Obstacle {
    pub reason: String,
    pub outlook: Outlook,
}

#[derive(Debug, Clone, Copy)]
pub(super) enum Outlook {
    /// It stays, if the namespace's Pods have not changed for this long.
    Lasting(Duration),
    /// The same, where the server refuses the Pods.
    Refused(Duration),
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
        // A webhook's denial has no other code, unless it gives one.
        if !is_refused(&trial) && trial.status != StatusCode::BAD_REQUEST {
            return Ok(Obstacle::new(format!("{reason}: {message}"), self.unsure()));
        }
        if let Some(what) = withheld_need(self.session, self.present, &workload.template()["spec"], namespace).await? {
            return Ok(Obstacle::new(format!("its Pods need {what}"), Outlook::Unknown));
        }
        let said = trial.message();
        let outlook = match () {
            () if said.contains("status unknown for quota") => Outlook::Refused(UNSURE),
            () if said.contains("quota") => Outlook::Refused(LIKELY),
            () => Outlook::Refused(CERTAIN),
        };
        Ok(Obstacle::new(format!("{reason}: {said}"), outlook))
    }

    pub(super) async fn obstacle_of_pod(&self, tracked: &mut Tracked, pod: &Pod) -> Result<Option<Obstacle>, Fault> {
        let (Some(spec), Some(status)) = (&pod.spec, &pod.status) else { return Ok(None) };
        let is_simulated = self.session.testbed.capabilities.simulates_nodes();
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
            let obstacle = self.unschedulable(&tracked.namespace, spec, status).await?;
            // What is excused must not hide what is not.
            if matches!(obstacle, Some(Obstacle { outlook: Outlook::Unknown, .. }))
                && let Some(ObjectEvidence::PodsBlocked(cause)) = self.lacks_of(pod.clone()).await?.pop()
            {
                return Ok(Obstacle::new(cause, Outlook::Lasting(CERTAIN)));
            }
            return Ok(obstacle);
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
        let Some(condition) = status.conditions.iter().flatten().find(is_it) else {
            return match self.other_scheduler(spec) {
                // The scheduler says nothing while it waits for a volume that is made for its first consumer.
                None if self.session.testbed.capabilities.simulates_nodes() => {
                    self.unbound_claim(namespace, spec, "a claim of its is not bound".into()).await
                }
                obstacle => Ok(obstacle),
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
            return Ok(Obstacle::new(reason, self.left_to_others()));
        }
        if message.to_lowercase().contains("persistentvolumeclaim") {
            return Ok(self
                .unbound_claim(namespace, spec, reason.clone())
                .await?
                .or(Obstacle::new(reason, self.unsure())));
        }
        let outlook = match () {
            // An autoscaler may add a node.
            () if testbed.capabilities.is_shared() && self.is_patient => Outlook::Open,
            () if message.contains("not-ready")
                || message.contains("volume")
                || condition.reason.as_deref() != Some("Unschedulable") =>
            {
                self.unsure()
            }
            () if BY_OTHER_PODS.iter().any(|sign| message.contains(sign)) || testbed.capabilities.runs_containers() => {
                Outlook::Lasting(LIKELY)
            }
            () => Outlook::Lasting(2 * CERTAIN),
        };
        Ok(Obstacle::new(reason, outlook))
    }

    fn other_scheduler(&self, spec: &PodSpec) -> Option<Obstacle> {
        let name = spec.scheduler_name.as_deref().filter(|name| *name != "default-scheduler")?;
        let need = Kind::Scheduler.named(name);
        let maker = self.present.by_user(&need).or_else(|| self.present.runner_of(name));
        self.depending_on(&need, maker, &format!("it waits for the scheduler {name}, which is not there"))
    }

    /// For a component that only runs as a container, or as a process that the setup has started.
    fn depending_on(&self, need: &Need, maker: Option<String>, cause: &str) -> Option<Obstacle> {
        let may_run = self.session.testbed.capabilities.runs_containers() || !self.session.processes.is_empty();
        match maker {
            Some(maker) => Obstacle::new(need.left_to(&maker), self.left_to_others()),
            None => Obstacle::new(
                need.offered_after(cause),
                if may_run { self.unsure() } else { Outlook::Lasting(CERTAIN) },
            ),
        }
    }

    async fn unbound_claim(&self, namespace: &str, spec: &PodSpec, reason: String) -> Result<Option<Obstacle>, Fault> {
        let api = self.session.api();
        for source in spec.volumes.iter().flatten().filter_map(|volume| volume.persistent_volume_claim.as_ref()) {
            let path =
                Resource::item_in(&in_namespace("/api/v1", namespace, "persistentvolumeclaims"), &source.claim_name);
            let claim = api.send(&Request::get(path)).await?;
            if claim.status == StatusCode::NOT_FOUND {
                let need = Kind::PersistentVolumeClaim.named(&source.claim_name);
                return Ok(match self.present.is_vouched_for(&need) {
                    true => Obstacle::new(reason, Outlook::Unknown),
                    false => Obstacle::new(need.offered_after(&reason), Outlook::Lasting(CERTAIN)),
                });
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
            let need = Kind::StorageClass.named(name);
            let by_user = self.present.by_user(&need);
            return Ok(match class.body()["provisioner"].as_str() {
                None if let Some(user) = by_user => Obstacle::new(need.left_to(&user), Outlook::Unknown),
                None if self.present.is_withheld(need.kind.name(), name) => Obstacle::new(reason, Outlook::Unknown),
                None => Obstacle::new(
                    need.offered_after(&format!("{reason} ({})", class.message())),
                    Outlook::Lasting(LIKELY),
                ),
                Some(PROVISIONER | STATIC_VOLUMES) => Obstacle::new(reason, self.unsure()),
                Some(other) if self.session.testbed.capabilities.runs_containers() => {
                    Obstacle::new(format!("its volume is left to the provisioner {other}"), self.left_to_others())
                }
                Some(other) => {
                    let maker = by_user.or_else(|| self.present.runner_of(other));
                    self.depending_on(
                        &need,
                        maker,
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
        let need = Need::of(&lack);
        let kind = need.kind.name();
        if self.present.is_withheld(kind, &lack.name) {
            return Ok(Obstacle::new(
                format!("its Pods need the {kind} {}, which was skipped", lack.name),
                Outlook::Unknown,
            ));
        }
        if self.present.is_filled_by_cluster(&lack) {
            return Ok(Obstacle::new(reason, self.unsure()));
        }
        let Some(maker) = self.present.maker_of(&lack, &tracked.namespace) else {
            return Ok(Obstacle::new(need.offered_after(&reason), Outlook::Lasting(CERTAIN)));
        };
        let reason = need.left_to(&maker);
        if !self.session.testbed.capabilities.simulates_nodes() {
            return Ok(Obstacle::new(reason, self.left_to_others()));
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
        Ok(Obstacle::new(reason, Outlook::Open))
    }

    fn unsure(&self) -> Outlook {
        if self.can_wait_for_pods() { Outlook::Open } else { Outlook::Lasting(UNSURE) }
    }

    fn left_to_others(&self) -> Outlook {
        // Whatever was skipped may be what they need for that.
        if self.can_wait_for_pods() && self.present.withheld.is_empty() { Outlook::Open } else { Outlook::Unknown }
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
