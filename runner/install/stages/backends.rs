use http::StatusCode;
use serde::Deserialize;

use super::Found;
use crate::{
    api::Resource,
    install::{Installer, Row, dependency::Kind, pods::in_namespace, row::Phase},
    judge::ObjectEvidence,
    model::Fault,
};

#[derive(PartialEq, Deserialize)]
struct ServiceReference {
    namespace: String,
    name: String,
}

impl Installer<'_> {
    pub(super) async fn backends(&self, rows: &[Row]) -> Result<Found, Fault> {
        let mut found = Found::new();
        let calls =
            |(_, row): &(usize, &Row)| row.is_installed() && Phase::of(&row.manifest.header) == Phase::Interceptors;
        for (index, row) in rows.iter().enumerate().filter(calls) {
            let Ok(object) = row.manifest.object() else { continue };
            let webhooks = object.value()["webhooks"].as_array().into_iter().flatten();
            let places = webhooks.map(|webhook| &webhook["clientConfig"]).chain([&object.value()["spec"]]);
            let mut services: Vec<_> =
                places.filter_map(|place| ServiceReference::deserialize(&place["service"]).ok()).collect();
            services.dedup();
            for ServiceReference { namespace, name } in services {
                let all = in_namespace("/api/v1", &namespace, "services");
                if self.session.api().get(Resource::item_in(&all, &name)).await?.status != StatusCode::NOT_FOUND {
                    continue;
                }
                let need = Kind::Service.named(&name);
                found.push((
                    index,
                    match self.inventory.creator_of_service(&need, &namespace) {
                        Some(creator) => ObjectEvidence::Assumed(need.left_to(&creator)),
                        None => {
                            ObjectEvidence::NoBackend(need.offered_after(&format!(
                                "it calls the Service {namespace}/{name}, which does not exist"
                            )))
                        }
                    },
                ));
            }
        }
        Ok(found)
    }
}
