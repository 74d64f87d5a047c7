//! The StorageClass that comes with simulated nodes gives way to an input's own of that name.

use super::{Installer, dependency::DependencyKind};
use crate::{
    api::{Request, Resource},
    cluster::{DEFAULT_CLASS, PROVISIONER},
    input::Manifest,
    model::Fault,
};

pub(super) const STORAGE_CLASSES: &str = "/apis/storage.k8s.io/v1/storageclasses";

impl Installer<'_> {
    /// Only if `manifests` have a class of that name. Returns whether ours was removed.
    pub(super) async fn remove_default_storage_class(&self, manifests: &[Manifest]) -> Result<bool, Fault> {
        let class = DependencyKind::StorageClass.named(DEFAULT_CLASS);
        if !self.capabilities.simulates_nodes() || !manifests.iter().any(|one| class.is(&one.header)) {
            return Ok(false);
        }
        let (api, path) = (self.session.api(), Resource::item_in(STORAGE_CLASSES, DEFAULT_CLASS));
        let is_declared = self.inventory.named("StorageClass", DEFAULT_CLASS).next().is_some();
        let is_ours = !is_declared && api.get(&path).await?.body()["provisioner"] == PROVISIONER;
        Ok(is_ours && api.send(&Request::delete(&path)).await?.is_success())
    }
}
