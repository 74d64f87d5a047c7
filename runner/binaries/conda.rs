//! The conda-forge channel. Its Kubernetes programs need none of their packages' dependencies.

use std::{fmt, io, sync::Arc};

use async_trait::async_trait;
use futures::TryStreamExt;
use rattler_conda_types::{Channel, ChannelConfig, Subdir};
use serde::{
    Deserialize, Deserializer,
    de::{IgnoredAny, MapAccess, Visitor},
};
use tokio::sync::OnceCell;
use tokio_util::io::{StreamReader, SyncIoBridge};
use url::Url;

use super::{
    Program,
    artifact::{Artifact, FileName, PinnedTool},
    download::{AttemptError, Downloader, join, not_found},
    source::Source,
};
use crate::{
    model::{Fault, Version},
    results::Progress,
};

const INDEX: &str = "repodata.json.zst";
const SERVER: &str = "kubernetes-server";
const ETCD: &str = "etcd";
const WANTED: [&str; 2] = ["kubernetes-", ETCD];

pub(super) struct CondaForge {
    mirror: Option<Url>,
    downloader: Arc<Downloader>,
    index: OnceCell<Vec<Package>>,
}

struct Package {
    file: String,
    record: Record,
}

#[derive(Deserialize)]
struct Record {
    name: String,
    version: String,
    #[serde(default)]
    build_number: u64,
    sha256: Option<String>,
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
    pub fn new(mirror: Option<Url>, downloader: Arc<Downloader>) -> Self {
        Self { mirror, downloader, index: OnceCell::new() }
    }

    pub fn file_url(&self, file: &str) -> Result<Url, Fault> {
        let channel = match &self.mirror {
            Some(mirror) => Channel::from_url(mirror.clone()),
            None => Channel::from_name("conda-forge", &ChannelConfig::default_with_root_dir("/".into())),
        };
        let platform =
            Subdir::current().ok_or_else(|| Fault::unavailable("conda-forge has no builds for this platform"))?;
        join(channel.platform_url(platform).as_str(), file)
    }

    async fn index(&self) -> Result<&[Package], Fault> {
        let read = || async {
            let url = self.file_url(INDEX)?;
            let index = self.downloader.get(&url, |response| self.read_index(response)).await;
            self.downloader.report(INDEX, Progress::Ended);
            index?.ok_or_else(|| not_found(&url))
        };
        self.index.get_or_try_init(read).await.map(Vec::as_slice)
    }

    /// The index is hundreds of megabytes of JSON, so it is filtered as it arrives.
    async fn read_index(&self, response: reqwest::Response) -> Result<Vec<Package>, AttemptError> {
        let downloader = self.downloader.clone();
        downloader.report(INDEX, Progress::Started { bytes: response.content_length() });
        let chunks = response.bytes_stream().map_err(|error| io::Error::other(error.without_url()));
        let chunks =
            chunks.inspect_ok(move |chunk| downloader.report(INDEX, Progress::Received { bytes: chunk.len() as u64 }));
        let packed = SyncIoBridge::new(StreamReader::new(Box::pin(chunks)));
        let parse = tokio::task::spawn_blocking(move || -> io::Result<Index> {
            Ok(serde_json::from_reader(io::BufReader::with_capacity(1 << 20, zstd::Decoder::new(packed)?))?)
        });
        match parse.await.unwrap_or_else(|stopped| Err(stopped.into())) {
            Ok(index) => Ok(index.bzip2.0.into_iter().chain(index.zstd.0).collect()),
            Err(cause) => Err(AttemptError::transient(cause.to_string())),
        }
    }

    /// The newest build of the newest version of `name` that `accept` takes.
    pub async fn newest(
        &self,
        name: &str,
        accept: impl Fn(&str) -> bool,
        provides: &[Program],
    ) -> Result<PinnedTool, Fault> {
        let packages = self.index().await?.iter();
        let candidates = packages.filter(|package| package.record.name == name && accept(&package.record.version));
        let ranked = candidates.filter_map(|Package { file, record }| {
            Some(Ranked {
                version: record.version.parse().ok()?,
                build_number: record.build_number,
                is_zstd: file.ends_with(".conda"),
                file,
                sha256: record.sha256.as_ref()?,
            })
        });
        let Ranked { version, file, sha256, .. } = ranked
            .max()
            .ok_or_else(|| Fault::unavailable(format!("conda-forge has no suitable {name}")))?;
        Ok(PinnedTool {
            version: version.to_string(),
            package: Artifact::new(file, &format!("sha256:{sha256}"), provides)?,
        })
    }
}

#[async_trait]
impl Source for CondaForge {
    async fn versions(&self) -> Result<Vec<Version>, Fault> {
        let servers = self.index().await?.iter().filter(|package| package.record.name == SERVER);
        Ok(servers.filter_map(|package| package.record.version.parse().ok()).collect())
    }

    async fn artifacts(&self, version: Version) -> Result<Vec<Artifact>, Fault> {
        let servers = [Program::KubeApiserver, Program::KubeControllerManager];
        Ok(vec![
            self.newest(SERVER, |offered| offered.parse() == Ok(version), &servers).await?.package,
            self.newest(ETCD, |offered| offered.starts_with("3."), &[Program::Etcd]).await?.package,
        ])
    }

    fn url(&self, _: Version, file: &FileName) -> Result<Url, Fault> {
        self.file_url(file.as_str())
    }
}

#[derive(Deserialize)]
struct Index {
    #[serde(default, rename = "packages")]
    bzip2: Packages,
    #[serde(default, rename = "packages.conda")]
    zstd: Packages,
}

#[derive(Default)]
struct Packages(Vec<Package>);

impl<'de> Deserialize<'de> for Packages {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self::default())
    }
}

impl<'de> Visitor<'de> for Packages {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("packages by file name")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut packages: A) -> Result<Self, A::Error> {
        while let Some(file) = packages.next_key::<String>()? {
            if WANTED.iter().any(|name| file.starts_with(name)) {
                self.0.push(Package { file, record: packages.next_value()? });
            } else {
                packages.next_value::<IgnoredAny>()?;
            }
        }
        Ok(self)
    }
}
