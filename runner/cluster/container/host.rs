//! What one column needs from the container engine.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::OnceCell;

use super::{Claim, ContainerEngine};
use crate::{binaries::Store, cluster::Image, model::Fault, results::DownloadProgress};

pub struct ContainerHost {
    pub store: Arc<Store>,
    pub load_images: Vec<Image>,
    engine: OnceCell<ContainerEngine>,
    /// Held from before a cluster's first container is made until it is cleared.
    claim: Mutex<Option<Arc<Claim>>>,
}

impl ContainerHost {
    pub fn new(store: Arc<Store>, load_images: Vec<Image>) -> Self {
        Self { store, load_images, engine: OnceCell::new(), claim: Mutex::default() }
    }

    pub async fn engine(
        &self,
        find: impl Future<Output = Result<ContainerEngine, Fault>>,
    ) -> Result<&ContainerEngine, Fault> {
        self.engine.get_or_try_init(|| find).await
    }

    /// Pulls the node image if it is missing, and makes sure that the images to load are there.
    pub async fn ensure_images(&self, engine: &ContainerEngine, node: &Image, key: &str) -> Result<(), Fault> {
        let runtime = engine.runtime;
        for image in &self.load_images {
            if !engine.has_image(image).await {
                let message = format!("{runtime} has no image {image}, which `loadImages` names");
                return Err(Fault::unavailable(message).remedy("build or pull it first"));
            }
        }
        if engine.has_image(node).await {
            return Ok(());
        }
        if self.store.offline {
            return Err(Fault::unavailable(format!("{runtime} has no image {node}, and --offline is set")));
        }
        self.store.report_download(node.as_str(), DownloadProgress::Started { bytes: None });
        let pulled = engine.pull(node, key).await;
        self.store.report_download(node.as_str(), DownloadProgress::Ended);
        pulled
    }

    /// Names and records a new cluster.
    pub fn claim(&self, engine: &ContainerEngine, label: &str) -> Result<Arc<Claim>, Fault> {
        let claim = Claim::new(self.store.cache_dir(), engine.runtime, label)?;
        Ok(self.claim.lock().insert(Arc::new(claim)).clone())
    }

    pub fn take_claim(&self) -> Option<Arc<Claim>> {
        self.claim.lock().take()
    }
}
