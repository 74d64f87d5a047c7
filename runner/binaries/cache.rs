//! The per-user cache: `bin/CHECKSUM/PROGRAM`, shared safely between runs.

use std::{
    collections::BTreeMap,
    fs::{self, File, TryLockError},
    path::{Path, PathBuf},
    sync::Arc,
};

use parking_lot::Mutex;
use tokio::sync::{OnceCell, Semaphore};
use url::Url;

use super::{
    artifact::{Artifact, Checksum, Program},
    download::Downloader,
    unpack::unpack,
};
use crate::{
    host::{Backoff, Capacity},
    model::{Fault, FaultContext},
    results::DownloadProgress,
};

const PARALLEL_DOWNLOADS: usize = 6;

type Attempt = Arc<OnceCell<Result<(), Fault>>>;

pub(super) struct Cache {
    pub root: PathBuf,
    downloader: Arc<Downloader>,
    /// One attempt for each file and set of programs in a run, however many versions share it.
    attempts: Mutex<BTreeMap<(Checksum, Vec<Program>), Attempt>>,
    downloads: Semaphore,
    unpacking: Semaphore,
}

impl Cache {
    pub fn new(root: PathBuf, downloader: Arc<Downloader>) -> Self {
        Self {
            root,
            downloader,
            attempts: Mutex::default(),
            downloads: Semaphore::new(PARALLEL_DOWNLOADS),
            unpacking: Semaphore::new(Capacity::measure().cores),
        }
    }

    pub fn dir(&self, artifact: &Artifact) -> PathBuf {
        self.root.join("bin").join(&artifact.checksum.hex)
    }

    pub fn has(&self, artifact: &Artifact) -> bool {
        artifact.provides.iter().all(|program| self.dir(artifact).join(program.name()).is_file())
    }

    pub async fn fetch(&self, artifact: &Artifact, url: &Url) -> Result<(), Fault> {
        let key = (artifact.checksum.clone(), artifact.provides.clone());
        let attempt = self.attempts.lock().entry(key).or_default().clone();
        attempt.get_or_init(|| self.fill(artifact, url)).await.clone()
    }

    async fn fill(&self, artifact: &Artifact, url: &Url) -> Result<(), Fault> {
        if self.has(artifact) {
            return Ok(());
        }
        let dir = self.dir(artifact);
        let _lock = lock(&dir).await.doing(format_args!("use the cache at {}", self.root.display()))?;
        if self.has(artifact) {
            return Ok(());
        }
        let download = dir.join("download.partial");
        let filled = async {
            let permit = self.downloads.acquire().await;
            self.downloader.save(url, artifact, &download).await?;
            drop(permit);
            self.downloader.report(artifact.file.as_str(), DownloadProgress::Unpacking);
            let _permit = self.unpacking.acquire().await;
            let mut missing = artifact.clone();
            missing.provides.retain(|program| !dir.join(program.name()).is_file());
            let download = download.clone();
            let task = tokio::task::spawn_blocking(move || unpack(&missing, &download, &dir));
            let unpacked = task.await.unwrap_or_else(|error| Err(error.into()));
            unpacked.doing(format_args!("unpack {}", artifact.file))
        }
        .await;
        let _ = fs::remove_file(download);
        self.downloader.report(artifact.file.as_str(), DownloadProgress::Ended);
        filled
    }
}

/// Keeps other runs out of `dir` until the file is dropped.
async fn lock(dir: &Path) -> std::io::Result<File> {
    fs::create_dir_all(dir)?;
    let file = File::create(dir.join(".lock"))?;
    let mut backoff = Backoff::default();
    loop {
        match file.try_lock() {
            Ok(()) => return Ok(file),
            Err(TryLockError::WouldBlock) => backoff.pause().await,
            Err(TryLockError::Error(cause)) => return Err(cause),
        }
    }
}
