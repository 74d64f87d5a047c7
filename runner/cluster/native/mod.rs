//! etcd, kube-apiserver and kube-controller-manager as child processes.

mod credentials;
mod flags;
mod plane;
mod server;

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use async_trait::async_trait;

use super::{Cluster, Provider, Site};
use crate::{
    binaries::{Program, Release, Store},
    config::matrix::Settings,
    fault::Fault,
    suite::Requirement,
};

pub struct Native {
    pub store: Arc<Store>,
    pub release: Release,
    pub settings: Settings,
}

#[async_trait]
impl Provider for Native {
    fn lacks(&self, requirement: Requirement) -> Option<&'static str> {
        match requirement {
            Requirement::Pods => Some("Pods do not run on a native cluster"),
            Requirement::Controllers if !self.settings.controllers => Some("this column has `controllers: false`"),
            Requirement::Controllers if !self.release.provides(Program::KubeControllerManager) => {
                Some("the source of this version has no kube-controller-manager")
            }
            Requirement::Controllers | Requirement::Restart | Requirement::Webhooks => None,
        }
    }

    async fn prepare(&self) -> Result<(), Fault> {
        self.store.programs(&self.release).await.map(drop)
    }

    async fn programs(&self) -> Result<Vec<PathBuf>, Fault> {
        let programs = self.store.programs(&self.release).await?;
        [Program::Etcd, Program::KubeApiserver]
            .into_iter()
            .map(|program| programs.path(program).map(Path::to_owned))
            .collect()
    }

    async fn start(&self, site: &Site) -> Result<Arc<dyn Cluster>, Fault> {
        let settings =
            Settings { controllers: self.lacks(Requirement::Controllers).is_none(), ..self.settings.clone() };
        let programs = self.store.programs(&self.release).await?;
        Ok(Arc::new(plane::Plane::boot(self.release.version, programs, settings, site).await?))
    }
}
