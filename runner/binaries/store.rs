use std::{
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use futures::future::try_join_all;

use super::{
    artifact::{Origin, Programs, Release, Tool},
    cache::Cache,
    conda::CondaForge,
    download::{Downloader, Listener, Progress},
    envtest::Envtest,
    official::Official,
    source::Source,
};
use crate::{
    config::{RemoteKind, SourceSpec},
    fault::{Doing, Fault},
};

pub struct StoreOptions {
    pub sources: Vec<SourceSpec>,
    /// Default: `kubematrix` in the user's cache folder.
    pub cache: Option<PathBuf>,
    pub offline: bool,
    /// How long a download may send nothing before it is tried again.
    pub stall_limit: Duration,
    pub listener: Listener,
}

/// The sources and the cache together.
pub struct Store {
    pub(super) order: Vec<SourceSpec>,
    pub offline: bool,
    pub(super) conda_forge: CondaForge,
    official: Official,
    envtest: Envtest,
    listener: Listener,
    cache: Cache,
}

impl Store {
    pub fn open(options: StoreOptions) -> Result<Self, Fault> {
        let root = options.cache.or_else(|| Some(dirs::cache_dir()?.join("kubematrix")));
        let root = root.ok_or_else(|| Fault::new("this user has no cache folder; set KUBEMATRIX_CACHE"))?;
        let downloader = Arc::new(Downloader::new(options.offline, options.stall_limit, options.listener.clone()));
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
            cache: Cache::new(std::path::absolute(root).doing("find the cache folder")?, downloader),
            order: options.sources,
            offline: options.offline,
            listener: options.listener,
        })
    }

    /// Reports a download that another program makes.
    pub fn tell(&self, what: &str, progress: Progress) {
        (self.listener)(what, progress);
    }

    pub fn cache_folder(&self) -> &Path {
        &self.cache.root
    }

    pub fn has(&self, release: &Release) -> bool {
        match &release.origin {
            Origin::Remote(_, artifacts) => artifacts.iter().all(|artifact| self.cache.has(artifact)),
            Origin::Local(_) => true,
        }
    }

    /// The release's programs, downloaded first if the cache lacks them.
    pub async fn programs(&self, release: &Release) -> Result<Programs, Fault> {
        let (kind, artifacts) = match &release.origin {
            Origin::Remote(kind, artifacts) => (*kind, artifacts),
            Origin::Local(programs) => return Ok(programs.clone()),
        };
        let fetched = try_join_all(artifacts.iter().map(|artifact| async move {
            self.cache.fetch(artifact, &self.remote(kind).url(release.version, &artifact.file)?).await?;
            let folder = self.cache.folder(artifact);
            Ok::<_, Fault>(artifact.provides.iter().map(move |program| (*program, folder.join(program.name()))))
        }));
        Ok(Programs(fetched.await?.into_iter().flatten().collect()))
    }

    /// The tool's path, downloaded first if need be.
    pub async fn tool(&self, tool: &Tool) -> Result<PathBuf, Fault> {
        let (program, package) = match tool {
            Tool::Installed(path) => return Ok(path.clone()),
            Tool::Fetched(program, pinned) => (program, &pinned.package),
        };
        self.cache.fetch(package, &self.conda_forge.file_url(package.file.as_str())?).await?;
        Ok(self.cache.folder(package).join(program.name()))
    }

    pub(super) fn remote(&self, kind: RemoteKind) -> &dyn Source {
        match kind {
            RemoteKind::CondaForge => &self.conda_forge,
            RemoteKind::Official => &self.official,
            RemoteKind::Envtest => &self.envtest,
        }
    }
}
