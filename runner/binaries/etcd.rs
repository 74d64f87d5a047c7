//! Which etcd goes with a release.

use super::{Program, Resolver, artifact::Artifact, source::Etcd, source_spec::RemoteKind};
use crate::{
    host::run_tool,
    model::{Fault, Minor, Version},
};
use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    time::Duration,
};
use tokio::{process::Command, sync::Mutex};

/// kubeadm's line of etcd from each minor on, newest first. 3.5 serves the older ones too.
const RELEASES: [(Minor, &str); 3] = [(Minor(37), "3.7.1"), (Minor(34), "3.6.8"), (Minor::OLDEST, "3.5.21")];
/// The first that needs etcd to report the progress of watches.
const NEEDS_PROGRESS: Minor = Minor(31);

/// The releases of etcd for `minor`, best first. A mirror may have only an older one.
pub(super) fn releases_for(minor: Minor) -> impl Iterator<Item = &'static str> {
    RELEASES.into_iter().filter(move |(first, _)| *first <= minor).map(|(_, etcd)| etcd)
}

pub(super) fn supports(minor: Minor, etcd: &str) -> bool {
    minor < NEEDS_PROGRESS || reports_watch_progress(etcd)
}

/// Asks each etcd binary for its version once.
pub async fn etcd_reports_watch_progress(etcd: &Path) -> Result<bool, Fault> {
    static KNOWN: Mutex<BTreeMap<PathBuf, bool>> = Mutex::const_new(BTreeMap::new());
    let mut known = KNOWN.lock().await;
    if !known.contains_key(etcd) {
        let printed = run_tool(Command::new(etcd).arg("--version").env_clear(), Duration::from_secs(60)).await?;
        let version = printed.lines().next().and_then(|line| line.rsplit(' ').next()).unwrap_or_default();
        known.insert(etcd.to_owned(), reports_watch_progress(version));
    }
    Ok(known.get(etcd) == Some(&true))
}

/// Streaming lists and consistent reads from the watch cache rely on progress notifications.
fn reports_watch_progress(etcd: &str) -> bool {
    !matches!(numbers(etcd)[..], [3, ..=3, _] | [3, 4, ..=30] | [3, 5, ..=12])
}

enum Found {
    Supported(Artifact),
    /// With the fault of a source that might have had a newer one.
    TooOld(Artifact, Option<Fault>),
}

impl Resolver<'_> {
    pub(super) async fn first_etcd(&self, own: RemoteKind, version: Version) -> Result<Artifact, Fault> {
        match self.find_etcd(own, version).await? {
            Found::Supported(package) => Ok(package),
            Found::TooOld(package, fault) => {
                let remedy = match fault {
                    Some(fault) => format!("{fault}; `--update` asks again"),
                    None => "no listed source has a newer one".to_owned(),
                };
                self.store.warn_once(format!(
                    "versions from {NEEDS_PROGRESS} on get {}, which is too old for streaming lists: {remedy}",
                    package.file
                ));
                Ok(package)
            }
        }
    }

    /// A pinned etcd is replaced if its source is not listed here, or by a better one with `--update`.
    pub(super) async fn renew_etcd(
        &self,
        pinned: &mut Artifact,
        own: RemoteKind,
        version: Version,
    ) -> Result<(), Fault> {
        if pinned.source.is_some_and(|source| self.store.remotes().all(|listed| listed != source)) {
            *pinned = self.first_etcd(own, version).await?;
        } else if self.store.update
            && let Ok(Found::Supported(package)) = self.find_etcd(own, version).await
            && is_better(&package, pinned, version.minor)
        {
            *pinned = package;
        }
        Ok(())
    }

    /// From `own`, if it has one that the release supports; or else from the first source that does; or else any.
    async fn find_etcd(&self, own: RemoteKind, version: Version) -> Result<Found, Fault> {
        let store = self.store;
        let mut nearest = None;
        let mut unreachable = None;
        for kind in [own].into_iter().chain(store.remotes().filter(|kind| *kind != own)) {
            match store.remote(kind).etcd(version.minor).await {
                Ok(Some(Etcd { package, is_supported })) => {
                    let package = Artifact { source: (kind != own).then_some(kind), ..package };
                    if is_supported {
                        return Ok(Found::Supported(package));
                    }
                    nearest = nearest.or(Some(package));
                }
                Ok(None) => {}
                Err(fault) => unreachable = unreachable.or(Some(fault)),
            }
        }
        let lack = format!("there is no etcd for {version} on {}", store.platform);
        match (nearest, unreachable) {
            (Some(package), unreachable) => Ok(Found::TooOld(package, unreachable)),
            (None, Some(fault)) => Err(fault.context(lack)),
            (None, None) => Err(Fault::unavailable(lack).remedy("list a source that has one, such as official")),
        }
    }
}

/// Never an older one, which is what a source that has lost its files would lead to.
fn is_better(found: &Artifact, pinned: &Artifact, minor: Minor) -> bool {
    match (release_in(found), release_in(pinned)) {
        (Some(found), Some(pinned)) => numbers(found) > numbers(pinned),
        (None, Some(pinned)) => !supports(minor, pinned),
        (_, None) => found.file != pinned.file,
    }
}

/// envtest's archives do not name it.
fn release_in(package: &Artifact) -> Option<&str> {
    package.file.as_str().strip_prefix("etcd-")?.trim_start_matches('v').split('-').next()
}

fn numbers(etcd: &str) -> Vec<u32> {
    etcd.split('.').map_while(|number| number.parse().ok()).collect()
}

pub(super) fn is_etcd_alone(artifact: &Artifact) -> bool {
    artifact.provides == [Program::Etcd]
}
