//! The default StorageClass, and its provisioner and resizer. The controller-manager does the binding.

use k8s_openapi::{
    api::core::v1::{PersistentVolume, PersistentVolumeClaim},
    apimachinery::pkg::apis::meta::v1::ObjectMeta,
};
use kube::ResourceExt;
use serde_json::json;

use super::controller::{Controller, Requeue, collection, delete_now, ignore_conflict, patch_status};
use crate::{
    api::{Api, Request, Resource},
    model::Fault,
};

pub const PROVISIONER: &str = "kubematrix.dev/simulated";
pub const DEFAULT_CLASS: &str = "standard";
const CLASSES: &str = "/apis/storage.k8s.io/v1/storageclasses";
/// The controller-manager sets this once a claim needs a volume: for some classes, only when its Pod has a node.
const PROVISION_BY: &str = "volume.beta.kubernetes.io/storage-provisioner";
const PROVISIONED_BY: &str = "pv.kubernetes.io/provisioned-by";

pub(super) struct Provisioner;

pub(super) struct Reclaimer;

pub(super) async fn add_default_class(api: &Api) -> Result<(), Fault> {
    let class = json!({
        "metadata": {"name": DEFAULT_CLASS, "annotations": {"storageclass.kubernetes.io/is-default-class": "true"}},
        "provisioner": PROVISIONER,
        "allowVolumeExpansion": true,
    });
    // A test's own admission rules may refuse the class when the nodes start again, by which time it is there.
    api.send(&Request::post(CLASSES, &class)).await.map(drop)
}

fn is_ours(object: &impl ResourceExt, annotation: &str) -> bool {
    let provisioner = object.annotations().get(annotation);
    object.meta().deletion_timestamp.is_none() && provisioner.is_some_and(|name| name == PROVISIONER)
}

impl Controller for Provisioner {
    type Object = PersistentVolumeClaim;
    type Memory = ();

    async fn sync(&self, api: &Api, claim: &PersistentVolumeClaim, (): &mut ()) -> Result<Requeue, Fault> {
        let ObjectMeta { name, namespace, uid, .. } = &claim.metadata;
        let volume_name = format!("pvc-{}", uid.as_deref().unwrap_or_default());
        if is_ours(claim, PROVISION_BY)
            && claim.spec.as_ref().is_some_and(|spec| spec.volume_name.as_ref() == Some(&volume_name))
        {
            return expand(api, claim, &volume_name).await.map(|()| Requeue::Never);
        }
        // No provisioner takes a claim that selects among existing volumes.
        let unbound = claim.spec.as_ref().filter(|spec| spec.volume_name.is_none() && spec.selector.is_none());
        let Some(spec) = unbound.filter(|_| is_ours(claim, PROVISION_BY)) else { return Ok(Requeue::Never) };
        let by_annotation = claim.annotations().get("volume.beta.kubernetes.io/storage-class");
        let class_name = by_annotation.or(spec.storage_class_name.as_ref()).cloned().unwrap_or_default();
        let class = api.get(Resource::item_in(CLASSES, &class_name)).await?.body();
        let volume = json!({
            "metadata": {"name": volume_name, "annotations": {PROVISIONED_BY: PROVISIONER}},
            "spec": {
                "storageClassName": class_name,
                "persistentVolumeReclaimPolicy": class["reclaimPolicy"],
                "capacity": spec.resources.as_ref().and_then(|resources| resources.requests.as_ref()),
                "accessModes": spec.access_modes,
                "volumeMode": spec.volume_mode,
                "claimRef": {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "namespace": namespace, "name": name, "uid": uid},
                "hostPath": {"path": format!("/simulated/{volume_name}")},
            },
        });
        let response = api.send(&Request::post(collection(None, "persistentvolumes"), &volume)).await?;
        ignore_conflict(&response).map(|()| Requeue::Never)
    }
}

/// As a CSI driver that needs no step on the node. The server refuses a request that its class or its capacity forbids.
async fn expand(api: &Api, claim: &PersistentVolumeClaim, volume: &str) -> Result<(), Fault> {
    let wanted = claim.spec.as_ref().and_then(|spec| spec.resources.as_ref()?.requests.as_ref());
    let capacity = claim.status.as_ref().and_then(|status| status.capacity.as_ref());
    if capacity.is_none() || capacity == wanted {
        return Ok(());
    }
    let path = Resource::item_in(&collection(None, "persistentvolumes"), volume);
    ignore_conflict(&api.send(&Request::merge_patch(path, &json!({"spec": {"capacity": wanted}}))).await?)?;
    patch_status(api, claim, json!({"capacity": wanted})).await
}

impl Controller for Reclaimer {
    type Object = PersistentVolume;
    type Memory = ();

    async fn sync(&self, api: &Api, volume: &PersistentVolume, (): &mut ()) -> Result<Requeue, Fault> {
        let phase = volume.status.as_ref().and_then(|status| status.phase.as_deref());
        let policy = volume.spec.as_ref().and_then(|spec| spec.persistent_volume_reclaim_policy.as_deref());
        if (phase, policy) == (Some("Released"), Some("Delete")) && is_ours(volume, PROVISIONED_BY) {
            delete_now(api, volume).await?;
        }
        Ok(Requeue::Never)
    }
}
