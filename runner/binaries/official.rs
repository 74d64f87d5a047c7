//! The Kubernetes project's own downloads and helm's, with etcd and Chainsaw from their GitHub releases.

use std::sync::Arc;

use async_trait::async_trait;
use futures::future::try_join_all;
use itertools::Itertools;
use url::Url;

use super::{
    Platform, Program,
    artifact::{Artifact, FileName, PinnedTool},
    download::{Downloader, join},
    etcd::releases_for,
    source::{Etcd, Offers, RemoteSource},
};
use crate::model::{Fault, Minor, Version};

const KUBERNETES_SITE: &str = "https://dl.k8s.io/";
const HELM_SITE: &str = "https://get.helm.sh/";
const GITHUB: &str = "https://github.com/";
/// More than any minor of helm has had.
const HELM_PATCHES: u16 = 10;
const ETCD: &str = "etcd-io/etcd";
const CHAINSAW: &str = "kyverno/chainsaw";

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

    fn github_url(&self, repository: &str, version: &str, file: &str) -> Result<Url, Fault> {
        let site = self.mirror.as_ref().map_or(GITHUB, Url::as_str);
        join(site, &format!("{repository}/releases/download/v{version}/{file}"))
    }

    fn helm_url(&self, file: &str) -> Result<Url, Fault> {
        match &self.mirror {
            Some(mirror) => join(mirror.as_str(), &format!("helm/{file}")),
            None => join(HELM_SITE, file),
        }
    }

    /// The newest helm whose version starts with `numbers`. The site marks the newest release of each major alone.
    pub async fn helm(&self, numbers: &[u16]) -> Result<Option<PinnedTool>, Fault> {
        match numbers {
            [] | [_] => {
                let marker = self.helm_url(&format!("helm{}-latest-version", numbers.iter().join("")))?;
                let Some(tag) = self.downloader.text(&marker).await? else { return Ok(None) };
                self.helm_release(first_word(&tag).trim_start_matches('v').to_owned()).await
            }
            [major, minor] => {
                let mut newest = None;
                // A gap does not end the search, since a mirror may hold only some.
                for patch in 0..HELM_PATCHES {
                    newest = self.helm_release(format!("{major}.{minor}.{patch}")).await?.or(newest);
                }
                Ok(newest)
            }
            _ => self.helm_release(numbers.iter().join(".")).await,
        }
    }

    async fn helm_release(&self, version: String) -> Result<Option<PinnedTool>, Fault> {
        let file = format!("helm-v{version}-{}.tar.gz", self.platform);
        let Some(sum) = self.downloader.text(&self.helm_url(&format!("{file}.sha256"))?).await? else {
            return Ok(None);
        };
        let package = Artifact::new(&file, &format!("sha256:{}", first_word(&sum)), &[Program::Helm])?;
        Ok(Some(PinnedTool { version, package }))
    }

    async fn newest_patch(&self, minor: Minor) -> Result<Option<Version>, Fault> {
        let marker = self.downloader.text(&self.release_url(&format!("stable-{minor}.txt"))?).await?;
        marker.as_deref().map(parse_marker).transpose()
    }

    pub async fn program(&self, version: Version, program: Program) -> Result<Artifact, Fault> {
        let url = self.program_url(&version.to_string(), &format!("{program}.sha256"))?;
        let sum = self.downloader.required_text(&url).await?;
        Artifact::new(program.name(), &format!("sha256:{}", first_word(&sum)), &[program])
    }

    pub async fn chainsaw(&self, version: &str) -> Result<Artifact, Fault> {
        let file = format!("chainsaw_{}_{}.tar.gz", self.platform.os, self.platform.arch);
        let url = self.github_url(CHAINSAW, version, "checksums.txt")?;
        let sums = self.downloader.required_text(&url).await?;
        archive_in(&sums, &file, Program::Chainsaw)
    }
}

#[async_trait]
impl RemoteSource for Official {
    /// The site has no listing, but it marks each minor's newest patch. Its servers are for Linux alone.
    async fn list(&self) -> Result<Offers, Fault> {
        if self.platform.is_macos() {
            return Ok(Offers::default());
        }
        let newest = parse_marker(&self.downloader.required_text(&self.release_url("stable.txt")?).await?)?;
        let minors = (Minor::OLDEST.0..newest.minor.0).map(|minor| self.newest_patch(Minor(minor)));
        let patches = |last: Version| (0..=last.patch).map(move |patch| Version::new(last.minor.0, patch));
        let newest_patches = try_join_all(minors).await?.into_iter().flatten().chain([newest]);
        Ok(Offers::of(newest_patches.flat_map(patches)))
    }

    /// Not by `latest.txt`: the first alpha of the minor after is tagged with the coming one's first release candidate.
    async fn newest_prerelease(&self, minor: Minor) -> Result<Option<Version>, Fault> {
        let marker = self.release_url(&format!("latest-{minor}.txt"))?;
        let marker = if self.platform.is_macos() { None } else { self.downloader.text(&marker).await? };
        Ok(marker.as_deref().map(parse_marker).transpose()?.filter(|version| version.is_prerelease()))
    }

    async fn has_prerelease(&self, version: Version) -> Result<bool, Fault> {
        let url = self.program_url(&version.to_string(), "kube-apiserver.sha256")?;
        Ok(self.downloader.text(&url).await?.is_some())
    }

    async fn servers(&self, version: Version) -> Result<Vec<Artifact>, Fault> {
        let programs = [Program::KubeApiserver, Program::KubeControllerManager];
        try_join_all(programs.map(|program| self.program(version, program))).await
    }

    async fn etcd(&self, minor: Minor) -> Result<Option<Etcd>, Fault> {
        let extension = if self.platform.is_macos() { "zip" } else { "tar.gz" };
        for version in releases_for(minor) {
            if let Some(sums) = self.downloader.text(&self.github_url(ETCD, version, "SHA256SUMS")?).await? {
                let package =
                    archive_in(&sums, &format!("etcd-v{version}-{}.{extension}", self.platform), Program::Etcd)?;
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
            Some(etcd_version) => self.github_url(ETCD, etcd_version, file),
            None if file.starts_with("chainsaw_") => self.github_url(CHAINSAW, version, file),
            None if file.starts_with("helm-") => self.helm_url(file),
            None => self.program_url(version, file),
        }
    }
}

/// An archive, by its line in a release's list of checksums.
fn archive_in(sums: &str, file: &str, program: Program) -> Result<Artifact, Fault> {
    let line = sums.lines().find(|line| line.trim_end().ends_with(file));
    let line =
        line.ok_or_else(|| Fault::bad_reply(format!("the checksums of {program}'s release do not list {file}")))?;
    Artifact::new(file, &format!("sha256:{}", first_word(line)), &[program])
}

fn parse_marker(marker: &str) -> Result<Version, Fault> {
    let message = "a release marker of the official source does not hold a version";
    marker.parse().map_err(|_| Fault::bad_reply(message))
}

fn first_word(text: &str) -> &str {
    text.split_whitespace().next().unwrap_or_default()
}
