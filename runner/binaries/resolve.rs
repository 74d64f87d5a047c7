//! Turns what a user asks for into exact releases, by the lock where it answers and by the sources where it does not.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::PathBuf,
};
use tracing::debug;

use super::{
    Program, Release, SourceSpec, Store,
    artifact::{Artifact, Provenance},
    etcd::is_etcd_alone,
    local,
    lock::{Lock, Pins},
    offers::Offers,
    source::Listing,
    source_spec::RemoteKind,
};
use crate::{
    input::{Abort, InputError},
    model::{Fault, FaultKind, Interval, Minor, Problem, Selection, Selector, Version, VersionSpec},
};

pub struct Resolver<'a> {
    pub(super) store: &'a Store,
    path: PathBuf,
    as_read: Lock,
    pub(super) lock: Lock,
    /// Everything that this cache has resolved before. It stands in for the sources with `--offline`.
    pub(super) seen: Lock,
    pub(super) asked: BTreeMap<RemoteKind, Result<Listing, Fault>>,
    /// The sources that a range should have covered, and that gave no answer.
    unreachable: BTreeSet<RemoteKind>,
}

/// What a column needs of a release, beyond its apiserver and etcd.
#[derive(Clone, Copy, Default)]
pub struct Needs {
    pub scheduler: bool,
}

/// How much of a column's needs a source meets, best first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Fit {
    Whole,
    /// Another source has to give the etcd.
    WithoutEtcd,
    WithoutScheduler,
}

/// The release that stands for a minor.
#[derive(Clone, Copy)]
struct Candidate<'a> {
    source: &'a SourceSpec,
    version: Version,
    fit: Fit,
}

/// What the sources, asked in their order, have had so far.
#[derive(Default)]
struct Survey<'a> {
    best: BTreeMap<Minor, Candidate<'a>>,
    known: BTreeSet<Version>,
    unreachable: Vec<(RemoteKind, Fault)>,
    has_answer: bool,
}

impl<'a> Survey<'a> {
    fn add(&mut self, source: &'a SourceSpec, offers: Offers, needs: Needs, wanted: impl Fn(Version) -> bool) {
        let Offers { listing: Listing { versions, lacks_etcd }, unreachable } = offers;
        let fit = match source.kind() {
            Some(RemoteKind::Envtest) if needs.scheduler => Fit::WithoutScheduler,
            _ if lacks_etcd => Fit::WithoutEtcd,
            _ => Fit::Whole,
        };
        for version in versions.iter().rev().copied().filter(|version| wanted(*version)) {
            if self.best.get(&version.minor).is_none_or(|best| fit < best.fit) {
                self.best.insert(version.minor, Candidate { source, version, fit });
            }
        }
        self.known.extend(versions);
        self.has_answer |= unreachable.is_none();
        self.unreachable.extend(source.kind().zip(unreachable));
    }

    fn settles(&self, minor: Minor) -> bool {
        self.best.get(&minor).is_some_and(|best| best.fit == Fit::Whole)
    }
}

impl<'a> Resolver<'a> {
    pub fn new(store: &'a Store, path: PathBuf) -> Result<Self, Box<InputError>> {
        let lock = Lock::read(&path)?;
        let seen = Lock::read(&seen_path(store)).unwrap_or_default();
        Ok(Self {
            store,
            path,
            as_read: lock.clone(),
            lock,
            seen,
            asked: BTreeMap::new(),
            unreachable: BTreeSet::new(),
        })
    }

    /// The selected releases, oldest first.
    pub async fn select(&mut self, selection: &Selection, needs: Needs) -> Result<Vec<Release>, Abort> {
        let mut releases = BTreeMap::new();
        for selector in &selection.0 {
            let found = match selector {
                Selector::Named(spec) => vec![self.named(*spec, needs).await?],
                _ => self.each(selector, needs).await?,
            };
            releases.extend(found.into_iter().map(|release| (release.version, release)));
        }
        Ok(releases.into_values().collect())
    }

    async fn each(&mut self, selector: &Selector, needs: Needs) -> Result<Vec<Release>, Abort> {
        let (mut sources, interval) = match selector {
            Selector::Each(interval) => (self.sources_for_ranges(), interval.clone()),
            _ => (&self.store.order[..], Interval::all()),
        };
        let survey = loop {
            let mut survey = self.survey(sources, &interval, needs).await?;
            let newest = survey.known.last().map_or(Minor::OLDEST, |version| version.minor);
            survey.best.retain(|_, best| selector.contains(best.version, newest));
            // A range that an old lock has nothing for has no meaning to keep.
            if survey.best.is_empty() && sources.len() < self.store.order.len() {
                sources = &self.store.order;
            } else if !self.withdraw_missing(&survey).await {
                break survey;
            }
        };
        if survey.best.is_empty() {
            let hint = format!("on offer: {}; `kubematrix fetch --update` looks for newer ones", minors(&survey.known));
            let hint = (!survey.known.is_empty()).then_some(hint);
            return Err(not_found(&format!("a version in `{selector}`"), hint, survey.unreachable));
        }
        self.releases(survey).await
    }

