use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use futures::future::try_join_all;
use parking_lot::Mutex;
use tracing::debug;

use super::{
    Platform, Programs, Release, SourceSpec, Tool,
    artifact::{PinnedTool, Provenance},
    cache::Cache,
    conda::CondaForge,
    conda_index::Index,
    download::Downloader,
    envtest::Envtest,
    official::Official,
    source::RemoteSource,
    source_spec::RemoteKind,
};
use crate::{
    model::{Fault, FaultContext},
    results::{DownloadProgress, Events},
};

pub struct StoreOptions {
    pub sources: Vec<SourceSpec>,
    pub platform: Platform,
    /// Whether minors and ranges move to what the sources offer now.
    pub update: bool,
    /// `None` if the user has no cache directory.
    pub cache: Option<PathBuf>,
    pub offline: bool,
    /// How long a download may send nothing before it is tried again.
    pub stall_limit: Duration,
    pub events: Events,
}

/// The sources and the cache together.
pub struct Store {
    pub(super) sources: Vec<SourceSpec>,
    pub(super) platform: Platform,
    pub(super) update: bool,
    pub offline: bool,
    pub(super) conda_forge: CondaForge,
    pub(super) official: Official,
    envtest: Envtest,
    downloader: Arc<Downloader>,
    pub(super) events: Events,
    cache: Cache,
    /// Messages that were shown already. One command may resolve versions many times.
    shown: Mutex<BTreeSet<String>>,
}

impl Store {
    pub fn open(options: StoreOptions) -> Result<Self, Fault> {
        let StoreOptions { sources, platform, update, cache, offline, stall_limit, events } = options;
        let root = cache.ok_or_else(|| Fault::unavailable("this user has no cache directory; set KUBEMATRIX_CACHE"))?;
        let downloader = Arc::new(Downloader::new(offline, stall_limit, events.clone()));
        let mirror = |wanted| {
            sources.iter().find_map(|source| match source {
                SourceSpec::Remote { kind, mirror } if *kind == wanted => mirror.clone(),
                _ => None,
            })
        };
        let root = std::path::absolute(root).doing("find the cache directory")?;
        let index = Index::new(root.join("index"), downloader.clone(), update);
        Ok(Self {
            conda_forge: CondaForge { mirror: mirror(RemoteKind::CondaForge), platform, index },
            official: Official { mirror: mirror(RemoteKind::Official), platform, downloader: downloader.clone() },
            envtest: Envtest::new(mirror(RemoteKind::Envtest), platform, downloader.clone()),
            cache: Cache::new(root, downloader.clone()),
            platform,
            update,
            shown: Mutex::default(),
            sources,
            offline,
            events,
            downloader,
        })
    }

    /// Reports a download that another program makes.
    pub fn report_download(&self, what: &str, progress: DownloadProgress) {
        self.downloader.report(what, progress);
    }

    pub fn cache_dir(&self) -> &Path {
        &self.cache.root
    }

    pub fn has(&self, release: &Release) -> bool {
        match &release.origin {
            Provenance::Remote(_, artifacts) => artifacts.iter().all(|artifact| self.cache.has(artifact)),
            Provenance::Local(_) => true,
        }
    }

    /// The release's programs, downloaded first if the cache lacks them.
    pub async fn programs(&self, release: &Release) -> Result<Programs, Fault> {
        let (kind, artifacts) = match &release.origin {
            Provenance::Remote(kind, artifacts) => (*kind, artifacts),
            Provenance::Local(programs) => return Ok(programs.clone()),
        };
        let fetched = try_join_all(artifacts.iter().map(|artifact| async move {
            let source = self.remote(artifact.source.unwrap_or(kind));
            let url = source.url(&release.version.to_string(), &artifact.file)?;
            self.cache.fetch(artifact, &url).await?;
            let dir = self.cache.dir(artifact);
            Ok::<_, Fault>(artifact.provides.iter().map(move |program| (*program, dir.join(program.name()))))
        }));
        Ok(Programs(fetched.await?.into_iter().flatten().collect()))
    }

    /// Whether [`Self::tool`] can provide `tool`: offline, it must be installed or cached.
    pub fn can_get(&self, tool: &Tool) -> bool {
        match tool {
            Tool::Installed(_) => true,
            Tool::Fetched(_, _, pinned) => !self.offline || self.cache.has(&pinned.package),
        }
    }

    /// The tool's path, downloaded first if need be.
    pub async fn tool(&self, tool: &Tool) -> Result<PathBuf, Fault> {
        let (kind, program, PinnedTool { version, package }) = match tool {
            Tool::Installed(path) => {
                if self.is_first_mention(&path.to_string_lossy()) {
                    debug!(path = %path.display(), "using an installed tool");
                }
                return Ok(path.clone());
            }
            Tool::Fetched(kind, program, pinned) => (kind, program, pinned),
        };
        self.cache.fetch(package, &self.remote(*kind).url(version, &package.file)?).await?;
        Ok(self.cache.dir(package).join(program.name()))
    }

    /// True only the first time that this command is about to show `text`.
    pub fn is_first_mention(&self, text: &str) -> bool {
        self.shown.lock().insert(text.to_owned())
    }

    pub(super) fn warn_once(&self, text: String) {
        if self.is_first_mention(&text) {
            self.events.warn(text);
        }
    }

    pub(super) fn warn_unreachable(&self, faults: &[(RemoteKind, Fault)]) {
        for (kind, fault) in faults.iter().filter(|(kind, _)| self.is_first_mention(&kind.to_string())) {
            self.events.warn(format_args!("the {kind} source is left out: {fault}"));
        }
    }

    /// The sources that are not local, in their order.
    pub(super) fn remotes(&self) -> impl Iterator<Item = RemoteKind> {
        self.sources.iter().filter_map(SourceSpec::kind)
    }

    pub(super) fn remote(&self, kind: RemoteKind) -> &dyn RemoteSource {
        match kind {
            RemoteKind::CondaForge => &self.conda_forge,
            RemoteKind::Official => &self.official,
            RemoteKind::Envtest => &self.envtest,
        }
    }
}
