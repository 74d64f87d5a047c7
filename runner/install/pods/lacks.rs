//! What a kubelet would miss for a Pod that no kubelet has: a dry run's, or one that waits for something else.

use k8s_openapi::{api::core::v1::Pod, apimachinery::pkg::apis::meta::v1::ObjectMeta};

use super::{Observer, workload::in_namespace};
use crate::{
    api::Resource,
    cluster::{ASSUMED_PRESENT, MissingRef, StartError},
    install::{Dependency, dependency::Kind},
    judge::ObjectEvidence,
    model::Fault,
};

impl Observer<'_> {
    /// It ends with the first that nothing excuses.
    pub async fn lacks_of(&self, mut pod: Pod) -> Result<Vec<ObjectEvidence>, Fault> {
        let (api, inventory) = (self.session.api(), self.inventory);
        let namespace = pod.metadata.namespace.clone().unwrap_or_default();
        // A claim may be bound only once a Pod uses it, so it need only exist.
        let volumes = pod.spec.iter_mut().flat_map(|spec| &mut spec.volumes).flatten();
        let claims = volumes.filter_map(|volume| {
            volume.ephemeral = None;
            volume.persistent_volume_claim.take()
        });
        for claim in claims.collect::<Vec<_>>() {
            let need = Kind::PersistentVolumeClaim.named(&claim.claim_name);
            let path = Resource::item_in(&in_namespace("/api/v1", &namespace, "persistentvolumeclaims"), &need.name);
            let answer = api.get(path).await?;
            if answer.is_not_found() && !inventory.is_vouched_for(&need) {
                return Ok(vec![ObjectEvidence::PodsBlocked(need.offered_after(&answer.message()))]);
            }
        }
        let (mut found, mut excused) = (Vec::new(), Vec::new());
        while let Some(StartError { reason, message, lack }) =
            StartError::of(api, &pod, self.session.testbed.version()).await?
        {
            let cause = format!("{reason}: {message}");
            let Some(lack) = lack.filter(|lack| !excused.contains(&Dependency::of(lack))) else {
                found.push(ObjectEvidence::PodsBlocked(cause));
                break;
            };
            let need = Dependency::of(&lack);
            if !inventory.is_filled_by_cluster(&lack) && !inventory.is_withheld(need.kind.name(), &lack.name) {
                let Some(creator) = inventory.creator_of(&lack, &namespace) else {
                    found.push(ObjectEvidence::PodsBlocked(need.offered_after(&cause)));
                    break;
                };
                found.push(ObjectEvidence::Assumed(need.left_to(&creator)));
            }
            assume_present(&mut pod.metadata, &lack);
            excused.push(need);
        }
        Ok(found)
    }
}

/// Adds it to the Pod's annotation, and gives that.
pub(super) fn assume_present<'a>(pod: &'a mut ObjectMeta, MissingRef { resource, name, .. }: &MissingRef) -> &'a str {
    let list = pod.annotations.get_or_insert_default().entry(ASSUMED_PRESENT.to_owned()).or_default();
    *list = format!("{list},{resource}/{name}").trim_start_matches(',').to_owned();
    list
}
