//! etcd, kube-apiserver and kube-controller-manager as child processes; with simulated nodes, kube-scheduler too.

mod components;
mod control_plane;
mod credentials;
mod etcd;
mod flags;
mod nodes;
mod reset;
mod server;
mod services;

use std::{path::PathBuf, sync::Arc};

use async_trait::async_trait;
use futures::future::try_join_all;

use self::control_plane::Build;
pub(super) use self::{
    control_plane::ControlPlane,
    nodes::is_safe_sysctl,
    reset::{served_groups, until_cached},
};
pub use self::{
    control_plane::{CONTROLLER_MANAGER, HOUSEKEEPER},
    nodes::{
        ASSUMED_PRESENT, DEFAULT_CLASS, MissingPart, MissingRef, PROVISIONER, SIMULATED_RUNTIME, StartError,
        restart_policy, unresolved_probe,
    },
    services::is_unreachable_service,
};
use super::{Cluster, Profile, Provider, ProviderSpec, Settings, StartOptions};
use crate::{
    binaries::{Program, Release, Store, etcd_reports_watch_progress},
    model::{Capabilities, Fault},
};

pub struct Native {
    pub store: Arc<Store>,
    pub release: Release,
    /// The releases that the cluster is upgraded to, in order.
    pub upgrades: Vec<Release>,
    pub settings: Settings,
}

#[async_trait]
impl Provider for Native {
    fn capabilities(&self, bare: bool) -> Capabilities {
        match () {
            () if bare => Capabilities::Bare,
            () if !self.settings.controllers => Capabilities::ApiOnly("this column has `controllers: false`"),
            () if !self.releases().all(|release| release.provides(Program::KubeControllerManager)) => {
                Capabilities::ApiOnly("the source of this version has no kube-controller-manager")
            }
            () if self.settings.node_count() == 0 => Capabilities::ControlPlane,
            () => Capabilities::SimulatedNodes,
        }
    }

    fn spec(&self) -> Option<ProviderSpec> {
        // Settings for other providers must not tell two native clusters apart.
        let settings = Settings {
            nodes: self.settings.nodes.iter().filter(|pool| pool.count > 0).cloned().collect(),
            load_images: Vec::new(),
            kind: Default::default(),
            k3s: Default::default(),
            existing: Default::default(),
            ..self.settings.clone()
        };
        Some(ProviderSpec::Native { release: self.release.clone(), upgrades: self.upgrades.clone(), settings })
    }

    fn profile(&self) -> Option<&Profile> {
        self.settings.profile.as_ref()
    }

    async fn prepare(&self) -> Result<(), Fault> {
        try_join_all(self.releases().map(|release| self.store.programs(release))).await.map(drop)
    }

    async fn programs(&self) -> Result<Vec<PathBuf>, Fault> {
        let programs = self.store.programs(self.last_release()).await?;
        Ok(vec![programs.path(Program::Etcd)?.to_owned(), programs.path(Program::KubeApiserver)?.to_owned()])
    }

    async fn apiserver_flags(&self) -> Result<Vec<String>, Fault> {
        Ok(flags::for_external_apiserver(&self.adapt_to_etcd(self.settings.clone(), self.last_release()).await?))
    }

    async fn start(&self, options: &StartOptions) -> Result<Cluster, Fault> {
        let mut settings =
            Settings { controllers: self.capabilities(false).has_controllers(), ..self.settings.clone() };
        if options.bare {
            flags::as_envtest(&mut settings);
        }
        if settings.node_count() > 0 {
            flags::for_simulated_nodes(&mut settings);
        }
        let audit = flags::enable_audit_log(&mut settings, &options.scratch)?;
        let mut builds = Vec::new();
        for release in self.releases() {
            let mut settings = self.adapt_to_etcd(settings.clone(), release).await?;
            let egress = services::egress_flag(release.version, &options.scratch)?;
            flags::add_defaults(&mut settings.flags.apiserver, egress.as_deref().as_slice());
            if let Some(profile) = &settings.profile {
                settings
                    .flags
                    .apiserver
                    .extend(profile.apiserver_flags(release.version, &options.scratch)?);
            }
            builds.push(Build { version: release.version, programs: self.store.programs(release).await?, settings });
        }
        Ok(Cluster { audit, ..ControlPlane::boot(builds, options).await? })
    }
}

impl Native {
    fn releases(&self) -> impl Iterator<Item = &Release> {
        [&self.release].into_iter().chain(&self.upgrades)
    }

    fn last_release(&self) -> &Release {
        self.upgrades.last().unwrap_or(&self.release)
    }

    async fn adapt_to_etcd(&self, mut settings: Settings, release: &Release) -> Result<Settings, Fault> {
        let last = self.store.programs(self.last_release()).await?;
        let etcd = last.path(Program::Etcd)?;
        if !release.version.before(32) && !etcd_reports_watch_progress(etcd).await? {
            // Otherwise even a plain watch with bookmarks is served as a streaming list, which fails over such an etcd.
            settings.feature_gates.entry("WatchList".into()).or_insert(false);
        }
        Ok(settings)
    }
}
