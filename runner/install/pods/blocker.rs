//! What keeps a Pod from starting, in the cluster's own words, and whether it will last.

use std::time::Duration;

use http::StatusCode;
use k8s_openapi::api::core::v1::{Event, Pod, PodSpec, PodStatus};
use serde_json::json;

use self::BlockerKind::{Permanent, Refused, Transient, Unknown};
use super::{
    PodGoal, PodObserver, TrackedWorkload,
    missing::assume_present,
    workload::{NamespacePods, Workload, core_path, in_namespace, is_ready, is_refused, is_scheduled, phase},
};
use crate::{
    api::Request,
    cluster::{ASSUMED_PRESENT, StartError, restart_policy, unresolved_probe},
    install::{Dependency, references::skipped_dependency},
    judge::ObjectEvidence,
    model::Fault,
};

/// The grace period for a blocker that has been checked against the cluster. One more look rules out a race.
pub(super) const RACE_GRACE: Duration = Duration::from_millis(500);
/// The grace period for a blocker that other Pods, or a controller's next sync, could still remove.
pub(super) const SYNC_GRACE: Duration = Duration::from_secs(5);
/// A grace period that is longer than the pauses after which Kubernetes' controllers retry.
const RETRY_GRACE: Duration = Duration::from_secs(30);
/// For a failure that has already happened.
const FAILED: BlockerKind = Permanent(Duration::ZERO);

/// Whether Pods will stay blocked, and the reason to show.
pub(super) type Blocker = (BlockerKind, String);

#[derive(Debug, Clone, Copy)]
pub(super) enum BlockerKind {
    /// The blocker is final once the namespace's Pods have not changed for this grace period.
    Permanent(Duration),
    /// As `Permanent`, where the server refuses the Pods.
    Refused(Duration),
    Transient,
    /// Only a running container could tell.
    Unknown,
}

