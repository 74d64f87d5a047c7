//! The conda-forge channel. Its Kubernetes programs need none of their packages' dependencies.

use std::sync::Arc;

use async_trait::async_trait;
use rattler_conda_types::{Channel, ChannelConfig, MatchSpec, Matches};
use url::Url;

use super::{
    Platform, Program,
    artifact::{Artifact, FileName, PinnedTool},
    conda_index::{INDEX, Index, Package},
    download::join,
    etcd::supports,
    source::{Etcd, Offers, RemoteSource},
};
use crate::model::{Fault, FaultContext, Minor, Version};

pub(super) struct CondaForge {
    pub mirror: Option<Url>,
    pub platform: Platform,
    pub index: Index,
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

    /// The newest build that fits a match spec, such as `etcd 3.*`.
    async fn newest_build(&self, spec: &str, provides: &[Program]) -> Result<Option<PinnedTool>, Fault> {
        let spec: MatchSpec = spec.parse().doing(format_args!("read the match spec `{spec}`"))?;
        let packages = self.packages().await?;
        let candidates = packages.iter().filter(|one| spec.matches(&one.record) && one.record.sha256.is_some());
        // `.conda` files unpack many times faster than `.tar.bz2`.
        let best = candidates.max_by_key(|Package { file, record }| {
            (record.version.version(), record.build_number, file.ends_with(".conda"), file)
        });
        let Some(Package { file, record }) = best else { return Ok(None) };
        let checksum = format!("sha256:{}", hex::encode(record.sha256.unwrap_or_default()));
        Ok(Some(PinnedTool { version: record.version.to_string(), package: Artifact::new(file, &checksum, provides)? }))
    }

    /// As [`Self::newest_build`], but downloads the index again if the cached one has no such package.
    pub async fn required(&self, spec: &str, provides: &[Program]) -> Result<PinnedTool, Fault> {
        if let Some(found) = self.newest_build(spec, provides).await? {
            return Ok(found);
        }
        self.index.require_fresh().await;
        let found = self.newest_build(spec, provides).await?;
        found.ok_or_else(|| Fault::unavailable(format!("conda-forge has no suitable {spec} for {}", self.platform)))
    }
}

#[async_trait]
impl RemoteSource for CondaForge {
    async fn list(&self) -> Result<Offers, Fault> {
        let packages = self.packages().await?;
        let servers = packages.iter().filter(|package| package.record.name.as_source() == "kubernetes-server");
        let versions = servers.filter_map(|package| package.record.version.as_str().parse().ok()).collect();
        Ok(Offers { versions, lacks_etcd: self.etcd(Minor::OLDEST).await?.is_none(), unreachable: None })
    }

    async fn newest_prerelease(&self, _: Minor) -> Result<Option<Version>, Fault> {
        Ok(None)
    }

    async fn has_prerelease(&self, _: Version) -> Result<bool, Fault> {
        Ok(false)
    }

    async fn servers(&self, version: Version) -> Result<Vec<Artifact>, Fault> {
        let servers = [Program::KubeApiserver, Program::KubeControllerManager];
        Ok(vec![self.required(&format!("kubernetes-server =={version}"), &servers).await?.package])
    }

    async fn etcd(&self, minor: Minor) -> Result<Option<Etcd>, Fault> {
        let newest = self.newest_build("etcd 3.*", &[Program::Etcd]).await?;
        Ok(newest.map(|PinnedTool { version, package }| Etcd { package, is_supported: supports(minor, &version) }))
    }

    async fn kubectl(&self, minor: Minor) -> Result<Option<PinnedTool>, Fault> {
        self.newest_build(&format!("kubernetes-client {minor}.*"), &[Program::Kubectl]).await
    }

    fn url(&self, _: &str, file: &FileName) -> Result<Url, Fault> {
        self.file_url(file.as_str())
    }
}
