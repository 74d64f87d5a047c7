use std::collections::BTreeSet;

use async_trait::async_trait;
use url::Url;

use super::artifact::{Artifact, FileName, PinnedTool};
use crate::model::{Fault, Minor, Version};

/// The control planes that a source has for this platform.
#[derive(Clone, Default)]
pub(super) struct Offers {
    pub versions: BTreeSet<Version>,
    pub lacks_etcd: bool,
    /// Set if the source could not be asked, and so may have more.
    pub unreachable: Option<Fault>,
}

impl Offers {
    pub fn of(versions: impl IntoIterator<Item = Version>) -> Self {
        Self { versions: versions.into_iter().collect(), ..Self::default() }
    }
}

/// A site with programs to download.
#[async_trait]
pub(super) trait RemoteSource: Send + Sync {
    async fn list(&self) -> Result<Offers, Fault>;

    async fn newest_prerelease(&self, minor: Minor) -> Result<Option<Version>, Fault>;

    async fn has_prerelease(&self, version: Version) -> Result<bool, Fault>;

    /// The files with the servers of a listed version. One may hold its etcd too.
    async fn servers(&self, version: Version) -> Result<Vec<Artifact>, Fault>;

    /// The source's best etcd for `minor`.
    async fn etcd(&self, minor: Minor) -> Result<Option<Etcd>, Fault>;

    async fn kubectl(&self, minor: Minor) -> Result<Option<PinnedTool>, Fault>;

    /// Uses no network, so that a locked file needs no index. `version` is that of the release or the tool.
    fn url(&self, version: &str, file: &FileName) -> Result<Url, Fault>;
}

pub(super) struct Etcd {
    pub package: Artifact,
    /// False if this etcd is too old: the release runs on it, but without streaming lists.
    pub is_supported: bool,
}
