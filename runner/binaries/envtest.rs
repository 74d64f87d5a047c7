//! The archives that controller-tools publishes for envtest. They have macOS builds, but no controller-manager.

use std::{collections::BTreeMap, sync::Arc};

use async_trait::async_trait;
use serde::Deserialize;
use tokio::sync::OnceCell;
use url::Url;

use super::{
    Platform, Program,
    artifact::{Artifact, FileName, PinnedTool},
    download::{Downloader, join},
    source::{Etcd, Offers, RemoteSource},
};
use crate::{
    input::Document,
    model::{Fault, FaultContext, Minor, Version},
};

const INDEX: &str = "envtest-releases.yaml";
const INDEX_SITE: &str = "https://raw.githubusercontent.com/kubernetes-sigs/controller-tools/HEAD/";
const ARCHIVE_SITE: &str = "https://github.com/kubernetes-sigs/controller-tools/releases/download/";

pub(super) struct Envtest {
    mirror: Option<Url>,
    platform: Platform,
    downloader: Arc<Downloader>,
    index: OnceCell<Index>,
}

#[derive(Deserialize)]
struct Index {
    /// Archives by version and file name.
    releases: BTreeMap<String, BTreeMap<String, Archive>>,
}

#[derive(Deserialize)]
struct Archive {
    hash: String,
}

impl Envtest {
    pub fn new(mirror: Option<Url>, platform: Platform, downloader: Arc<Downloader>) -> Self {
        Self { mirror, platform, downloader, index: OnceCell::new() }
    }

    async fn index(&self) -> Result<&Index, Fault> {
        let read = || async {
            let url = join(self.mirror.as_ref().map_or(INDEX_SITE, Url::as_str), INDEX)?;
            let text = self.downloader.required_text(&url).await?;
            let index = Document::new(INDEX, &text).parse().doing("read envtest's index")?;
            index.ok_or_else(|| Fault::bad_reply("envtest's index is empty"))
        };
        self.index.get_or_try_init(read).await
    }

    async fn versions(&self) -> Result<impl Iterator<Item = Version>, Fault> {
        let releases = self.index().await?.releases.iter();
        Ok(releases.filter_map(|(tag, files)| tag.parse().ok().filter(|one| files.contains_key(&self.file(*one)))))
    }

    fn file(&self, version: Version) -> String {
        format!("envtest-v{version}-{}.tar.gz", self.platform)
    }

    async fn archive(&self, version: Version, provides: &[Program]) -> Result<Artifact, Fault> {
        let file = self.file(version);
        let releases = &self.index().await?.releases;
        let archive = releases.get(&format!("v{version}")).and_then(|files| files.get(&file));
        let archive = archive.ok_or_else(|| Fault::unavailable(format!("envtest no longer lists {version}")))?;
        Artifact::new(&file, &format!("sha512:{}", archive.hash), provides)
    }
}

#[async_trait]
impl RemoteSource for Envtest {
    async fn list(&self) -> Result<Offers, Fault> {
        Ok(Offers::of(self.versions().await?.filter(|version| !version.is_prerelease())))
    }

    async fn newest_prerelease(&self, minor: Minor) -> Result<Option<Version>, Fault> {
        Ok(self
            .versions()
            .await?
            .filter(|version| version.minor == minor && version.is_prerelease())
            .max())
    }

    async fn has_prerelease(&self, version: Version) -> Result<bool, Fault> {
        Ok(self.versions().await?.any(|own| own == version))
    }

    async fn servers(&self, version: Version) -> Result<Vec<Artifact>, Fault> {
        Ok(vec![self.archive(version, &[Program::Etcd, Program::KubeApiserver]).await?])
    }

    /// The etcd in the archive of the same minor, or else of the next minor on offer.
    async fn etcd(&self, minor: Minor) -> Result<Option<Etcd>, Fault> {
        let versions = self.list().await?.versions;
        let next = versions.iter().map(|version| version.minor).find(|offered| *offered >= minor);
        let Some(version) = versions.into_iter().rfind(|version| Some(version.minor) == next) else { return Ok(None) };
        Ok(Some(Etcd { package: self.archive(version, &[Program::Etcd]).await?, is_supported: true }))
    }

    async fn kubectl(&self, minor: Minor) -> Result<Option<PinnedTool>, Fault> {
        let newest = self.list().await?.versions.into_iter().rfind(|version| version.minor == minor);
        let Some(version) = newest else { return Ok(None) };
        let package = self.archive(version, &[Program::Kubectl]).await?;
        Ok(Some(PinnedTool { version: version.to_string(), package }))
    }

    /// Goes by the version in the file's name, since a release may have its etcd from another's archive.
    fn url(&self, _: &str, file: &FileName) -> Result<Url, Fault> {
        let tag = file.as_str().trim_end_matches(&format!("-{}.tar.gz", self.platform));
        join(self.mirror.as_ref().map_or(ARCHIVE_SITE, Url::as_str), &format!("{tag}/{file}"))
    }
}
