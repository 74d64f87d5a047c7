//! Volumes that a kubelet cannot mount: a claim that is not bound, and a type that it has dropped.

use k8s_openapi::api::core::v1::{Pod, Volume};
use serde_json::{Value, json};

use super::{
    controller::{collection, name},
    references::StartError,
    versions::{FeatureGates, GIT_REPO_GATE, removed_volume_type},
};
use crate::{
    api::{Api, Resource},
    model::{Fault, Version},
};

/// `kubelet` is its version, if that is known.
pub(super) async fn volume_failure(
    api: &Api,
    pod: &Pod,
    volume: &Volume,
    kubelet: Option<Version>,
) -> Result<Option<StartError>, Fault> {
    let (own, namespace) = (&volume.name, pod.metadata.namespace.as_deref().unwrap_or_default());
    let may_lack_git = kubelet.is_some_and(|version| !version.before(33));
    if volume.git_repo.is_some() && may_lack_git && !FeatureGates::read(api).await?.is_on(GIT_REPO_GATE) {
        let cause = "git-repo volume plugin has been disabled";
        return Ok(Some(StartError::mount(format!("MountVolume.SetUp failed for volume {own:?} : {cause}"))));
    }
    let claim = volume.persistent_volume_claim.as_ref().map(|source| source.claim_name.clone());
    let Some(claim) = claim.or(volume.ephemeral.as_ref().map(|_| format!("{}-{own}", name(pod)))) else {
        return Ok(kubelet.and_then(|version| without_plugin(own, &json!(volume), version)));
    };
    let response = api
        .get(Resource::item_in(&collection(Some(namespace), "persistentvolumeclaims"), &claim))
        .await?;
    // The scheduler holds back a Pod with an unbound claim, unless the Pod names its node itself.
    let cause = match response.is_success() {
        true if response.body()["status"]["phase"] == "Bound" => {
            let Some(version) = kubelet else { return Ok(None) };
            return StartError::of_claim(api, own, &response.body(), version).await;
        }
        true => "PVC is not bound".to_owned(),
        false => format!("failed to fetch PVC from API server: {}", response.message()),
    };
    let error = unmounted(own, &format!("error processing PVC {namespace}/{claim}: {cause}"));
    Ok(Some(StartError { awaits_claim: true, ..error }))
}

impl StartError {
    /// For a Pod's `volume`, if its claim names a PersistentVolume of a type that the kubelet has dropped.
    pub async fn of_claim(api: &Api, volume: &str, claim: &Value, version: Version) -> Result<Option<Self>, Fault> {
        let Some(bound_to) = claim["spec"]["volumeName"].as_str() else { return Ok(None) };
        let source = api.get(Resource::item_in(&collection(None, "persistentvolumes"), bound_to)).await?.body();
        Ok(without_plugin(volume, &source["spec"], version))
    }
}

fn without_plugin(volume: &str, source: &Value, version: Version) -> Option<StartError> {
    let (kind, since) = removed_volume_type(source, version)?;
    Some(unmounted(volume, &format!("no volume plugin matched: from {since}, the kubelet has none for {kind}")))
}

fn unmounted(volume: &str, cause: &str) -> StartError {
    StartError::mount(format!("Unable to attach or mount volumes: unmounted volumes=[{volume}]: {cause}"))
}
