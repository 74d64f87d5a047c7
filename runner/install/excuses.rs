//! Refusals that come only from containers not running, and so say nothing about the object.

use super::{Installer, Row};
use crate::{
    api::{Request, Resource, Response},
    model::Fault,
    session::Miss,
};

pub(super) const NO_CONVERSION: &str = "not exercised: it needs a conversion webhook, which has no backend";
/// In the server's message.
pub(super) const CONVERSION_FAILED: &str = "conversion webhook for";

pub(super) fn needs_conversion(response: &Response) -> bool {
    response.status.is_server_error() && response.message().contains(CONVERSION_FAILED)
}

impl Installer<'_> {
    /// Why the row's kind is not served, if a running container of what is already installed would see to that.
    pub(super) async fn excuse_kind(&self, row: &Row) -> Result<Option<String>, Fault> {
        let header = &row.manifest.header;
        if self.session.testbed.features.has_pods || !header.is_custom() {
            return Ok(None);
        }
        if let Some(service) = self.present.api_service_of(header.api_version()) {
            return Ok(Some(format!("not exercised: it needs the {service}, which has no backend")));
        }
        let Some(maker) = self.present.maker_of_crd(header) else { return Ok(None) };
        // Once the group's CRDs are there, a kind or a version that they lack is a verdict.
        let group = self.session.api().send(&Request::get(Resource::item_in("/apis", header.group()))).await?;
        Ok((!group.is_success()).then(|| format!("not exercised: its CRD is left to {maker}")))
    }

    pub(super) fn awaits_injected_ca(&self, crd: &Row, miss: &Miss) -> bool {
        let is_injected = |key| crd.manifest.object().is_ok_and(|object| object.annotation(key).is_some());
        miss.message.contains("InvalidCABundle")
            && ["cert-manager.io/inject-ca-from", "cert-manager.io/inject-ca-from-secret"]
                .into_iter()
                .any(is_injected)
    }
}
