//! Does the Service of each webhook and APIService exist?

use itertools::Itertools;

use crate::{
    install::{Installer, Row, dependency::DependencyKind, pods::core_path, row::Phase},
    judge::ObjectEvidence,
    model::Fault,
};

impl Installer<'_> {
    pub(super) async fn check_backends(&self, rows: &mut [Row]) -> Result<(), Fault> {
        for row in rows {
            if !row.is_installed() || Phase::of(&row.manifest.header) != Phase::Interceptors {
                continue;
            }
            let Ok(object) = row.manifest.object() else { continue };
            let webhooks = object.value()["webhooks"].as_array().into_iter().flatten();
            let configs = webhooks.map(|webhook| &webhook["clientConfig"]).chain([&object.value()["spec"]]);
            let services =
                configs.filter_map(|one| one["service"]["namespace"].as_str().zip(one["service"]["name"].as_str()));
            let services = services.dedup().collect_vec();
            for (namespace, name) in services {
                if !self.session.api().get(core_path(namespace, "services", name)).await?.is_not_found() {
                    continue;
                }
                let service = DependencyKind::Service.named(name);
                let cause = format!("it calls the Service {namespace}/{name}, which does not exist");
                let evidence = match self.inventory.creator_of_service(&service, namespace) {
                    Some(creator) => ObjectEvidence::Assumed(service.left_to(&creator)),
                    None => ObjectEvidence::NoBackend(service.with_hint(&cause)),
                };
                self.apply_evidence(row, [evidence]);
            }
        }
        Ok(())
    }
}
