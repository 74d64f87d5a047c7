use std::collections::BTreeSet;

use async_trait::async_trait;
use url::Url;

use super::artifact::{Artifact, FileName, PinnedTool};
use crate::model::{Fault, Minor, Version};

/// The control planes that a source has for this platform.
#[derive(Clone, Default)]
pub(super) struct Listing {
    pub versions: BTreeSet<Version>,
    pub lacks_etcd: bool,
}

/// A site with programs to download.
#[async_trait]
pub(super) trait Source: Send + Sync {
    async fn list(&self) -> Result<Listing, Fault>;

    /// The files with the servers of a listed version. One may hold its etcd too.
    async fn servers(&self, version: Version) -> Result<Vec<Artifact>, Fault>;

    /// Its best etcd for `minor`.
    async fn etcd(&self, minor: Minor) -> Result<Option<Etcd>, Fault>;

    async fn kubectl(&self, minor: Minor) -> Result<Option<PinnedTool>, Fault>;

    /// Uses no network, so that a locked file needs no index. `version` is that of the release or the tool.
    fn url(&self, version: &str, file: &FileName) -> Result<Url, Fault>;
}

pub(super) struct Etcd {
    pub package: Artifact,
    /// False if it only comes near: the release works over it, but with less.
    pub is_supported: bool,
}
