//! What a kubelet would miss for a Pod that no kubelet has: a dry run's, or one that waits for something else.

use k8s_openapi::{api::core::v1::Pod, apimachinery::pkg::apis::meta::v1::ObjectMeta};

use super::PodObserver;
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
        // A claim may be bound only once a Pod uses it, so it need only exist.
        let volumes = pod.spec.iter_mut().flat_map(|spec| &mut spec.volumes).flatten();
        let claims = volumes.filter_map(|volume| {
            volume.ephemeral = None;
            volume.persistent_volume_claim.take()
        });
        for claim in claims.collect::<Vec<_>>() {
            if let (answer, Some(missing)) = self.read_claim(&namespace, &claim.claim_name).await? {
                return Ok(vec![ObjectEvidence::PodsBlocked(missing.with_hint(&answer.message()))]);
            }
        }
        let (mut found, mut assumed) = (Vec::new(), Vec::new());
        while let Some(error) = StartError::of(api, &pod, self.session.testbed.version()).await? {
            let cause = format!("{}: {}", error.reason, error.message);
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
}

/// Adds the reference to the Pod's `ASSUMED_PRESENT` annotation, and returns the annotation.
pub(super) fn assume_present<'a>(pod: &'a mut ObjectMeta, MissingRef { resource, name, .. }: &MissingRef) -> &'a str {
    let list = pod.annotations.get_or_insert_default().entry(ASSUMED_PRESENT.to_owned()).or_default();
    *list = format!("{list},{resource}/{name}").trim_start_matches(',').to_owned();
    list
}
