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
    artifact::{Artifact, FileName, PinnedTool, Program},
    download::{Downloader, Progress, Setback, join, not_found},
    source::Source,
};
use crate::{config::Version, fault::Fault};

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

impl CondaForge {
    pub fn new(mirror: Option<Url>, downloader: Arc<Downloader>) -> Self {
        Self { mirror, downloader, index: OnceCell::new() }
    }

    pub fn file_url(&self, file: &str) -> Result<Url, Fault> {
        let channel = match &self.mirror {
            Some(mirror) => Channel::from_url(mirror.clone()),
            None => Channel::from_name("conda-forge", &ChannelConfig::default_with_root_dir("/".into())),
        };
        let platform = Subdir::current().ok_or_else(|| Fault::new("conda-forge has no builds for this platform"))?;
        join(channel.platform_url(platform).as_str(), file)
    }

    async fn index(&self) -> Result<&[Package], Fault> {
        let read = || async {
            let url = self.file_url(INDEX)?;
            let index = self.downloader.get(&url, |response| self.read_index(response)).await;
            (self.downloader.listener)(INDEX, Progress::Ended);
            index?.ok_or_else(|| not_found(&url))
        };
        self.index.get_or_try_init(read).await.map(Vec::as_slice)
    }

    /// The index is hundreds of megabytes of JSON, so it is filtered as it arrives.
    async fn read_index(&self, response: reqwest::Response) -> Result<Vec<Package>, Setback> {
        let listener = self.downloader.listener.clone();
        listener(INDEX, Progress::Started { bytes: response.content_length() });
        let chunks = response.bytes_stream().map_err(|error| io::Error::other(error.without_url()));
        let chunks = chunks.inspect_ok(move |chunk| listener(INDEX, Progress::Received { bytes: chunk.len() as u64 }));
        let packed = SyncIoBridge::new(StreamReader::new(Box::pin(chunks)));
        let parse = tokio::task::spawn_blocking(move || -> io::Result<Index> {
            Ok(serde_json::from_reader(io::BufReader::with_capacity(1 << 20, zstd::Decoder::new(packed)?))?)
        });
        match parse.await.unwrap_or_else(|stopped| Err(stopped.into())) {
            Ok(index) => Ok(index.bzip2.0.into_iter().chain(index.zstd.0).collect()),
            Err(cause) => Err(Setback::passing(cause.to_string())),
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
            let version: rattler_conda_types::Version = record.version.parse().ok()?;
            // `.conda` files unpack many times faster than `.tar.bz2`.
            Some((version, record.build_number, file.ends_with(".conda"), file, record.sha256.as_ref()?))
        });
        let (version, .., file, sha256) =
            ranked.max().ok_or_else(|| Fault::new(format!("conda-forge has no suitable {name}")))?;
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
    bzip2: Wanted,
    #[serde(default, rename = "packages.conda")]
    zstd: Wanted,
}

#[derive(Default)]
struct Wanted(Vec<Package>);

impl<'de> Deserialize<'de> for Wanted {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self::default())
    }
}

impl<'de> Visitor<'de> for Wanted {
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
