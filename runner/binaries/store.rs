use std::{
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use futures::future::try_join_all;

use super::{
    Program, Programs, Release, SourceSpec, Tool,
    artifact::{PinnedTool, Provenance},
    cache::Cache,
    conda::CondaForge,
    download::Downloader,
    envtest::Envtest,
    official::Official,
    source::Source,
    source_spec::RemoteKind,
};
use crate::{
    model::{Doing, Fault},
    results::{Events, Progress},
};

pub struct StoreOptions {
    pub sources: Vec<SourceSpec>,
    /// Default: `kubematrix` in the user's cache directory.
    pub cache: Option<PathBuf>,
    pub offline: bool,
    /// How long a download may send nothing before it is tried again.
    pub stall_limit: Duration,
    pub events: Events,
}

/// The sources and the cache together.
pub struct Store {
    pub(super) order: Vec<SourceSpec>,
    pub offline: bool,
    pub(super) conda_forge: CondaForge,
    pub(super) official: Official,
    envtest: Envtest,
    downloader: Arc<Downloader>,
    pub(super) events: Events,
    cache: Cache,
}

impl Store {
    pub fn open(options: StoreOptions) -> Result<Self, Fault> {
        let root = options.cache.or_else(|| Some(dirs::cache_dir()?.join("kubematrix")));
        let root = root.ok_or_else(|| Fault::unavailable("this user has no cache directory; set KUBEMATRIX_CACHE"))?;
        let downloader = Arc::new(Downloader::new(options.offline, options.stall_limit, options.events.clone()));
        let mirror = |wanted| {
            options.sources.iter().find_map(|source| match source {
                SourceSpec::Remote { kind, mirror } if *kind == wanted => mirror.clone(),
                _ => None,
            })
        };
        Ok(Self {
            conda_forge: CondaForge::new(mirror(RemoteKind::CondaForge), downloader.clone()),
            official: Official { mirror: mirror(RemoteKind::Official), downloader: downloader.clone() },
            envtest: Envtest::new(mirror(RemoteKind::Envtest), downloader.clone()),
            cache: Cache::new(std::path::absolute(root).doing("find the cache directory")?, downloader.clone()),
            order: options.sources,
            offline: options.offline,
            events: options.events,
            downloader,
        })
    }

    /// Reports a download that another program makes.
    pub fn report_download(&self, what: &str, progress: Progress) {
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
            self.cache
                .fetch(artifact, &self.remote(kind).url(release.version, &artifact.file)?)
                .await?;
            let dir = self.cache.dir(artifact);
            Ok::<_, Fault>(artifact.provides.iter().map(move |program| (*program, dir.join(program.name()))))
        }));
        Ok(Programs(fetched.await?.into_iter().flatten().collect()))
    }

    /// Whether [`Self::tool`] could give it.
    pub fn can_get(&self, tool: &Tool) -> bool {
        match tool {
            Tool::Installed(_) => true,
            Tool::Fetched(_, pinned) => !self.offline || self.cache.has(&pinned.package),
        }
    }

    /// The tool's path, downloaded first if need be.
    pub async fn tool(&self, tool: &Tool) -> Result<PathBuf, Fault> {
        let (program, PinnedTool { version, package }) = match tool {
            Tool::Installed(path) => return Ok(path.clone()),
            Tool::Fetched(program, pinned) => (program, pinned),
        };
        let url = match program {
            Program::Chainsaw => self.official.chainsaw_url(version, package.file.as_str())?,
            _ => self.conda_forge.file_url(package.file.as_str())?,
        };
        self.cache.fetch(package, &url).await?;
        Ok(self.cache.dir(package).join(program.name()))
    }

    pub(super) fn remote(&self, kind: RemoteKind) -> &dyn Source {
        match kind {
            RemoteKind::CondaForge => &self.conda_forge,
            RemoteKind::Official => &self.official,
            RemoteKind::Envtest => &self.envtest,
        }
    }
}
