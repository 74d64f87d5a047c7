//! Refusals that come only from containers not running, and so say nothing about the object.

use super::{Installer, Row, dependency::Kind};
use crate::{
    api::{CRDS, Resource, Response},
    judge::{Rule, Skip},
    model::Fault,
};

/// In the server's message, which has no cause for it.
pub(super) const CONVERSION_FAILED: &str = "conversion webhook for";

pub(super) fn needs_conversion(response: &Response) -> bool {
    response.status.is_server_error() && response.message().contains(CONVERSION_FAILED)
}

pub(super) fn not_exercised(reason: impl std::fmt::Display) -> Skip {
    Rule::NotExercised.skip(format!("not exercised: {reason}"))
}

pub(super) fn no_conversion() -> Skip {
    not_exercised("it needs a conversion webhook, which has no backend")
}

impl Installer<'_> {
    /// Why the row's kind is not served, if a running container of what is already installed would see to that.
    pub(super) async fn excuse_kind(&self, row: &Row) -> Result<Option<Skip>, Fault> {
        let (header, api) = (&row.manifest.header, self.session.api());
        if !header.is_custom() {
            return Ok(None);
        }
        let has_no_containers = !self.session.testbed.capabilities.runs_containers();
        if let Some(service) = self.inventory.api_service_of(header.api_version()).filter(|_| has_no_containers) {
            return Ok(Some(not_exercised(format_args!("it needs the {service}, which has no backend"))));
        }
        let Resource { collection, served: false } = api.locate(header, &row.namespace).await? else { return Ok(None) };
        let (group, plural) = (header.group(), collection.rsplit('/').next().unwrap_or_default());
        let need = Kind::Crd.named(&format!("{plural}.{group}"));
        let creator = self
            .inventory
            .by_user(&need)
            .or_else(|| self.inventory.creator_of_crd(group, plural).filter(|_| has_no_containers));
        // Once the CRD is there, a version that it lacks is a verdict.
        let is_missing = creator.is_some() && !api.get(Resource::item_in(CRDS, &need.name)).await?.is_success();
        Ok(creator
            .filter(|_| is_missing)
            .map(|creator| not_exercised(format_args!("its CRD is left to {creator}"))))
    }

    /// `current` is the CRD, which will not be served.
    pub(super) async fn awaits_injected_ca(&self, crd: &Row, current: &Response) -> Result<bool, Fault> {
        let is_injected = |key| crd.manifest.object().is_ok_and(|object| object.annotation(key).is_some());
        Ok(["cert-manager.io/inject-ca-from", "cert-manager.io/inject-ca-from-secret"]
            .into_iter()
            .any(is_injected)
            && self
                .session
                .api()
                .until_served(current, None)
                .await?
                .is_some_and(|unserved| unserved.has_invalid_ca))
    }
}
