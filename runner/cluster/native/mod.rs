//! etcd, kube-apiserver and kube-controller-manager as child processes.

mod credentials;
mod etcd;
mod flags;
mod plane;
mod reset;
mod server;

use std::{
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use async_trait::async_trait;
use futures::future::try_join_all;
use plane::{Edition, Plane};
use tokio::process::Command;

use super::{Cluster, Provider, Recipe, Site};
use crate::{
    binaries::{Program, Release, Store},
    config::matrix::Settings,
    fault::Fault,
    host::run_tool,
    suite::Requirement,
};

pub struct Native {
    pub store: Arc<Store>,
    pub release: Release,
    /// What it is upgraded to, in order.
    pub upgrades: Vec<Release>,
    pub settings: Settings,
}

#[async_trait]
impl Provider for Native {
    fn lacks(&self, requirement: Requirement) -> Option<&'static str> {
        match requirement {
            Requirement::Pods => Some("Pods do not run on a native cluster"),
            Requirement::Controllers if !self.settings.controllers => Some("this column has `controllers: false`"),
            Requirement::Controllers
                if !self.releases().all(|release| release.provides(Program::KubeControllerManager)) =>
            {
                Some("the source of this version has no kube-controller-manager")
            }
            Requirement::Controllers | Requirement::Restart | Requirement::Webhooks => None,
        }
    }

    fn recipe(&self) -> Option<Recipe> {
        let (load_images, kind, k3s, existing) = Default::default();
        let settings = Settings { load_images, kind, k3s, existing, ..self.settings.clone() };
        Some(Recipe::Native { release: self.release.clone(), upgrades: self.upgrades.clone(), settings })
    }

    async fn prepare(&self) -> Result<(), Fault> {
        try_join_all(self.releases().map(|release| self.store.programs(release))).await.map(drop)
    }

    async fn programs(&self) -> Result<Vec<PathBuf>, Fault> {
        let programs = self.store.programs(self.upgrades.last().unwrap_or(&self.release)).await?;
        [Program::Etcd, Program::KubeApiserver]
            .into_iter()
            .map(|program| programs.path(program).map(Path::to_owned))
            .collect()
    }

    async fn start(&self, site: &Site) -> Result<Arc<dyn Cluster>, Fault> {
        let mut settings =
            Settings { controllers: self.lacks(Requirement::Controllers).is_none(), ..self.settings.clone() };
        if site.bare {
            flags::as_envtest(&mut settings);
        }
        let first = self.store.programs(&self.release).await?;
        let mut path = Vec::new();
        for release in self.releases() {
            let mut settings = settings.clone();
            if !release.version.before(32) && !reports_watch_progress(first.path(Program::Etcd)?).await? {
                // Otherwise even a plain watch with bookmarks is served as a streaming list, which fails over such an etcd.
                settings.feature_gates.entry("WatchList".into()).or_insert(false);
            }
            path.push(Edition { version: release.version, programs: self.store.programs(release).await?, settings });
        }
        Ok(Arc::new(Plane::boot(path, site).await?))
    }
}

impl Native {
    fn releases(&self) -> impl Iterator<Item = &Release> {
        [&self.release].into_iter().chain(&self.upgrades)
    }
}

/// The apiserver relies on it from etcd 3.4.31 and 3.5.13.
async fn reports_watch_progress(etcd: &Path) -> Result<bool, Fault> {
    let printed = run_tool(Command::new(etcd).arg("--version").env_clear(), Duration::from_secs(60)).await?;
    let version = printed.lines().next().and_then(|line| line.rsplit(' ').next()).unwrap_or_default();
    let numbers: Vec<u32> = version.split('.').map_while(|number| number.parse().ok()).collect();
    Ok(!matches!(numbers[..], [3, ..=3, _] | [3, 4, ..=30] | [3, 5, ..=12]))
}