impl PodObserver<'_> {
    /// What blocks `pods`, which are the workload's own. A transient blocker counts only if there is no other.
    pub(super) async fn blocker(
        &self,
        tracked: &mut TrackedWorkload,
        workload: &Workload,
        all_pods: &NamespacePods,
        pods: &[&Pod],
    ) -> Result<Option<Blocker>, Fault> {
        if let Some(reason) = workload.failure() {
            return Ok(Some((FAILED, reason)));
        }
        let mut transient = None;
        for pod in pods {
            match self.pod_blocker(tracked, pod).await? {
                blocker @ (None | Some((Transient, _))) => transient = transient.or(blocker),
                blocker => return Ok(blocker),
            }
        }
        let refusal = if workload.lacks_pods(pods) { self.create_blocker(workload, all_pods).await? } else { None };
        Ok(refusal.or(transient))
    }

    /// Why the workload's controller cannot create a Pod, if an Event says that it cannot.
    async fn create_blocker(&self, workload: &Workload, all_pods: &NamespacePods) -> Result<Option<Blocker>, Fault> {
        let api = self.session.api();
        let namespace = workload.metadata.namespace.as_deref().unwrap_or_default();
        let events = Request::get(in_namespace("/api/v1", namespace, "events")).query("fieldSelector", "type=Warning");
        let owners = all_pods.owners(workload);
        let is_failed_create = |event: &Event| {
            matches!(event.reason.as_deref(), Some("FailedCreate" | "ReplicaSetCreateError"))
                && owners.contains(&event.involved_object.uid.as_deref().unwrap_or_default())
        };
        let Some(event) = api.list(events).await?.into_iter().rfind(is_failed_create) else { return Ok(None) };
        let reason = event.reason.unwrap_or_default();
        let trial = workload.try_pod(self.session, namespace).await?;
        // A webhook denies with a 400, unless it gives another code.
        if !is_refused(&trial) && trial.status != StatusCode::BAD_REQUEST {
            return Ok(Some((self.until_retry(), format!("{reason}: {}", event.message.unwrap_or_default()))));
        }
        let spec = &workload.template()["spec"];
        if let Some(what) = skipped_dependency(self.session, self.inventory, spec, namespace).await? {
            return Ok(Some((Unknown, format!("its Pods need {what}"))));
        }
        let message = trial.message();
        let grace = match () {
            () if message.contains("status unknown for quota") => RETRY_GRACE,
            () if message.contains("exceeded quota") => SYNC_GRACE,
            () => RACE_GRACE,
        };
        Ok(Some((Refused(grace), format!("{reason}: {message}"))))
    }

    async fn pod_blocker(&self, tracked: &mut TrackedWorkload, pod: &Pod) -> Result<Option<Blocker>, Fault> {
        let (Some(spec), Some(status)) = (&pod.spec, &pod.status) else { return Ok(None) };
        let is_simulated = self.capabilities().simulates_nodes();
        if tracked.goal == PodGoal::Finished && spec.containers.iter().any(|one| restart_policy(spec, one) == "Always")
        {
            return Ok(Some((FAILED, "a hook must complete, and its `restartPolicy` is Always".into())));
        }
        if phase(pod) == "Succeeded" || is_ready(pod) {
            return Ok(None);
        }
        if let Some(reason) = status.reason.as_ref().filter(|reason| phase(pod) == "Failed" && *reason != "Evicted") {
            return Ok(Some((FAILED, format!("{reason}: {}", status.message.as_deref().unwrap_or_default()))));
        }
        if !is_scheduled(pod) && tracked.goal > PodGoal::Admitted {
            let blocker = self.scheduling_blocker(&tracked.namespace, spec, status).await?;
            // A blocker that cannot be judged here must not hide one that can.
            if matches!(blocker, Some((Unknown, _)))
                && let Some(ObjectEvidence::PodsBlocked(cause)) = self.missing_references(pod.clone()).await?.pop()
            {
                return Ok(Some((Permanent(RACE_GRACE), cause)));
            }
            return Ok(blocker);
        }
        if phase(pod) == "Pending"
            && let Some(error) = self.start_error(pod).await?
        {
            return self.start_blocker(tracked, pod, error).await;
        }
        let is_gated = spec.readiness_gates.as_ref().is_some_and(|gates| !gates.is_empty());
        Ok(match container_error(status) {
            _ if tracked.goal < PodGoal::Ready => None,
            Some(reason) if phase(pod) == "Failed" && tracked.is_bare_pod => Some((FAILED, reason)),
            Some(reason) if reason.starts_with("ErrImageNeverPull") => Some((Permanent(RACE_GRACE), reason)),
            // After a `CreateContainer` error, a simulated kubelet is about to notice that the reference is there now.
            Some(reason) if is_simulated && !reason.starts_with("CreateContainer") => {
                Some((Permanent(RACE_GRACE), reason))
            }
            Some(reason) => Some((Transient, reason)),
            None if is_simulated && let Some(reason) = probe_error(spec, true) => Some((Permanent(SYNC_GRACE), reason)),
            None if !is_simulated || phase(pod) != "Running" || tracked.goal == PodGoal::Finished => None,
            None if is_gated => Some((Unknown, "a controller must open its Pods' readiness gates".into())),
            None => Some((Permanent(SYNC_GRACE), "its containers run, but are not ready".into())),
        })
    }

    async fn start_blocker(
        &self,
        tracked: &mut TrackedWorkload,
        pod: &Pod,
        error: StartError,
    ) -> Result<Option<Blocker>, Fault> {
        let reason = error.to_string();
        let Some(missing) = error.missing_ref else {
            return Ok(match error.awaits_claim {
                true => (tracked.goal > PodGoal::Admitted).then(|| (self.until_retry(), reason)),
                false => Some((Permanent(RACE_GRACE), reason)),
            });
        };
        let dependency = Dependency::of(&missing);
        if self.inventory.is_skipped(&dependency) {
            let Dependency { kind, name } = dependency;
            return Ok(Some((Unknown, format!("its Pods need the {kind} {name}, which was skipped"))));
        }
        if self.inventory.is_filled_by_cluster(&missing) {
            return Ok(Some((self.until_retry(), reason)));
        }
        let Some(creator) = self.inventory.creator_of(&missing, &tracked.namespace) else {
            return Ok(Some((Permanent(RACE_GRACE), dependency.with_hint(&reason))));
        };
        let reason = dependency.left_to(&creator);
        if !self.capabilities().simulates_nodes() {
            return Ok(Some((self.until_other_component(), reason)));
        }
        tracked
            .assumptions
            .extend((!tracked.assumptions.contains(&reason)).then(|| reason.clone()));
        // The simulated kubelet then goes on, so whatever else the Pod lacks comes to light, and a hook can complete.
        let mut metadata = pod.metadata.clone();
        let patch = json!({"metadata": {"annotations": {ASSUMED_PRESENT: assume_present(&mut metadata, &missing)}}});
        let path = core_path(&tracked.namespace, "pods", &metadata.name.unwrap_or_default());
        self.session.api().send(&Request::merge_patch(path, &patch)).await?;
        Ok(Some((Transient, reason)))
    }

    /// The kind of a blocker that a controller's retry may remove.
    pub(super) fn until_retry(&self) -> BlockerKind {
        if self.can_wait_for_pods() { Transient } else { Permanent(RETRY_GRACE) }
    }

    /// The kind of a blocker that another running component must remove. That component may need a skipped object.
    pub(super) fn until_other_component(&self) -> BlockerKind {
        if self.can_wait_for_pods() && self.inventory.skipped.is_empty() { Transient } else { Unknown }
    }

    fn can_wait_for_pods(&self) -> bool {
        self.keeps_waiting && self.capabilities().runs_containers()
    }
}

/// A Pod that need only finish is held back by nothing but a sidecar's startup probe.
pub(super) fn probe_error(spec: &PodSpec, must_be_ready: bool) -> Option<String> {
    let main = spec.containers.iter().filter(|_| must_be_ready);
    spec.init_containers.iter().flatten().chain(main).find_map(|container| {
        let probe = unresolved_probe(container).filter(|probe| must_be_ready || probe.is_startup)?;
        let (kind, port, name) = (probe.kind().to_lowercase(), probe.port, &container.name);
        Some(format!("the {kind} probe of the container {name} can never pass: it has no port named `{port}`"))
    })
}

/// What the kubelet says of the first container that is neither on its way nor running.
fn container_error(status: &PodStatus) -> Option<String> {
    let mut containers = status.init_container_statuses.iter().chain(&status.container_statuses).flatten();
    containers.find_map(|container| {
        let state = container.state.as_ref()?;
        if let Some(end) = state.terminated.as_ref().filter(|end| end.exit_code != 0) {
            return Some(format!("the container {} exited with code {}", container.name, end.exit_code));
        }
        let waiting = state.waiting.as_ref()?;
        match waiting.reason.as_deref()? {
            "ContainerCreating" | "PodInitializing" => None,
            reason => Some(format!("{reason}: {}", waiting.message.as_deref().unwrap_or_default())),
        }
    })
}
