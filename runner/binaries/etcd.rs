//! Which etcd goes with a release.

use std::{collections::BTreeMap, path::Path, time::Duration};

use itertools::Itertools;
use tokio::{process::Command, sync::Mutex};

use super::{Resolver, artifact::Artifact, source::Etcd, source_spec::RemoteKind};
use crate::{
    host::file_digest,
    host::run_tool,
    model::FaultContext,
    model::{Fault, Minor, Version},
};

/// kubeadm's line of etcd from each minor on, newest first. 3.5 serves the older ones too.
const RELEASES: [(Minor, &str); 3] = [(Minor(37), "3.7.1"), (Minor(34), "3.6.8"), (Minor::OLDEST, "3.5.21")];
/// The first minor that needs etcd to report the progress of watches.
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
    static KNOWN: Mutex<BTreeMap<String, bool>> = Mutex::const_new(BTreeMap::new());
    let mut known = KNOWN.lock().await;
    let digest = file_digest(etcd).doing("read etcd")?;
    if let Some(answer) = known.get(&digest) {
        return Ok(*answer);
    }
    let printed = run_tool(Command::new(etcd).arg("--version").env_clear(), Duration::from_secs(60)).await?;
    let version = printed.lines().next().and_then(|line| line.rsplit(' ').next()).unwrap_or_default();
    Ok(*known.entry(digest).or_insert(reports_watch_progress(version)))
}

/// Streaming lists and consistent reads from the watch cache rely on progress notifications.
fn reports_watch_progress(etcd: &str) -> bool {
    !matches!(numbers(etcd)[..], [3, ..=3, _] | [3, 4, ..=30] | [3, 5, ..=12])
}

impl Resolver<'_> {
    pub(super) async fn choose_etcd(&self, own: RemoteKind, version: Version) -> Result<Artifact, Fault> {
        let (Etcd { package, is_supported }, unreachable) = self.find_etcd(own, version).await?;
        if !is_supported {
            let remedy = match unreachable {
                Some(fault) => format!("{fault}; `--update` asks again"),
                None => "no listed source has a newer one".to_owned(),
            };
            self.store.warn_once(format!(
                "versions from {NEEDS_PROGRESS} on get {}, which is too old for streaming lists: {remedy}",
                package.file
            ));
        }
        Ok(package)
    }

    /// A pinned etcd is replaced if its source is not listed here, or by a better one with `--update`.
    pub(super) async fn renew_etcd(&self, etcd: &mut Artifact, own: RemoteKind, version: Version) -> Result<(), Fault> {
        if etcd.source.is_some_and(|source| !self.store.remotes().contains(&source)) {
            *etcd = self.choose_etcd(own, version).await?;
        } else if self.store.update
            && let Ok((Etcd { package, is_supported: true }, _)) = self.find_etcd(own, version).await
            && is_better(&package, etcd, version.minor)
        {
            *etcd = package;
        }
        Ok(())
    }

    /// The first etcd that the release supports, trying its `own` source before the others. Or else the first that is
    /// too old, with the fault of a source that might have had a newer one.
    async fn find_etcd(&self, own: RemoteKind, version: Version) -> Result<(Etcd, Option<Fault>), Fault> {
        let store = self.store;
        let mut too_old = None;
        let mut unreachable = None;
        for kind in [own].into_iter().chain(store.remotes().filter(|kind| *kind != own)) {
            match store.remote(kind).etcd(version.minor).await {
                Ok(Some(mut etcd)) => {
                    etcd.package.source = (kind != own).then_some(kind);
                    if etcd.is_supported {
                        return Ok((etcd, None));
                    }
                    too_old = too_old.or(Some(etcd));
                }
                Ok(None) => {}
                Err(fault) => unreachable = unreachable.or(Some(fault)),
            }
        }
        let message = format!("there is no etcd for {version} on {}", store.platform);
        match (too_old, unreachable) {
            (Some(etcd), unreachable) => Ok((etcd, unreachable)),
            (None, Some(fault)) => Err(fault.context(message)),
            (None, None) => Err(Fault::unavailable(message).remedy("list a source that has one, such as official")),
        }
    }
}

/// An older etcd is never better. A source that has lost its files would offer one.
fn is_better(found: &Artifact, pinned: &Artifact, minor: Minor) -> bool {
    match (etcd_version(found), etcd_version(pinned)) {
        (Some(found), Some(pinned)) => numbers(found) > numbers(pinned),
        (None, Some(pinned)) => !supports(minor, pinned),
        (_, None) => found.file != pinned.file,
    }
}

/// The etcd version in a file's name. envtest's archives have none there.
fn etcd_version(package: &Artifact) -> Option<&str> {
    package.file.as_str().strip_prefix("etcd-")?.trim_start_matches('v').split('-').next()
}

fn numbers(etcd: &str) -> Vec<u32> {
    etcd.split('.').map_while(|number| number.parse().ok()).collect()
}
