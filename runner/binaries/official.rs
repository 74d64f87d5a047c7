//! The Kubernetes project's own downloads, with etcd and Chainsaw from their GitHub releases.

use std::sync::Arc;

use async_trait::async_trait;
use futures::future::try_join_all;
use url::Url;

use super::{
    Program,
    artifact::{Artifact, FileName},
    download::{Downloader, join},
    platform,
    source::Source,
};
use crate::model::{Fault, Minor, Version};

const KUBERNETES_SITE: &str = "https://dl.k8s.io/";
const GITHUB: &str = "https://github.com/";
const ETCD_VERSION: &str = "v3.5.21";

pub(super) struct Official {
    pub mirror: Option<Url>,
    pub downloader: Arc<Downloader>,
}

impl Official {
    fn release_url(&self, path: &str) -> Result<Url, Fault> {
        join(self.mirror.as_ref().map_or(KUBERNETES_SITE, Url::as_str), &format!("release/{path}"))
    }

    fn program_url(&self, version: Version, file: &str) -> Result<Url, Fault> {
        self.release_url(&format!("v{version}/bin/{}/{}/{file}", platform::os(), platform::arch()))
    }

    fn etcd_url(&self, etcd_version: &str, file: &str) -> Result<Url, Fault> {
        self.github_url("etcd-io/etcd", etcd_version, file)
    }

    pub fn chainsaw_url(&self, version: &str, file: &str) -> Result<Url, Fault> {
        self.github_url("kyverno/chainsaw", &format!("v{version}"), file)
    }

    fn github_url(&self, repository: &str, tag: &str, file: &str) -> Result<Url, Fault> {
        let site = self.mirror.as_ref().map_or(GITHUB, Url::as_str);
        join(site, &format!("{repository}/releases/download/{tag}/{file}"))
    }

    async fn newest_patch(&self, minor: Minor) -> Result<Option<Version>, Fault> {
        let marker = self.downloader.text(&self.release_url(&format!("stable-{minor}.txt"))?).await?;
        marker.as_deref().map(marked_version).transpose()
    }

    pub async fn program(&self, version: Version, program: Program) -> Result<Artifact, Fault> {
        let sum = self
            .downloader
            .required_text(&self.program_url(version, &format!("{program}.sha256"))?)
            .await?;
        Artifact::new(program.name(), &format!("sha256:{}", first_word(&sum)), &[program])
    }

    async fn etcd(&self) -> Result<Artifact, Fault> {
        let file = format!("etcd-{ETCD_VERSION}-{}.tar.gz", platform::name());
        self.listed(&self.etcd_url(ETCD_VERSION, "SHA256SUMS")?, &file, Program::Etcd).await
    }

    pub async fn chainsaw(&self, version: &str) -> Result<Artifact, Fault> {
        let file = format!("chainsaw_{}_{}.tar.gz", platform::os(), platform::arch());
        self.listed(&self.chainsaw_url(version, "checksums.txt")?, &file, Program::Chainsaw).await
    }

    /// An archive, by its line in a release's list of checksums.
    async fn listed(&self, sums: &Url, file: &str, program: Program) -> Result<Artifact, Fault> {
        let sums = self.downloader.required_text(sums).await?;
        let line = sums.lines().find(|line| line.trim_end().ends_with(file));
        let line =
            line.ok_or_else(|| Fault::bad_reply(format!("the checksums of {program}'s release do not list {file}")))?;
        Artifact::new(file, &format!("sha256:{}", first_word(line)), &[program])
    }
}

#[async_trait]
impl Source for Official {
    /// The site has no listing, but it marks each minor's newest patch.
    async fn versions(&self) -> Result<Vec<Version>, Fault> {
        let newest = marked_version(&self.downloader.required_text(&self.release_url("stable.txt")?).await?)?;
        let minors = (Minor::OLDEST.0..newest.minor.0).map(|minor| self.newest_patch(Minor(minor)));
        let patches = |last: Version| (0..=last.patch).map(move |patch| Version { patch, ..last });
        Ok(try_join_all(minors)
            .await?
            .into_iter()
            .flatten()
            .chain([newest])
            .flat_map(patches)
            .collect())
    }

    async fn artifacts(&self, version: Version) -> Result<Vec<Artifact>, Fault> {
        let apiserver = self.program(version, Program::KubeApiserver);
        let controllers = self.program(version, Program::KubeControllerManager);
        tokio::try_join!(apiserver, controllers, self.etcd()).map(|files| <[_; 3]>::from(files).to_vec())
    }

    fn url(&self, version: Version, file: &FileName) -> Result<Url, Fault> {
        match file.as_str().strip_prefix("etcd-").and_then(|rest| rest.split('-').next()) {
            Some(etcd_version) => self.etcd_url(etcd_version, file.as_str()),
            None => self.program_url(version, file.as_str()),
        }
    }
}

fn marked_version(marker: &str) -> Result<Version, Fault> {
    marker
        .parse()
        .map_err(|_| Fault::bad_reply("a release marker of the official source does not hold a version"))
}

fn first_word(text: &str) -> &str {
    text.split_whitespace().next().unwrap_or_default()
}
