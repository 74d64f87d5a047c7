//! Turns what a user asks for into exact releases, by the lock where it answers and by the sources where it does not.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::PathBuf,
};

use super::{
    Program, Release, SourceSpec, Store,
    artifact::{Artifact, Provenance},
    local,
    lock::Lock,
    source_spec::RemoteKind,
};
use crate::{
    input::{Abort, InputError},
    model::{Fault, Minor, Problem, Selection, Selector, Version, VersionSpec},
};

pub struct Resolver<'a> {
    pub(super) store: &'a Store,
    path: PathBuf,
    as_read: Lock,
    pub(super) lock: Lock,
    /// Everything that this cache has resolved before. It stands in for the sources with `--offline`.
    pub(super) seen: Lock,
    asked: BTreeMap<RemoteKind, Result<BTreeSet<Version>, Fault>>,
    pub(super) update: bool,
}

impl<'a> Resolver<'a> {
    /// With `update`, minors and ranges move to what the sources offer now.
    pub fn new(store: &'a Store, path: PathBuf, update: bool) -> Result<Self, Box<InputError>> {
        let lock = Lock::read(&path)?;
        let seen = Lock::read(&seen_path(store)).unwrap_or_default();
        Ok(Self { store, path, as_read: lock.clone(), lock, seen, asked: BTreeMap::new(), update })
    }

    /// The selected releases, oldest first.
    pub async fn select(&mut self, selection: &Selection) -> Result<Vec<Release>, Abort> {
        let mut releases = BTreeMap::new();
        for selector in &selection.0 {
            let interval = match selector {
                Selector::Each(interval) => interval,
                Selector::Named(spec) => {
                    let release = self.named(*spec).await?;
                    releases.insert(release.version, release);
                    continue;
                }
            };
            let first = self.first_source()?;
            let offers = self.offers(first).await?;
            let within = offers.iter().filter(|version| interval.contains(**version));
            let newest: BTreeMap<Minor, Version> = within.map(|version| (version.minor, *version)).collect();
            if newest.is_empty() {
                let problem = Problem::new(format!("the first source has no version in `{interval}`"));
                let hint = format!("it has {}; `kubematrix fetch --update` looks for newer ones", minors(&offers));
                return Err(Abort::Input(problem.hint(hint).into()));
            }
            for version in newest.into_values() {
                releases.insert(version, self.release(first, version).await?);
            }
        }
        Ok(releases.into_values().collect())
    }

    /// The release from the first source that has it.
    pub async fn named(&mut self, spec: VersionSpec) -> Result<Release, Abort> {
        if spec.first().minor < Minor::OLDEST {
            let problem =
                Problem::new(format!("Kubernetes {spec} is older than the oldest supported, {}", Minor::OLDEST));
            return Err(Abort::Input(problem.hint("`kubematrix versions` lists those on offer").into()));
        }
        let newest = |offers: &BTreeSet<Version>| offers.iter().copied().rfind(|version| spec.matches(*version));
        let mut known = BTreeSet::new();
        let mut unreachable = None;
        for source in &self.store.order {
            if let (SourceSpec::Remote { kind, .. }, VersionSpec::Exact(version)) = (source, spec)
                && self.lock.pins(*kind).is_some_and(|pins| pins.releases.contains_key(&version))
            {
                return self.release(source, version).await;
            }
            match self.offers(source).await {
                Ok(offers) => match newest(&offers) {
                    Some(version) => return self.release(source, version).await,
                    None => known.extend(offers),
                },
                Err(Abort::Fault(fault)) => unreachable = unreachable.or(Some(fault)),
                Err(other) => return Err(other),
            }
        }
        // The version may be newer than the lock.
        for source in &self.store.order {
            let SourceSpec::Remote { kind, .. } = source else { continue };
            match self.ask(*kind).await.map(|offers| (newest(&offers), offers)) {
                Ok((Some(version), _)) => {
                    if matches!(spec, VersionSpec::Minor(_)) {
                        self.lock.pins_mut(*kind).offers.insert(version);
                    }
                    return self.release(source, version).await;
                }
                Ok((None, offers)) => known.extend(offers),
                Err(fault) => unreachable = unreachable.or(Some(fault)),
            }
        }
        Err(missing(spec, &known, unreachable))
    }

    /// Every version that the first source offers, as the lock has it.
    pub async fn offered(&mut self) -> Result<BTreeSet<Version>, Abort> {
        self.offers(self.first_source()?).await
    }

    /// Writes the lock, if anything in it changed. A checkout that cannot be written to is no reason to stop.
    pub fn finish(mut self) {
        let before = self.seen.clone();
        self.seen.absorb(&self.lock);
        if self.seen != before && std::fs::create_dir_all(self.store.cache_dir()).is_ok() {
            // A read-only cache is still usable.
            let _ = self.seen.write(&seen_path(self.store));
        }
        if self.lock != self.as_read
            && let Err(fault) = self.lock.write(&self.path)
        {
            self.store
                .events
                .warn(format_args!("{fault}; these versions are not pinned, so a later run may take others"));
        }
    }

