use async_trait::async_trait;
use url::Url;

use super::artifact::{Artifact, FileName};
use crate::model::{Fault, Version};

/// A site that has control planes for this platform.
#[async_trait]
pub(super) trait Source: Send + Sync {
    async fn versions(&self) -> Result<Vec<Version>, Fault>;

    /// The files that make up one of [`Self::versions`].
    async fn artifacts(&self, version: Version) -> Result<Vec<Artifact>, Fault>;

    /// Uses no network, so that a locked file needs no index.
    fn url(&self, version: Version, file: &FileName) -> Result<Url, Fault>;
}
