//! What one column needs from the container engine.

use std::sync::Arc;

use tokio::sync::{Mutex, OnceCell};

use super::{Claim, ContainerEngine};
use crate::{binaries::Store, cluster::Image, model::Fault, results::Progress};

pub struct ContainerHost {
    pub store: Arc<Store>,
    pub load_images: Vec<Image>,
    engine: OnceCell<ContainerEngine>,
    /// Held from before a cluster's first container is made until it is cleared.
    claim: Mutex<Option<Claim>>,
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
    pub async fn get_images(&self, engine: &ContainerEngine, node: &Image, key: &str) -> Result<(), Fault> {
        for image in &self.load_images {
            if !engine.has(image).await {
                return Err(Fault::unavailable(format!(
                    "{} has no image {image}, which `loadImages` names; build or pull it first",
                    engine.runtime
                )));
            }
        }
        if engine.has(node).await {
            return Ok(());
        }
        if self.store.offline {
            return Err(Fault::unavailable(format!("{} has no image {node}, and --offline is set", engine.runtime)));
        }
        self.store.report_download(node.as_str(), Progress::Started { bytes: None });
        let pulled = engine.pull(node, key).await;
        self.store.report_download(node.as_str(), Progress::Ended);
        pulled
    }

    /// Gives the new cluster's name.
    pub async fn claim(&self, engine: &ContainerEngine, label: &str) -> Result<String, Fault> {
        let claim = Claim::new(self.store.cache_dir(), engine.runtime, label)?;
        Ok(self.claim.lock().await.insert(claim).name().to_owned())
    }

    pub async fn containers(&self) -> Result<Vec<String>, Fault> {
        match &*self.claim.lock().await {
            Some(claim) => claim.containers().await,
            None => Ok(Vec::new()),
        }
    }

    pub async fn take_claim(&self) -> Option<Claim> {
        self.claim.lock().await.take()
    }
}
