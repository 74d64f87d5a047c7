//! The archives that controller-tools publishes for envtest. They have macOS builds, but no controller-manager.

use std::{collections::BTreeMap, sync::Arc};

use async_trait::async_trait;
use serde::Deserialize;
use tokio::sync::OnceCell;
use url::Url;

use super::{
    Program,
    artifact::{Artifact, FileName},
    download::{Downloader, join},
    platform,
    source::Source,
};
use crate::{
    input::Document,
    model::{Doing, Fault, Version},
};

const INDEX: &str = "envtest-releases.yaml";
const INDEX_SITE: &str = "https://raw.githubusercontent.com/kubernetes-sigs/controller-tools/HEAD/";
const ARCHIVE_SITE: &str = "https://github.com/kubernetes-sigs/controller-tools/releases/download/";

pub(super) struct Envtest {
    mirror: Option<Url>,
    downloader: Arc<Downloader>,
    index: OnceCell<Index>,
}

#[derive(Default, Deserialize)]
struct Index {
    /// Archives by version and file name.
    releases: BTreeMap<String, BTreeMap<String, Archive>>,
}

#[derive(Deserialize)]
struct Archive {
    hash: String,
}

impl Envtest {
    pub fn new(mirror: Option<Url>, downloader: Arc<Downloader>) -> Self {
        Self { mirror, downloader, index: OnceCell::new() }
    }

    async fn index(&self) -> Result<&Index, Fault> {
        let read = || async {
            let url = join(self.mirror.as_ref().map_or(INDEX_SITE, Url::as_str), INDEX)?;
            let text = self.downloader.required_text(&url).await?;
            Ok(Document::new(INDEX, &text).parse().doing("read envtest's index")?.unwrap_or_default())
        };
        self.index.get_or_try_init(read).await
    }
}

impl Index {
    fn archive(&self, version: Version) -> Option<(&String, &Archive)> {
        let file = format!("envtest-v{version}-{}.tar.gz", platform::name());
        self.releases.get(&format!("v{version}"))?.get_key_value(&file)
    }
}

#[async_trait]
impl Source for Envtest {
    async fn versions(&self) -> Result<Vec<Version>, Fault> {
        let index = self.index().await?;
        let listed = index.releases.keys().filter_map(|tag| tag.parse().ok());
        Ok(listed.filter(|version| index.archive(*version).is_some()).collect())
    }

    async fn artifacts(&self, version: Version) -> Result<Vec<Artifact>, Fault> {
        let archive = self.index().await?.archive(version);
        let (file, archive) =
            archive.ok_or_else(|| Fault::unavailable(format!("envtest no longer lists {version}")))?;
        Ok(vec![Artifact::new(file, &format!("sha512:{}", archive.hash), &[Program::Etcd, Program::KubeApiserver])?])
    }

    fn url(&self, version: Version, file: &FileName) -> Result<Url, Fault> {
        join(self.mirror.as_ref().map_or(ARCHIVE_SITE, Url::as_str), &format!("envtest-v{version}/{file}"))
    }
}