    fn first_source(&self) -> Result<&'a SourceSpec, Box<InputError>> {
        self.store
            .order
            .first()
            .ok_or_else(|| Problem::new("the list of sources is empty").into())
    }

    async fn offers(&mut self, source: &SourceSpec) -> Result<BTreeSet<Version>, Abort> {
        let kind = match source {
            SourceSpec::Local(dir) => return Ok(local::releases(dir)?.into_keys().collect()),
            SourceSpec::Remote { kind, .. } => *kind,
        };
        if let Some(pins) = self.lock.pins(kind).filter(|pins| !pins.offers.is_empty() && !self.update) {
            return Ok(pins.offers.clone());
        }
        let offers = self.ask(kind).await?;
        let pins = self.lock.pins_mut(kind);
        let superseded = |old: &Version| {
            pins.offers.iter().rfind(|version| version.minor == old.minor) == Some(old)
                && offers.iter().any(|new| new.minor == old.minor && new > old)
        };
        let outdated: Vec<Version> = pins.releases.keys().copied().filter(superseded).collect();
        pins.releases.retain(|version, _| !outdated.contains(version));
        pins.offers.clone_from(&offers);
        Ok(offers)
    }

    /// What a source offers now.
    async fn ask(&mut self, kind: RemoteKind) -> Result<BTreeSet<Version>, Fault> {
        if let Some(answer) = self.asked.get(&kind) {
            return answer.clone();
        }
        let answer = match self.seen.pins(kind).filter(|_| self.store.offline) {
            Some(pins) => Ok(pins.offers.clone()),
            None => (self.store.remote(kind).versions().await)
                .map(|versions| versions.into_iter().filter(|version| version.minor >= Minor::OLDEST).collect()),
        };
        self.asked.insert(kind, answer.clone());
        answer
    }

    async fn release(&mut self, source: &SourceSpec, version: Version) -> Result<Release, Abort> {
        let kind = match source {
            SourceSpec::Remote { kind, .. } => *kind,
            SourceSpec::Local(dir) => {
                let programs = local::releases(dir)?.remove(&version).unwrap_or_default();
                return Ok(Release { version, origin: Provenance::Local(programs) });
            }
        };
        let pinned = |lock: &Lock| lock.pins(kind)?.releases.get(&version).cloned();
        let artifacts = match pinned(&self.lock).or_else(|| pinned(&self.seen).filter(|_| self.store.offline)) {
            Some(artifacts) => artifacts,
            None => self.store.remote(kind).artifacts(version).await?,
        };
        self.lock.pins_mut(kind).releases.insert(version, artifacts.clone());
        let artifacts = artifacts.into_iter().filter(|artifact| !is_scheduler(artifact)).collect();
        Ok(Release { version, origin: Provenance::Remote(kind, artifacts) })
    }

    /// Adds kube-scheduler, if the release's source has it. Only a file of its own needs a new entry in the lock.
    pub async fn add_scheduler(&mut self, release: &mut Release) -> Result<(), Fault> {
        match &mut release.origin {
            Provenance::Remote(RemoteKind::CondaForge, artifacts) => {
                let servers = artifacts.iter_mut().find(|artifact| artifact.provides.contains(&Program::KubeApiserver));
                servers.into_iter().for_each(|servers| servers.provides.push(Program::KubeScheduler));
            }
            Provenance::Remote(kind @ RemoteKind::Official, artifacts) => {
                let pinned = |lock: &Lock| {
                    lock.pins(*kind)?
                        .releases
                        .get(&release.version)?
                        .iter()
                        .find(|one| is_scheduler(one))
                        .cloned()
                };
                let scheduler = match pinned(&self.lock).or_else(|| pinned(&self.seen).filter(|_| self.store.offline)) {
                    Some(scheduler) => scheduler,
                    None => self.store.official.program(release.version, Program::KubeScheduler).await?,
                };
                artifacts.push(scheduler);
                self.lock.pins_mut(*kind).releases.insert(release.version, artifacts.clone());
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

fn minors(versions: &BTreeSet<Version>) -> String {
    let minors: BTreeSet<Minor> = versions.iter().map(|version| version.minor).collect();
    let names: Vec<_> = minors.iter().map(Minor::to_string).collect();
    if names.is_empty() { "none".into() } else { names.join(", ") }
}

/// If a source could not be asked, the version may well exist: that is a fault, not the user's mistake.
fn missing(spec: VersionSpec, known: &BTreeSet<Version>, unreachable: Option<Fault>) -> Abort {
    let around = [known.range(..spec.first()).next_back(), known.range(spec.last()..).next()];
    let nearest: Vec<_> = around.into_iter().flatten().map(Version::to_string).collect();
    let nearest = (!nearest.is_empty()).then(|| format!("nearest on offer: {}", nearest.join(" and ")));
    match (unreachable, nearest) {
        (Some(fault), None) => fault.into(),
        (Some(fault), Some(nearest)) => {
            Fault::unavailable(format!("no source that answered has Kubernetes {spec} ({nearest}); {fault}")).into()
        }
        (None, hint) => Abort::Input(Problem { message: format!("no source has Kubernetes {spec}"), hint }.into()),
    }
}
