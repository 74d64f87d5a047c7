//! Gives each LoadBalancer Service an address.

use k8s_openapi::api::core::v1::Service;
use serde_json::json;

use super::{
    addresses,
    controller::{Controller, Requeue, patch_status},
};
use crate::{api::Api, model::Fault};

pub(super) struct LoadBalancers;

impl Controller for LoadBalancers {
    type Object = Service;
    type Memory = ();

    /// A Service with a `loadBalancerClass`, or with an address from elsewhere, is another controller's.
    async fn sync(&self, api: &Api, service: &Service, (): &mut ()) -> Result<Requeue, Fault> {
        let Some(spec) = service.spec.as_ref().filter(|spec| spec.load_balancer_class.is_none()) else {
            return Ok(Requeue::Never);
        };
        let ingress = service.status.as_ref().and_then(|status| status.load_balancer.as_ref()?.ingress.as_ref());
        let has_address = ingress.is_some_and(|ingress| !ingress.is_empty());
        let wanted = match (spec.type_.as_deref() == Some("LoadBalancer"), has_address) {
            (true, false) => json!([{"ip": addresses::of_load_balancer(service.metadata.resource_version.as_deref())}]),
            (false, true) => json!(null),
            _ => return Ok(Requeue::Never),
        };
        patch_status(api, service, json!({"loadBalancer": {"ingress": wanted}})).await?;
        Ok(Requeue::Never)
    }
}
