//! The few packages of a conda channel that matter here. Its index is large, so they are kept in the cache for a day.

use serde_json::{Value, json};
use std::{fmt, fs, io, path::PathBuf, sync::Arc, time::Duration};

use futures::TryStreamExt;
use rattler_conda_types::PackageRecord;
use serde::{
    Deserialize, Deserializer, Serialize,
    de::{IgnoredAny, MapAccess, Visitor},
};
use sha2::{Digest, Sha256};
use tokio::sync::Mutex;
use tokio_util::io::{StreamReader, SyncIoBridge};
use url::Url;

use super::download::{AttemptError, Downloader, not_found};
use crate::{host::write_atomically, model::Fault, results::DownloadProgress};

pub(super) const INDEX: &str = "repodata.json.zst";
const PACKAGE_PREFIXES: [&str; 2] = ["kubernetes-", "etcd"];
const MAX_AGE: Duration = Duration::from_secs(24 * 60 * 60);

#[derive(Serialize, Deserialize)]
pub(super) struct Package<Record = PackageRecord> {
    pub file: String,
    pub record: Record,
}

impl Package<Value> {
    /// One odd record must not spoil the index, and a mirror's may leave out the build.
    fn parse(self) -> Option<Package> {
        let mut record = json!({"build": "0", "build_number": 0});
        json_patch::merge(&mut record, &self.record);
        Some(Package { file: self.file, record: serde_json::from_value(record).ok()? })
    }
}

pub(super) struct Index {
    dir: PathBuf,
    downloader: Arc<Downloader>,
    state: Mutex<IndexState>,
}

struct IndexState {
    packages: Option<Arc<[Package]>>,
    needs_fresh: bool,
}

impl Index {
    pub fn new(dir: PathBuf, downloader: Arc<Downloader>, update: bool) -> Self {
        Self { dir, downloader, state: Mutex::new(IndexState { packages: None, needs_fresh: update }) }
    }

    /// From now on, only an index that this process has downloaded is used.
    pub async fn require_fresh(&self) {
        let mut state = self.state.lock().await;
        if !state.needs_fresh && !self.downloader.offline {
            *state = IndexState { packages: None, needs_fresh: true };
        }
    }

    pub async fn packages(&self, url: &Url) -> Result<Arc<[Package]>, Fault> {
        let mut state = self.state.lock().await;
        if let Some(packages) = &state.packages {
            return Ok(packages.clone());
        }
        let path = self.dir.join(format!("{}.json", hex::encode(&Sha256::digest(url.as_str())[..16])));
        let age = fs::metadata(&path).ok().and_then(|about| about.modified().ok()?.elapsed().ok());
        let is_usable = self.downloader.offline || (!state.needs_fresh && age.is_some_and(|age| age < MAX_AGE));
        let cached = is_usable.then(|| serde_json::from_slice::<Vec<Package<Value>>>(&fs::read(&path).ok()?).ok());
        let packages = match cached.flatten() {
            Some(packages) => packages,
            None => {
                let downloaded = self.downloader.look_up(url, |response| self.read(response)).await;
                self.downloader.report(INDEX, DownloadProgress::Ended);
                let packages = downloaded?.ok_or_else(|| not_found(url))?;
                state.needs_fresh = true;
                // A read-only cache is still usable.
                if let (Ok(()), Ok(text)) = (fs::create_dir_all(&self.dir), serde_json::to_vec(&packages)) {
                    let _ = write_atomically(&path, &text);
                }
                packages
            }
        };
        Ok(state.packages.insert(packages.into_iter().filter_map(Package::parse).collect()).clone())
    }

    /// The index is hundreds of megabytes of JSON, so it is filtered as it arrives.
    async fn read(&self, response: reqwest::Response) -> Result<Vec<Package<Value>>, AttemptError> {
        let downloader = self.downloader.clone();
        downloader.report(INDEX, DownloadProgress::Started { bytes: response.content_length() });
        let chunks = response.bytes_stream().map_err(|error| io::Error::other(error.without_url()));
        let chunks = chunks.inspect_ok(move |chunk| {
            downloader.report(INDEX, DownloadProgress::Received { bytes: chunk.len() as u64 })
        });
        let packed = SyncIoBridge::new(StreamReader::new(Box::pin(chunks)));
        let parse = tokio::task::spawn_blocking(move || -> io::Result<RepoData> {
            Ok(serde_json::from_reader(io::BufReader::with_capacity(1 << 20, zstd::Decoder::new(packed)?))?)
        });
        match parse.await.unwrap_or_else(|error| Err(error.into())) {
            Ok(index) => Ok(index.bzip2.0.into_iter().chain(index.zstd.0).collect()),
            Err(cause) => Err(AttemptError::transient(cause.to_string())),
        }
    }
}

#[derive(Deserialize)]
struct RepoData {
    #[serde(default, rename = "packages")]
    bzip2: Packages,
    #[serde(default, rename = "packages.conda")]
    zstd: Packages,
}

#[derive(Default)]
struct Packages(Vec<Package<Value>>);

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
            if PACKAGE_PREFIXES.iter().any(|name| file.starts_with(name)) {
                self.0.push(Package { file, record: packages.next_value()? });
            } else {
                packages.next_value::<IgnoredAny>()?;
            }
        }
        Ok(self)
    }
}
