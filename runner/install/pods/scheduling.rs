//! What keeps a Pod from getting a node: the scheduler, or a volume.

use k8s_openapi::api::core::v1::{PodCondition, PodSpec, PodStatus};

use super::{
    PodObserver,
    blocker::{
        Blocker,
        BlockerKind::{Permanent, Transient, Unknown},
        RACE_GRACE, SYNC_GRACE,
    },
    workload::core_path,
};
use crate::{
    api::{Resource, Response},
    cluster::PROVISIONER,
    install::{Dependency, dependency::DependencyKind, storage_class::STORAGE_CLASSES},
    model::Fault,
};

/// Words in the scheduler's message which mean that the outcome depends on where other Pods are.
const BY_OTHER_PODS: [&str; 4] = ["pod affinity", "anti-affinity", "free ports", "topology spread"];
const STATIC_VOLUMES: &str = "kubernetes.io/no-provisioner";

pub(super) fn unscheduled(status: &PodStatus) -> Option<&PodCondition> {
    status
        .conditions
        .iter()
        .flatten()
        .find(|one| one.type_ == "PodScheduled" && one.status == "False")
}

pub(super) fn message_of(condition: &PodCondition) -> &str {
    let message = condition.message.as_deref().unwrap_or_default();
    // The rest of the message only says that preemption would not help.
    let message = message.split(" preemption:").next().unwrap_or(message);
    message.trim_end_matches(" no new claims to deallocate,")
}

impl PodObserver<'_> {
    pub(super) async fn scheduling_blocker(
        &self,
        namespace: &str,
        spec: &PodSpec,
        status: &PodStatus,
    ) -> Result<Option<Blocker>, Fault> {
        let capabilities = self.capabilities();
        let Some(condition) = unscheduled(status) else {
            return match spec.scheduler_name.as_deref().filter(|name| *name != "default-scheduler") {
                Some(name) => {
                    let cause = format!("it waits for the scheduler {name}, which is not there");
                    Ok(Some(self.missing_component(&DependencyKind::Scheduler.named(name), name, &cause)))
                }
                // The scheduler says nothing while it waits for a volume that is made for its first consumer.
                None if capabilities.simulates_nodes() => {
                    self.unbound_claim(namespace, spec, "a claim of its is not bound".into()).await
                }
                None => Ok(None),
            };
        };
        let message = message_of(condition);
        let reason = format!("{}: {message}", condition.reason.as_deref().unwrap_or("Unschedulable"));
        let is_unschedulable = condition.reason.as_deref() == Some("Unschedulable");
        let kind = match () {
            () if spec.scheduling_gates.as_ref().is_some_and(|gates| !gates.is_empty()) => self.until_other_component(),
            () if message.to_lowercase().contains("persistentvolumeclaim") => {
                let by_claim = self.unbound_claim(namespace, spec, reason.clone()).await?;
                return Ok(by_claim.or(Some((self.until_retry(), reason))));
            }
            // An autoscaler may add a node.
            () if capabilities.is_shared() && self.keeps_waiting => Transient,
            () if message.contains("not-ready") || message.contains("volume") || !is_unschedulable => {
                self.until_retry()
            }
            () if capabilities.runs_containers() => Permanent(SYNC_GRACE),
            () if BY_OTHER_PODS.iter().any(|sign| message.contains(sign)) => Permanent(SYNC_GRACE),
            () => Permanent(2 * RACE_GRACE),
        };
        Ok(Some((kind, reason)))
    }

    /// For the scheduler or provisioner `name`, which only runs as a container, or as a process that the setup has started.
    fn missing_component(&self, dependency: &Dependency, name: &str, cause: &str) -> Blocker {
        let may_run = self.capabilities().runs_containers() || !self.session.processes.is_empty();
        match self.inventory.user_as_creator(dependency).or_else(|| self.inventory.provider_of(name)) {
            Some(creator) => (self.until_other_component(), dependency.left_to(&creator)),
            None if may_run => (self.until_retry(), dependency.with_hint(cause)),
            None => (Permanent(RACE_GRACE), dependency.with_hint(cause)),
        }
    }

    /// The server's answer for a claim, with the dependency to report if the claim is missing, and neither skipped nor assumed.
    pub(super) async fn read_claim(
        &self,
        namespace: &str,
        name: &str,
    ) -> Result<(Response, Option<Dependency>), Fault> {
        let answer = self.session.api().get(core_path(namespace, "persistentvolumeclaims", name)).await?;
        let claim = DependencyKind::PersistentVolumeClaim.named(name);
        let is_expected = self.inventory.is_skipped(&claim) || self.inventory.assumed.contains(&claim);
        let missing = (answer.is_not_found() && !is_expected).then_some(claim);
        Ok((answer, missing))
    }

    async fn unbound_claim(&self, namespace: &str, spec: &PodSpec, reason: String) -> Result<Option<Blocker>, Fault> {
        for source in spec.volumes.iter().flatten().filter_map(|volume| volume.persistent_volume_claim.as_ref()) {
            let claim = match self.read_claim(namespace, &source.claim_name).await? {
                (_, Some(missing)) => return Ok(Some((Permanent(RACE_GRACE), missing.with_hint(&reason)))),
                (answer, None) if answer.is_not_found() => return Ok(Some((Unknown, reason))),
                (answer, None) => answer.body(),
            };
            if claim["status"]["phase"] == "Bound" {
                continue;
            }
            let Some(name) = claim["spec"]["storageClassName"].as_str().filter(|name| !name.is_empty()) else {
                return Ok(Some((Permanent(SYNC_GRACE), reason)));
            };
            let answer = self.session.api().get(Resource::item_in(STORAGE_CLASSES, name)).await?;
            let class = DependencyKind::StorageClass.named(name);
            return Ok(Some(match answer.body()["provisioner"].as_str() {
                None if let Some(user) = self.inventory.user_as_creator(&class) => (Unknown, class.left_to(&user)),
                None if self.inventory.is_skipped(&class) => (Unknown, reason),
                None => (Permanent(SYNC_GRACE), class.with_hint(&format!("{reason} ({})", answer.message()))),
                Some(PROVISIONER | STATIC_VOLUMES) => (self.until_retry(), reason),
                Some(other) if self.capabilities().runs_containers() => {
                    (self.until_other_component(), format!("its volume is left to the provisioner {other}"))
                }
                Some(other) => {
                    let cause = format!("its volume waits for the provisioner {other}, which is not there");
                    self.missing_component(&class, other, &cause)
                }
            }));
        }
        Ok(None)
    }
}
