//! The conda-forge channel. Its Kubernetes programs need none of their packages' dependencies.

use std::sync::Arc;

use async_trait::async_trait;
use rattler_conda_types::{Channel, ChannelConfig};
use url::Url;

use super::{
    Platform, Program,
    artifact::{Artifact, FileName, PinnedTool},
    conda_index::{INDEX, Index, Package},
    download::join,
    etcd::supports,
    source::{Etcd, Listing, Source},
};
use crate::model::{Fault, Minor, Version};

const SERVER: &str = "kubernetes-server";
const ETCD: &str = "etcd";
const KUBECTL: &str = "kubernetes-client";

pub(super) struct CondaForge {
    pub mirror: Option<Url>,
    pub platform: Platform,
    pub index: Index,
}

/// The greatest is the best.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Ranked<'a> {
    version: rattler_conda_types::Version,
    build_number: u64,
    /// `.conda` files unpack many times faster than `.tar.bz2`.
    is_zstd: bool,
    file: &'a str,
    sha256: &'a str,
}

impl CondaForge {
    fn file_url(&self, file: &str) -> Result<Url, Fault> {
        let channel = match &self.mirror {
            Some(mirror) => Channel::from_url(mirror.clone()),
            None => Channel::from_name("conda-forge", &ChannelConfig::default_with_root_dir("/".into())),
        };
        let subdir = (self.platform.conda_subdir())
            .ok_or_else(|| Fault::unavailable("conda-forge has no builds for this platform"))?;
        join(channel.base_url.as_str(), &format!("{subdir}/{file}"))
    }

    async fn packages(&self) -> Result<Arc<[Package]>, Fault> {
        self.index.packages(&self.file_url(INDEX)?).await
    }

    /// The newest build of the newest version of `name` that `accept` takes.
    pub async fn newest(
        &self,
        name: &str,
        accept: impl Fn(&str) -> bool,
        provides: &[Program],
    ) -> Result<Option<PinnedTool>, Fault> {
        let packages = self.packages().await?;
        let candidates = packages
            .iter()
            .filter(|package| package.record.name == name && accept(&package.record.version));
        let ranked = candidates.filter_map(|Package { file, record }| {
            Some(Ranked {
                version: record.version.parse().ok()?,
                build_number: record.build_number,
                is_zstd: file.ends_with(".conda"),
                file,
                sha256: record.sha256.as_ref()?,
            })
        });
        let Some(Ranked { version, file, sha256, .. }) = ranked.max() else { return Ok(None) };
        let package = Artifact::new(file, &format!("sha256:{sha256}"), provides)?;
        Ok(Some(PinnedTool { version: version.to_string(), package }))
    }

    /// The same, where it is expected to be there, and so may be newer than the cached index.
    pub async fn required(
        &self,
        name: &str,
        accept: impl Fn(&str) -> bool,
        provides: &[Program],
    ) -> Result<PinnedTool, Fault> {
        if let Some(found) = self.newest(name, &accept, provides).await? {
            return Ok(found);
        }
        self.index.distrust_cache().await;
        let found = self.newest(name, accept, provides).await?;
        found.ok_or_else(|| Fault::unavailable(format!("conda-forge has no suitable {name} for {}", self.platform)))
    }
}

#[async_trait]
impl Source for CondaForge {
    async fn list(&self) -> Result<Listing, Fault> {
        let packages = self.packages().await?;
        let servers = packages.iter().filter(|package| package.record.name == SERVER);
        Ok(Listing {
            versions: servers.filter_map(|package| package.record.version.parse().ok()).collect(),
            lacks_etcd: self.etcd(Minor::OLDEST).await?.is_none(),
        })
    }

    async fn servers(&self, version: Version) -> Result<Vec<Artifact>, Fault> {
        let servers = [Program::KubeApiserver, Program::KubeControllerManager];
        Ok(vec![self.required(SERVER, |offered| offered.parse() == Ok(version), &servers).await?.package])
    }

    async fn etcd(&self, minor: Minor) -> Result<Option<Etcd>, Fault> {
        let newest = self.newest(ETCD, |offered| offered.starts_with("3."), &[Program::Etcd]).await?;
        Ok(newest.map(|PinnedTool { version, package }| Etcd { package, is_supported: supports(minor, &version) }))
    }

    async fn kubectl(&self, minor: Minor) -> Result<Option<PinnedTool>, Fault> {
        let fits = |offered: &str| offered.parse().is_ok_and(|offered: Version| offered.minor == minor);
        self.newest(KUBECTL, fits, &[Program::Kubectl]).await
    }

    fn url(&self, _: &str, file: &FileName) -> Result<Url, Fault> {
        self.file_url(file.as_str())
    }
}
