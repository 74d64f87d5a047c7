use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use futures::future::try_join_all;

use super::{
    artifact::{Origin, Programs, Release},
    cache::Cache,
    download::{Downloader, Listener},
    source::{self, Source},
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
    pub(super) offline: bool,
    remotes: BTreeMap<RemoteKind, Box<dyn Source>>,
    cache: Cache,
}

impl Store {
    pub fn open(options: StoreOptions) -> Result<Self, Fault> {
        let root = options.cache.or_else(|| Some(dirs::cache_dir()?.join("kubematrix")));
        let root = root.ok_or_else(|| Fault::new("this user has no cache folder; set KUBEMATRIX_CACHE"))?;
        let downloader = Arc::new(Downloader::new(options.offline, options.stall_limit, options.listener));
        let mut remotes = BTreeMap::new();
        for spec in &options.sources {
            if let SourceSpec::Remote { kind, mirror } = spec {
                remotes.entry(*kind).or_insert_with(|| source::open(*kind, mirror.clone(), downloader.clone()));
            }
        }
        let cache = Cache::new(std::path::absolute(root).doing("find the cache folder")?, downloader);
        Ok(Self { order: options.sources, offline: options.offline, remotes, cache })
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
            self.cache.fetch(artifact, &self.remote(kind)?.url(release.version, &artifact.file)?).await?;
            let folder = self.cache.folder(artifact);
            Ok::<_, Fault>(artifact.provides.iter().map(move |program| (*program, folder.join(program.name()))))
        }));
        Ok(Programs(fetched.await?.into_iter().flatten().collect()))
    }

    pub(super) fn remote(&self, kind: RemoteKind) -> Result<&dyn Source, Fault> {
        self.remotes.get(&kind).map(AsRef::as_ref).ok_or_else(|| Fault::new(format!("{kind} is not among the sources")))
    }
}
