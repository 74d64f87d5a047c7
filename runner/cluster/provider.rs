//! What every provider does.

use std::{path::PathBuf, sync::Arc};

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use super::{
    Cluster, Flag, Flags, Image, Native, Profile, Settings,
    container::ContainerHost,
    k3s::K3s,
    kind::{Kind, KindConfig},
};
use crate::{
    binaries::{Release, Store, Tool},
    model::{Capabilities, Fault, Version},
};

/// Starts clusters of one version, with one column's settings.
#[async_trait]
pub trait Provider: Send + Sync {
    /// `bare` is as in [`StartOptions`].
    fn capabilities(&self, bare: bool) -> Capabilities;

    /// `None` if the provider starts nothing, and so has nothing to keep warm.
    fn spec(&self) -> Option<ProviderSpec> {
        None
    }

    fn profile(&self) -> Option<&Profile> {
        None
    }

    /// Downloads whatever `start` needs, so that a download never holds up another cluster's boot.
    async fn prepare(&self) -> Result<(), Fault>;

    /// The local programs that the clusters are made of, for envtest to find.
    async fn programs(&self) -> Result<Vec<PathBuf>, Fault> {
        Ok(Vec::new())
    }

    /// The column's own flags, for an apiserver that envtest starts from [`Self::programs`].
    async fn apiserver_flags(&self) -> Result<Vec<String>, Fault> {
        Ok(Vec::new())
    }

    /// Returns a cluster whose API is ready.
    async fn start(&self, options: &StartOptions) -> Result<Cluster, Fault>;

    /// Removes whatever `start` made outside the scratch directory. Needed even if `start` failed or was cancelled.
    async fn clear(&self, _options: &StartOptions, _keep_logs: bool) -> Result<(), Fault> {
        Ok(())
    }
}

pub struct StartOptions {
    /// Private, and removed after the cluster has stopped.
    pub scratch: PathBuf,
    pub logs: PathBuf,
    /// Asks a native cluster to be as envtest would start it.
    pub bare: bool,
}

/// A provider as data, so that another process can start the same clusters.
#[derive(Clone, Serialize, Deserialize)]
pub enum ProviderSpec {
    Native { release: Release, upgrades: Vec<Release>, settings: Settings },
    K3s { version: Version, image: Image, settings: Settings },
    Kind { tool: Tool, version: Version, image: Image, config: KindConfig, load_images: Vec<Image> },
}

impl ProviderSpec {
    pub fn provider(self, store: Arc<Store>) -> Box<dyn Provider> {
        match self {
            Self::Native { release, upgrades, settings } => Box::new(Native { store, release, upgrades, settings }),
            Self::K3s { version, image, settings } => {
                let host = ContainerHost::new(store, settings.load_images.clone());
                Box::new(K3s { host, version, image, settings })
            }
            Self::Kind { tool, version, image, config, load_images } => {
                Box::new(Kind { host: ContainerHost::new(store, load_images), tool, version, image, config })
            }
        }
    }

    /// The files that the clusters depend on, and whose content the spec does not pin.
    pub fn local_files(&self) -> Vec<PathBuf> {
        match self {
            Self::Native { release, upgrades, settings } => {
                let Flags { apiserver, controller_manager, etcd, scheduler } = &settings.flags;
                let flags = [apiserver, controller_manager, etcd, scheduler].into_iter().flatten().map(Flag::split);
                // A log is the server's output, and not its input.
                let named = flags.filter(|(name, _)| !name.contains("log")).map(|(_, value)| PathBuf::from(value));
                let programs = [release].into_iter().chain(upgrades).flat_map(Release::local_programs);
                programs.chain(named.filter(|path| path.is_absolute() && path.is_file())).collect()
            }
            Self::Kind { tool: Tool::Installed(path), .. } => vec![path.clone()],
            Self::Kind { .. } | Self::K3s { .. } => Vec::new(),
        }
    }

    /// Why a cluster that was started earlier would not be the same as a new one.
    pub fn why_not_reusable(&self) -> Option<&'static str> {
        match self {
            Self::Native { upgrades, .. } => (!upgrades.is_empty()).then_some("an upgrade cannot be undone"),
            Self::K3s { settings: Settings { load_images, .. }, .. } | Self::Kind { load_images, .. } => {
                (!load_images.is_empty()).then_some("the images that it loads may be rebuilt")
            }
        }
    }
}
