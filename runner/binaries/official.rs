//! The Kubernetes project's own downloads, with etcd and Chainsaw from their GitHub releases.

use std::sync::Arc;

use async_trait::async_trait;
use futures::future::try_join_all;
use url::Url;

use super::{
    Platform, Program,
    artifact::{Artifact, FileName, PinnedTool},
    download::{Downloader, join},
    etcd::releases_for,
    source::{Etcd, Listing, Source},
};
use crate::model::{Fault, Minor, Version};

const KUBERNETES_SITE: &str = "https://dl.k8s.io/";
const GITHUB: &str = "https://github.com/";

pub(super) struct Official {
    pub mirror: Option<Url>,
    pub platform: Platform,
    pub downloader: Arc<Downloader>,
}

impl Official {
    fn release_url(&self, path: &str) -> Result<Url, Fault> {
        join(self.mirror.as_ref().map_or(KUBERNETES_SITE, Url::as_str), &format!("release/{path}"))
    }

    fn program_url(&self, version: &str, file: &str) -> Result<Url, Fault> {
        let Platform { os, arch } = self.platform;
        self.release_url(&format!("v{version}/bin/{os}/{arch}/{file}"))
    }

    fn etcd_url(&self, etcd_version: &str, file: &str) -> Result<Url, Fault> {
        self.github_url("etcd-io/etcd", &format!("v{etcd_version}"), file)
    }

    fn chainsaw_url(&self, version: &str, file: &str) -> Result<Url, Fault> {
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
            .required_text(&self.program_url(&version.to_string(), &format!("{program}.sha256"))?)
            .await?;
        Artifact::new(program.name(), &format!("sha256:{}", first_word(&sum)), &[program])
    }

    pub async fn chainsaw(&self, version: &str) -> Result<Artifact, Fault> {
        let file = format!("chainsaw_{}_{}.tar.gz", self.platform.os, self.platform.arch);
        let sums = self.downloader.required_text(&self.chainsaw_url(version, "checksums.txt")?).await?;
        listed(&sums, &file, Program::Chainsaw)
    }
}

#[async_trait]
impl Source for Official {
    /// The site has no listing, but it marks each minor's newest patch. Its servers are for Linux alone.
    async fn list(&self) -> Result<Listing, Fault> {
        if self.platform.is_macos() {
            return Ok(Listing::default());
        }
        let newest = marked_version(&self.downloader.required_text(&self.release_url("stable.txt")?).await?)?;
        let minors = (Minor::OLDEST.0..newest.minor.0).map(|minor| self.newest_patch(Minor(minor)));
        let patches = |last: Version| (0..=last.patch).map(move |patch| Version { patch, ..last });
        let newest_patches = try_join_all(minors).await?.into_iter().flatten().chain([newest]);
        Ok(Listing { versions: newest_patches.flat_map(patches).collect(), lacks_etcd: false })
    }

    async fn servers(&self, version: Version) -> Result<Vec<Artifact>, Fault> {
        let programs = [Program::KubeApiserver, Program::KubeControllerManager];
        try_join_all(programs.map(|program| self.program(version, program))).await
    }

    async fn etcd(&self, minor: Minor) -> Result<Option<Etcd>, Fault> {
        let extension = if self.platform.is_macos() { "zip" } else { "tar.gz" };
        for version in releases_for(minor) {
            if let Some(sums) = self.downloader.text(&self.etcd_url(version, "SHA256SUMS")?).await? {
                let package = listed(&sums, &format!("etcd-v{version}-{}.{extension}", self.platform), Program::Etcd)?;
                return Ok(Some(Etcd { package, is_supported: true }));
            }
        }
        Ok(None)
    }

    async fn kubectl(&self, minor: Minor) -> Result<Option<PinnedTool>, Fault> {
        let Some(version) = self.newest_patch(minor).await? else { return Ok(None) };
        Ok(Some(PinnedTool { version: version.to_string(), package: self.program(version, Program::Kubectl).await? }))
    }

    fn url(&self, version: &str, file: &FileName) -> Result<Url, Fault> {
        let file = file.as_str();
        match file.strip_prefix("etcd-v").and_then(|rest| rest.split('-').next()) {
            Some(etcd_version) => self.etcd_url(etcd_version, file),
            None if file.starts_with("chainsaw_") => self.chainsaw_url(version, file),
            None => self.program_url(version, file),
        }
    }
}

/// An archive, by its line in a release's list of checksums.
fn listed(sums: &str, file: &str, program: Program) -> Result<Artifact, Fault> {
    let line = sums.lines().find(|line| line.trim_end().ends_with(file));
    let line =
        line.ok_or_else(|| Fault::bad_reply(format!("the checksums of {program}'s release do not list {file}")))?;
    Artifact::new(file, &format!("sha256:{}", first_word(line)), &[program])
}

fn marked_version(marker: &str) -> Result<Version, Fault> {
    marker
        .parse()
        .map_err(|_| Fault::bad_reply("a release marker of the official source does not hold a version"))
}

fn first_word(text: &str) -> &str {
    text.split_whitespace().next().unwrap_or_default()
}