    /// A mirror may list more than it holds. Gives whether a minor was taken off its source's offers for that.
    async fn withdraw_missing(&mut self, survey: &Survey<'a>) -> bool {
        for (minor, &Candidate { source, version, .. }) in &survey.best {
            if let Some(kind) = source.kind()
                && self.recall(kind, |pins| pins.releases.get(&version).map(drop)).is_none()
                && !self.store.offline
                && let Err(fault) = self.store.remote(kind).servers(version).await
                && fault.kind == FaultKind::Unavailable
            {
                self.store
                    .warn_once(format!("{minor} is left out of the {kind} source until --update: {fault}"));
                self.withdraw(kind, *minor);
                return true;
            }
        }
        false
    }

    /// One release of each minor in `interval` that is on offer, which may be none.
    pub async fn within(&mut self, interval: &Interval, needs: Needs) -> Result<Vec<Release>, Abort> {
        let survey = self.survey(self.sources_for_ranges(), interval, needs).await?;
        self.releases(survey).await
    }

    /// A later source is not asked once the earlier ones have every minor.
    async fn survey(
        &mut self,
        sources: &'a [SourceSpec],
        interval: &Interval,
        needs: Needs,
    ) -> Result<Survey<'a>, Abort> {
        let mut survey = Survey::default();
        let mut knows_every_release = false;
        for source in sources {
            let offers = self.offers(source).await?;
            knows_every_release |= source.kind() == Some(RemoteKind::Official)
                && offers.unreachable.is_none()
                && !offers.listing.versions.is_empty();
            survey.add(source, offers, needs, |version| interval.contains(version));
            if interval.minors().all(|minor| survey.settles(minor)) {
                break;
            }
        }
        self.unreachable
            .extend(survey.unreachable.iter().map(|(kind, _)| *kind).filter(|_| !knows_every_release));
        Ok(survey)
    }

    async fn releases(&mut self, survey: Survey<'a>) -> Result<Vec<Release>, Abort> {
        // An update that no source answers has updated nothing.
        if let Some((_, fault)) = survey.unreachable.first().filter(|_| self.store.update && !survey.has_answer) {
            return Err(fault.clone().into());
        }
        survey
            .unreachable
            .iter()
            .for_each(|(kind, fault)| self.store.warn_unreachable(*kind, fault));
        let mut releases = Vec::new();
        for Candidate { source, version, fit } in survey.best.into_values() {
            let release = self.release(source, version).await?;
            debug!(%version, source = %release.source(), ?fit, "chose the first source with the best fit");
            releases.push(release);
        }
        Ok(releases)
    }

    /// The release from the first source that has all of it.
    pub async fn named(&mut self, spec: VersionSpec, needs: Needs) -> Result<Release, Abort> {
        let minor = spec.first().minor;
        if minor < Minor::OLDEST {
            let problem =
                Problem::new(format!("Kubernetes {spec} is older than the oldest supported, {}", Minor::OLDEST));
            return Err(Abort::Input(problem.hint("`kubematrix versions` lists those on offer").into()));
        }
        let store = self.store;
        let mut survey = Survey::default();
        for source in &store.order {
            let offers = match (source.kind().and_then(|kind| self.pins(kind)), spec) {
                (Some(pins), VersionSpec::Exact(version)) if pins.releases.contains_key(&version) => {
                    Offers { listing: Listing { versions: [version].into(), lacks_etcd: false }, unreachable: None }
                }
                _ => self.offers(source).await?,
            };
            survey.add(source, offers, needs, |version| spec.matches(version));
            if survey.settles(minor) {
                break;
            }
        }
        if survey.best.is_empty() {
            // It was named before. It is not among the offers, so that ranges keep their meaning.
            for source in &store.order {
                let pinned = source.kind().and_then(|kind| self.pins(kind)).filter(|_| !store.update);
                let versions = pinned.into_iter().flat_map(|pins| pins.releases.keys().copied()).collect();
                let offers = Offers { listing: Listing { versions, lacks_etcd: false }, unreachable: None };
                survey.add(source, offers, needs, |version| spec.matches(version));
            }
        }
        if survey.best.is_empty() {
            survey = self.beyond_the_lock(spec, needs, survey.known).await;
        }
        if survey.best.is_empty() {
            let Survey { known, unreachable, .. } = survey;
            let around = [known.range(..spec.first()).next_back(), known.range(spec.last()..).next()];
            let nearest: Vec<_> = around.into_iter().flatten().map(Version::to_string).collect();
            let hint = (!nearest.is_empty()).then(|| format!("nearest on offer: {}", nearest.join(" and ")));
            return Err(not_found(&format!("Kubernetes {spec}"), hint, unreachable));
        }
        Ok(self
            .releases(survey)
            .await?
            .pop()
            .ok_or_else(|| Fault::bug("a version that was found has no release"))?)
    }

    /// The version may be newer than the lock, or than the cached index.
    async fn beyond_the_lock(&mut self, spec: VersionSpec, needs: Needs, known: BTreeSet<Version>) -> Survey<'a> {
        let store = self.store;
        store.conda_forge.index.distrust_cache().await;
        self.asked.retain(|_, answer| answer.is_err());
        let mut survey = Survey { known, ..Survey::default() };
        for (source, kind) in store.order.iter().filter_map(|source| Some((source, source.kind()?))) {
            let offers = match self.ask(kind).await {
                Ok(listing) => Offers { listing, unreachable: None },
                Err(fault) => Offers { listing: Listing::default(), unreachable: Some(fault) },
            };
            survey.add(source, offers, needs, |version| spec.matches(version));
            if survey.settles(spec.first().minor) {
                break;
            }
        }
        survey
    }

    /// Every version of the sources that a selection of `interval` would ask.
    pub async fn offered(&mut self, interval: &Interval) -> Result<BTreeSet<Version>, Abort> {
        let survey = self.survey(self.sources_for_ranges(), interval, Needs::default()).await?;
        survey
            .unreachable
            .iter()
            .for_each(|(kind, fault)| self.store.warn_unreachable(*kind, fault));
        Ok(survey.known)
    }

    /// The names of the sources whose releases a range may have missed.
    pub fn unreachable(&self) -> BTreeSet<String> {
        self.unreachable.iter().map(RemoteKind::to_string).collect()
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
    pub(super) fn recall<T>(&self, kind: RemoteKind, find: impl Fn(&Pins) -> Option<T>) -> Option<T> {
        [self.pins(kind), self.seen_offline(kind)].into_iter().flatten().find_map(find)
    }

    async fn release(&mut self, source: &SourceSpec, version: Version) -> Result<Release, Abort> {
        let kind = match source {
            SourceSpec::Remote { kind, .. } => *kind,
            SourceSpec::Local(dir) => {
                let programs = local::releases(dir)?.remove(&version).unwrap_or_default();
                return Ok(Release { version, origin: Provenance::Local(programs) });
            }
        };
        let mut artifacts = match self.recall(kind, |pins| pins.releases.get(&version).cloned()) {
            Some(artifacts) => artifacts,
            None => self.store.remote(kind).servers(version).await?,
        };
        if let Some(etcd) = artifacts.iter_mut().find(|artifact| is_etcd_alone(artifact)) {
            self.renew_etcd(etcd, kind, version).await?;
        } else if !artifacts.iter().any(|artifact| artifact.provides.contains(&Program::Etcd)) {
            artifacts.push(self.first_etcd(kind, version).await?);
        }
        self.pins_mut(kind).releases.insert(version, artifacts.clone());
        artifacts.retain(|artifact| !is_scheduler(artifact));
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
                let pinned =
                    |pins: &Pins| pins.releases.get(&release.version)?.iter().find(|one| is_scheduler(one)).cloned();
                let scheduler = match self.recall(*kind, pinned) {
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

fn minors(versions: &BTreeSet<Version>) -> String {
    let minors: BTreeSet<Minor> = versions.iter().map(|version| version.minor).collect();
    Vec::from_iter(minors.iter().map(Minor::to_string)).join(", ")
}

/// If a source could not be asked, the version may well exist: that is a fault, not the user's mistake.
fn not_found(what: &str, hint: Option<String>, unreachable: Vec<(RemoteKind, Fault)>) -> Abort {
    match (unreachable.into_iter().next(), hint) {
        (Some((_, fault)), None) => fault.into(),
        (Some((kind, fault)), Some(hint)) => {
            Fault::unavailable(format!("no source that answered has {what} ({hint}); {kind}: {fault}")).into()
        }
        (None, hint) => Abort::Input(Problem { message: format!("no source has {what}"), hint }.into()),
    }
}
