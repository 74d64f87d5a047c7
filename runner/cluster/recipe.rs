//! A provider as data, so that another process can start the same clusters.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{
    Native, Provider,
    container::Host,
    k3s::K3s,
    kind::{Kind, KindConfig},
};
use crate::{
    binaries::{Release, Store, Tool},
    config::{Version, matrix::Settings, providers::Image},
};

#[derive(Serialize, Deserialize)]
pub enum Recipe {
    Native { release: Release, upgrades: Vec<Release>, settings: Settings },
    K3s { version: Version, image: Image, settings: Settings },
    Kind { tool: Tool, version: Version, image: Image, config: KindConfig, load_images: Vec<Image> },
}

impl Recipe {
    pub fn provider(self, store: Arc<Store>) -> Box<dyn Provider> {
        match self {
            Self::Native { release, upgrades, settings } => Box::new(Native { store, release, upgrades, settings }),
            Self::K3s { version, image, settings } => {
                Box::new(K3s { host: Host::new(store, settings.load_images.clone()), version, image, settings })
            }
            Self::Kind { tool, version, image, config, load_images } => {
                Box::new(Kind { host: Host::new(store, load_images), tool, version, image, config })
            }
        }
    }

    /// Why a cluster that was started earlier would not be the same as a new one.
    pub fn goes_stale(&self) -> Option<&'static str> {
        match self {
            Self::Native { upgrades, .. } => (!upgrades.is_empty()).then_some("an upgrade cannot be undone"),
            Self::K3s { settings: Settings { load_images, .. }, .. } | Self::Kind { load_images, .. } => {
                (!load_images.is_empty()).then_some("the images that it loads may be rebuilt")
            }
        }
    }
}
