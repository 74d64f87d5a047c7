//! What a kubelet would miss for a Pod that no kubelet has: a dry run's, or one that waits for something else.

use k8s_openapi::{api::core::v1::Pod, apimachinery::pkg::apis::meta::v1::ObjectMeta};

use super::{PodObserver, blocker::probe_error};
use crate::{
    cluster::{ASSUMED_PRESENT, MissingRef, StartError},
    install::Dependency,
    judge::ObjectEvidence,
    model::Fault,
};

impl PodObserver<'_> {
    /// The references that are assumed to be present, followed by the first one that blocks the Pod, if any does.
    pub async fn missing_references(&self, mut pod: Pod) -> Result<Vec<ObjectEvidence>, Fault> {
        let (api, inventory) = (self.session.api(), self.inventory);
        let namespace = pod.metadata.namespace.clone().unwrap_or_default();
        let (version, has_real_nodes) = (self.session.testbed.version(), self.capabilities().runs_containers());
        let blocked = |cause| Ok(vec![ObjectEvidence::PodsBlocked(cause)]);
        let Some(spec) = &mut pod.spec else { return Ok(Vec::new()) };
        if let Some(cause) = probe_error(spec, spec.restart_policy.as_deref() == Some("Always")) {
            return blocked(cause);
        }
        for volume in spec.volumes.iter_mut().flatten() {
            // A claim may be bound only once a Pod uses it, so it need only exist.
            volume.ephemeral = None;
            if let Some(claim) = volume.persistent_volume_claim.take() {
                let (answer, missing) = self.read_claim(&namespace, &claim.claim_name).await?;
                if let Some(missing) = missing {
                    return blocked(missing.with_hint(&answer.message()));
                }
                if !has_real_nodes
                    && let Some(error) = StartError::of_claim(api, &volume.name, &answer.body(), version).await?
                {
                    return blocked(error.to_string());
                }
            }
        }
        let (mut found, mut assumed) = (Vec::new(), Vec::new());
        while let Some(error) = self.start_error(&pod).await? {
            let cause = error.to_string();
            let Some(missing) = error.missing_ref.filter(|missing| !assumed.contains(&Dependency::of(missing))) else {
                found.push(ObjectEvidence::PodsBlocked(cause));
                break;
            };
            let dependency = Dependency::of(&missing);
            if !inventory.is_filled_by_cluster(&missing) && !inventory.is_skipped(&dependency) {
                let Some(creator) = inventory.creator_of(&missing, &namespace) else {
                    found.push(ObjectEvidence::PodsBlocked(dependency.with_hint(&cause)));
                    break;
                };
                found.push(ObjectEvidence::Assumed(dependency.left_to(&creator)));
            }
            assume_present(&mut pod.metadata, &missing);
            assumed.push(dependency);
        }
        Ok(found)
    }

    /// What the kubelet would refuse. A real one may be older than its apiserver, or have feature gates of its own, so
    /// it is left to say for itself which types of volume it mounts.
    pub(super) async fn start_error(&self, pod: &Pod) -> Result<Option<StartError>, Fault> {
        let version = self.session.testbed.version();
        StartError::of(self.session.api(), pod, version, !self.capabilities().runs_containers()).await
    }
}

/// Adds the reference to the Pod's `ASSUMED_PRESENT` annotation, and returns the annotation.
pub(super) fn assume_present<'a>(pod: &'a mut ObjectMeta, MissingRef { resource, name, .. }: &MissingRef) -> &'a str {
    let list = pod.annotations.get_or_insert_default().entry(ASSUMED_PRESENT.to_owned()).or_default();
    *list = format!("{list},{resource}/{name}").trim_start_matches(',').to_owned();
    list
}
