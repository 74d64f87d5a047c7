//! Pins the files of a release: from the lock if it has them, or else from the release's source.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::PathBuf,
};

use super::{
    Program, Release, SourceSpec, Store,
    artifact::{Artifact, Provenance},
    local,
    lock::{Lock, Pins},
    source::Offers,
    source_spec::RemoteKind,
};
use crate::{
    input::{Abort, InputError},
    model::{Fault, Version},
};

pub struct Resolver<'a> {
    pub(super) store: &'a Store,
    path: PathBuf,
    on_disk: Lock,
    pub(super) lock: Lock,
    /// Everything that was ever resolved with this cache. It stands in for the sources with `--offline`.
    pub(super) seen: Lock,
    pub(super) asked: BTreeMap<RemoteKind, Offers>,
    /// The sources that a range should have covered, and that gave no answer.
    pub(super) unreachable: BTreeSet<RemoteKind>,
}

impl<'a> Resolver<'a> {
    pub fn new(store: &'a Store, path: PathBuf) -> Result<Self, Box<InputError>> {
        let lock = Lock::read(&path)?;
        let seen = Lock::read(&seen_path(store)).unwrap_or_default();
        let on_disk = lock.clone();
        Ok(Self { store, path, on_disk, lock, seen, asked: BTreeMap::new(), unreachable: BTreeSet::new() })
    }

    /// The names of the sources whose releases a range may have missed.
    pub fn unreachable(&self) -> BTreeSet<String> {
        self.unreachable.iter().map(RemoteKind::to_string).collect()
    }

    /// Writes the lock, if anything in it changed. A checkout that cannot be written to is no reason to stop.
    pub fn finish(mut self) {
        let before = self.seen.clone();
        self.seen.merge(&self.lock);
        if self.seen != before && std::fs::create_dir_all(self.store.cache_dir()).is_ok() {
            // A read-only cache is still usable.
            let _ = self.seen.write(&seen_path(self.store));
        }
        if self.lock != self.on_disk
            && let Err(fault) = self.lock.write(&self.path)
        {
            let warning = format!("{fault}; these versions are not pinned, so a later run may take others");
            self.store.events.warn(warning);
        }
    }

    pub(super) fn pins(&self, kind: RemoteKind) -> Option<&Pins> {
        self.lock.pins(self.store.platform, kind)
    }

    pub(super) fn pins_mut(&mut self, kind: RemoteKind) -> &mut Pins {
        self.lock.pins_mut(self.store.platform, kind)
    }

    pub(super) fn seen_offline(&self, kind: RemoteKind) -> Option<&Pins> {
        self.seen.pins(self.store.platform, kind).filter(|_| self.store.offline)
    }

    /// What `find` finds in the lock or, with `--offline`, in what the cache has seen.
    pub(super) fn find_pinned<T>(&self, kind: RemoteKind, find: impl Fn(&Pins) -> Option<T>) -> Option<T> {
        [self.pins(kind), self.seen_offline(kind)].into_iter().flatten().find_map(find)
    }

    /// The files of one release, which are added to the lock.
    pub(super) async fn pin_release(&mut self, source: &SourceSpec, version: Version) -> Result<Release, Abort> {
        let kind = match source {
            SourceSpec::Remote { kind, .. } => *kind,
            SourceSpec::Local(dir) => {
                let programs = local::releases(dir)?.remove(&version).unwrap_or_default();
                return Ok(Release { version, origin: Provenance::Local(programs) });
            }
        };
        let mut artifacts = match self.find_pinned(kind, |pins| pins.releases.get(&version).cloned()) {
            Some(artifacts) => artifacts,
            None => self.store.remote(kind).servers(version).await?,
        };
        if let Some(etcd) = artifacts.iter_mut().find(|artifact| artifact.provides == [Program::Etcd]) {
            self.renew_etcd(etcd, kind, version).await?;
        } else if !artifacts.iter().any(|artifact| artifact.provides.contains(&Program::Etcd)) {
            artifacts.push(self.choose_etcd(kind, version).await?);
        }
        self.pins_mut(kind).releases.insert(version, artifacts.clone());
        artifacts.retain(|artifact| !is_scheduler(artifact));
        Ok(Release { version, origin: Provenance::Remote(kind, artifacts) })
    }

    /// Adds kube-scheduler, if the release's source has it. The lock changes only if it is a separate file.
    pub async fn add_scheduler(&mut self, release: &mut Release) -> Result<(), Fault> {
        match &mut release.origin {
            Provenance::Remote(RemoteKind::CondaForge, artifacts) => {
                let servers = artifacts.iter_mut().find(|artifact| artifact.provides.contains(&Program::KubeApiserver));
                servers.into_iter().for_each(|servers| servers.provides.push(Program::KubeScheduler));
            }
            Provenance::Remote(kind @ RemoteKind::Official, artifacts) => {
                let pinned =
                    |pins: &Pins| pins.releases.get(&release.version)?.iter().find(|one| is_scheduler(one)).cloned();
                let scheduler = match self.find_pinned(*kind, pinned) {
                    Some(scheduler) => scheduler,
                    None => self.store.official.program(release.version, Program::KubeScheduler).await?,
                };
                artifacts.push(scheduler);
                self.pins_mut(*kind).releases.insert(release.version, artifacts.clone());
            }
            Provenance::Remote(RemoteKind::Envtest, _) | Provenance::Local(_) => {}
        }
        Ok(())
    }
}

fn is_scheduler(artifact: &Artifact) -> bool {
    artifact.provides == [Program::KubeScheduler]
}

fn seen_path(store: &Store) -> PathBuf {
    store.cache_dir().join("seen.lock")
}
