//! The StorageClass that comes with simulated nodes gives way to an input's own of that name.

use super::Installer;
use crate::{
    api::{Request, Resource},
    cluster::{DEFAULT_CLASS, PROVISIONER},
    input::Manifest,
    model::Fault,
};

impl Installer<'_> {
    /// Gives whether it was removed.
    pub(super) async fn yield_storage_class(&self, manifests: &[Manifest]) -> Result<bool, Fault> {
        let is_it = |one: &Manifest| (one.header.kind(), one.header.name()) == ("StorageClass", Some(DEFAULT_CLASS));
        if !self.session.testbed.capabilities.simulates_nodes() || !manifests.iter().any(is_it) {
            return Ok(false);
        }
        let (api, path) =
            (self.session.api(), Resource::item_in("/apis/storage.k8s.io/v1/storageclasses", DEFAULT_CLASS));
        let is_declared = self.inventory.named("StorageClass", DEFAULT_CLASS).next().is_some();
        let is_ours = !is_declared && api.get(&path).await?.body()["provisioner"] == PROVISIONER;
        Ok(is_ours && api.send(&Request::delete(&path)).await?.is_success())
    }
}
