//! Volumes that a kubelet cannot mount: a claim that is not bound, and a type that it has dropped.

use k8s_openapi::api::core::v1::{Pod, Volume};
use serde_json::json;

use super::{
    controller::{collection, name},
    references::StartError,
    versions::{FeatureGates, GIT_REPO_GATE, removed_volume_type},
};
use crate::{
    api::{Api, Resource},
    model::{Fault, Version},
};

pub(super) async fn volume_failure(
    api: &Api,
    pod: &Pod,
    volume: &Volume,
    version: Version,
) -> Result<Option<StartError>, Fault> {
    let (own, namespace) = (&volume.name, pod.metadata.namespace.as_deref().unwrap_or_default());
    if volume.git_repo.is_some() && !version.before(33) && !FeatureGates::read(api).await?.is_on(GIT_REPO_GATE) {
        let cause = "git-repo volume plugin has been disabled";
        return Ok(Some(StartError::mount(format!("MountVolume.SetUp failed for volume {own:?} : {cause}"))));
    }
    let unmounted =
        |cause| StartError::mount(format!("Unable to attach or mount volumes: unmounted volumes=[{own}]: {cause}"));
    let claim = volume.persistent_volume_claim.as_ref().map(|source| source.claim_name.clone());
    let mut source = json!(volume);
    if let Some(claim) = claim.or(volume.ephemeral.as_ref().map(|_| format!("{}-{own}", name(pod)))) {
        let response = api
            .get(Resource::item_in(&collection(Some(namespace), "persistentvolumeclaims"), &claim))
            .await?;
        let body = response.body();
        // The scheduler holds back a Pod with an unbound claim, unless the Pod names its node itself.
        let Some(bound_to) = body["spec"]["volumeName"].as_str().filter(|_| body["status"]["phase"] == "Bound") else {
            let cause = match response.is_success() {
                true => "PVC is not bound".to_owned(),
                false => format!("failed to fetch PVC from API server: {}", response.message()),
            };
            let error = unmounted(format!("error processing PVC {namespace}/{claim}: {cause}"));
            return Ok(Some(StartError { awaits_claim: true, ..error }));
        };
        source =
            api.get(Resource::item_in(&collection(None, "persistentvolumes"), bound_to)).await?.body()["spec"].take();
    }
    Ok(removed_volume_type(&source, version).map(|(kind, since)| {
        unmounted(format!("no volume plugin matched: from {since}, the kubelet has none for {kind}"))
    }))
}
