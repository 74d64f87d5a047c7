//! Asks whether Kubernetes or an add-on serves a resource. Add-ons use `k8s.io` too, so a group's name does not tell.

use http::StatusCode;
use k8s_openapi::kube_aggregator::pkg::apis::apiregistration::v1::APIService;

use super::{Api, CRDS, Resource, ResourcePath};
use crate::model::Fault;

const API_SERVICES: &str = "/apis/apiregistration.k8s.io/v1/apiservices";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ServedBy {
    /// The apiserver itself answers, if only with a 404.
    Kubernetes,
    /// A CRD or an aggregated server.
    Extension,
    /// The user may not read the CRD or the APIService.
    Unknown,
}

impl Api {
    pub async fn served_by(&self, address: &ResourcePath<'_>) -> Result<ServedBy, Fault> {
        let ResourcePath { group, version, .. } = address;
        // Kubernetes' own groups have no dot or end in `.k8s.io`, and a CRD's group must have a dot.
        if !group.contains('.') {
            return Ok(ServedBy::Kubernetes);
        }
        if !group.ends_with(".k8s.io") {
            return Ok(ServedBy::Extension);
        }
        let crd = self.get(Resource::item_in(CRDS, &address.qualified_resource())).await?;
        if crd.is_success() {
            return Ok(ServedBy::Extension);
        }
        let service = self.get(Resource::item_in(API_SERVICES, &format!("{version}.{group}"))).await?;
        let found = service.is_success().then(|| service.decode::<APIService>("read an APIService"));
        let is_aggregated = found.transpose()?.and_then(|found| found.spec?.service).is_some();
        Ok(match (crd.status, service.status) {
            _ if is_aggregated => ServedBy::Extension,
            (StatusCode::NOT_FOUND, StatusCode::OK | StatusCode::NOT_FOUND) => ServedBy::Kubernetes,
            _ => ServedBy::Unknown,
        })
    }
}
