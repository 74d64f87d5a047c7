//! Refusals that come only from containers not running, and so say nothing about the object.

use super::{Installer, Row, dependency::DependencyKind};
use crate::{
    api::{CRDS, Resource, Response},
    judge::{Rule, Skip},
    model::Fault,
};

/// The server reports a failed conversion webhook only in these words, with no `StatusCause`.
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
    /// A skip, if the row's kind is unserved only because a container of an installed object does not run.
    pub(super) async fn skip_for_unserved_kind(&self, row: &Row) -> Result<Option<Skip>, Fault> {
        let (header, api) = (&row.manifest.header, self.session.api());
        if !header.is_custom() {
            return Ok(None);
        }
        let has_no_containers = !self.capabilities.runs_containers();
        if let Some(service) = self.inventory.api_service_of(header.api_version()).filter(|_| has_no_containers) {
            return Ok(Some(not_exercised(format_args!("it needs the {service}, which has no backend"))));
        }
        let Resource { collection, served: false } = api.locate(header, &row.namespace).await? else { return Ok(None) };
        let (group, plural) = (header.group(), collection.rsplit('/').next().unwrap_or_default());
        let dependency = DependencyKind::Crd.named(&format!("{plural}.{group}"));
        let by_workload = || self.inventory.creator_of_crd(group, plural).filter(|_| has_no_containers);
        let Some(creator) = self.inventory.user_as_creator(&dependency).or_else(by_workload) else { return Ok(None) };
        // Once the CRD is there, a version that it lacks is a verdict.
        let is_missing = !api.get(Resource::item_in(CRDS, &dependency.name)).await?.is_success();
        Ok(is_missing.then(|| not_exercised(format_args!("its CRD is left to {creator}"))))
    }

    /// Whether the CRD, which the server has as `current`, is unserved for want of a CA that cert-manager would inject.
    pub(super) async fn awaits_injected_ca(&self, crd: &Row, current: &Response) -> Result<bool, Fault> {
        let has_annotation = |key| crd.manifest.object().is_ok_and(|object| object.annotation(key).is_some());
        let is_injected =
            has_annotation("cert-manager.io/inject-ca-from") || has_annotation("cert-manager.io/inject-ca-from-secret");
        let api = self.session.api();
        Ok(is_injected && api.until_served(current, None).await?.is_some_and(|unserved| unserved.has_invalid_ca))
    }
}
