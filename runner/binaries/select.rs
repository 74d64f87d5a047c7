//! Chooses the versions for a selection, and the source of each.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use tracing::debug;

use super::{Release, Resolver, SourceSpec, prerelease::no_next, source::Offers, source_spec::RemoteKind};
use crate::{
    input::Abort,
    model::{Fault, FaultKind, Interval, Minor, Problem, Selector, Version, VersionSelection, VersionSpec},
};

/// How much of a control plane a source has, best first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Fit {
    Whole,
    /// Another source has to give the etcd.
    WithoutEtcd,
    /// It has neither kube-controller-manager nor kube-scheduler.
    WithoutControllers,
}

/// The release that stands for a minor.
#[derive(Clone, Copy)]
struct Candidate<'a> {
    source: &'a SourceSpec,
    version: Version,
    fit: Fit,
}

/// The offers of the sources that were asked so far, with the best candidate for each minor.
#[derive(Default)]
pub(super) struct Survey<'a> {
    best: BTreeMap<Minor, Candidate<'a>>,
    known: BTreeSet<Version>,
    unreachable: Vec<(RemoteKind, Fault)>,
    has_answer: bool,
}

impl<'a> Survey<'a> {
    pub fn add(&mut self, source: &'a SourceSpec, offers: Offers, wanted: impl Fn(Version) -> bool) {
        let Offers { versions, lacks_etcd, unreachable } = offers;
        let fit = match source.kind() {
            Some(RemoteKind::Envtest) => Fit::WithoutControllers,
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

    pub fn has_whole_fit(&self, minor: Minor) -> bool {
        self.best.get(&minor).is_some_and(|best| best.fit == Fit::Whole)
    }
}

impl<'a> Resolver<'a> {
    /// The selected releases, oldest first.
    pub async fn select(&mut self, selection: &VersionSelection) -> Result<Vec<Release>, Abort> {
        let mut releases = BTreeMap::new();
        for selector in &selection.0 {
            let found = match selector {
                // For some weeks after each release there is none, which must not stop the other versions.
                Selector::Named(VersionSpec::Next) if selection.0.len() > 1 => match self.next().await? {
                    Some(next) => vec![self.named(VersionSpec::Exact(next)).await?],
                    None => {
                        self.store.warn_once(format!("`next` is left out: {}", no_next().one_line()));
                        Vec::new()
                    }
                },
                Selector::Named(spec) => vec![self.named(*spec).await?],
                _ => self.one_per_minor(selector).await?,
            };
            releases.extend(found.into_iter().map(|release| (release.version, release)));
        }
        Ok(releases.into_values().collect())
    }

    async fn one_per_minor(&mut self, selector: &Selector) -> Result<Vec<Release>, Abort> {
        let (mut sources, interval) = match selector {
            Selector::Each(interval) => (self.sources_for_ranges(), interval.clone()),
            _ => (&self.store.sources[..], Interval::all()),
        };
        let survey = loop {
            let mut survey = self.survey(sources, &interval).await?;
            let newest = survey.known.last().map_or(Minor::OLDEST, |version| version.minor);
            survey.best.retain(|_, best| selector.contains(best.version, newest));
            // An old lock limits ranges to the first source, to keep their meaning. An empty range has none to keep.
            if survey.best.is_empty() && sources.len() < self.store.sources.len() {
                sources = &self.store.sources;
            } else if !self.withdraw_missing(&survey).await {
                break survey;
            }
        };
        if survey.best.is_empty() {
            let minors = survey.known.iter().map(|version| version.minor).dedup().join(", ");
            let hint = format!("on offer: {minors}; `kubematrix fetch --update` looks for newer ones");
            let hint = (!survey.known.is_empty()).then_some(hint);
            return Err(not_found(&format!("a version in `{selector}`"), hint, survey.unreachable));
        }
        self.releases(survey).await
    }

    /// A mirror may list more than it holds. Takes the first such minor off its source's offers, and says if it did.
    async fn withdraw_missing(&mut self, survey: &Survey<'a>) -> bool {
        for (minor, &Candidate { source, version, .. }) in &survey.best {
            if let Some(kind) = source.kind()
                && self.find_pinned(kind, |pins| pins.releases.get(&version).map(drop)).is_none()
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
    pub async fn within(&mut self, interval: &Interval) -> Result<Vec<Release>, Abort> {
        let survey = self.survey(self.sources_for_ranges(), interval).await?;
        self.releases(survey).await
    }

    /// Collects the offers of `sources`. A later source is not asked once the earlier ones have every minor.
    async fn survey(&mut self, sources: &'a [SourceSpec], interval: &Interval) -> Result<Survey<'a>, Abort> {
        let mut survey = Survey::default();
        let mut knows_every_release = false;
        for source in sources {
            let offers = self.offers(source).await?;
            knows_every_release |= source.kind() == Some(RemoteKind::Official)
                && offers.unreachable.is_none()
                && !offers.versions.is_empty();
            survey.add(source, offers, |version| interval.contains(version));
            if interval.minors().all(|minor| survey.has_whole_fit(minor)) {
                break;
            }
        }
        if !knows_every_release {
            self.unreachable.extend(survey.unreachable.iter().map(|(kind, _)| *kind));
        }
        Ok(survey)
    }

    pub(super) async fn releases(&mut self, survey: Survey<'a>) -> Result<Vec<Release>, Abort> {
        // An update that no source answers has updated nothing.
        if let Some((_, fault)) = survey.unreachable.first().filter(|_| self.store.update && !survey.has_answer) {
            return Err(fault.clone().into());
        }
        self.store.warn_unreachable(&survey.unreachable);
        let mut releases = Vec::new();
        for Candidate { source, version, fit } in survey.best.into_values() {
            let release = self.pin_release(source, version).await?;
            debug!(%version, source = %release.source(), ?fit, "chose the first source with the best fit");
            releases.push(release);
        }
        Ok(releases)
    }

    /// The release from the first source that has all of it.
    pub async fn named(&mut self, spec: VersionSpec) -> Result<Release, Abort> {
        let (first, last) = match spec.span() {
            Some(span) => span,
            None => self.next().await?.map(|next| (next, next)).ok_or_else(no_next)?,
        };
        let minor = first.minor;
        if minor < Minor::OLDEST {
            let problem =
                Problem::new(format!("Kubernetes {spec} is older than the oldest supported, {}", Minor::OLDEST));
            return Err(Abort::Input(problem.hint("`kubematrix versions` lists those on offer").into()));
        }
        if last.is_prerelease() {
            let survey = self.survey_prerelease(last).await?;
            return self.only_release(survey, VersionSpec::Exact(last), (first, last)).await;
        }
        let store = self.store;
        let wanted = |version: Version| !version.is_prerelease() && spec.matches(version);
        let mut survey = Survey::default();
        for source in &store.sources {
            let offers = match (source.kind().and_then(|kind| self.pins(kind)), spec) {
                (Some(pins), VersionSpec::Exact(version)) if pins.releases.contains_key(&version) => {
                    Offers::of([version])
                }
                _ => self.offers(source).await?,
            };
            survey.add(source, offers, wanted);
            if survey.has_whole_fit(minor) {
                break;
            }
        }
        if survey.best.is_empty() {
            // A version that was named earlier is pinned, but not among the offers, so that ranges keep their meaning.
            for source in &store.sources {
                let pinned = source.kind().and_then(|kind| self.pins(kind)).filter(|_| !store.update);
                let versions = pinned.into_iter().flat_map(|pins| pins.releases.keys().copied());
                survey.add(source, Offers::of(versions), wanted);
            }
        }
        if survey.best.is_empty() {
            survey = self.survey_again(minor, wanted, survey.known).await;
        }
        self.only_release(survey, spec, (first, last)).await
    }

    async fn only_release(
        &mut self,
        survey: Survey<'a>,
        spec: VersionSpec,
        (first, last): (Version, Version),
    ) -> Result<Release, Abort> {
        if survey.best.is_empty() {
            let Survey { known, unreachable, .. } = survey;
            let around = [known.range(..first).next_back(), known.range(last..).next()];
            let nearest = around.into_iter().flatten().join(" and ");
            let coming = if known.range(last..).next().is_none() { "; `next` is the newest pre-release" } else { "" };
            let hint = (!nearest.is_empty()).then(|| format!("nearest on offer: {nearest}{coming}"));
            return Err(not_found(&format!("Kubernetes {spec}"), hint, unreachable));
        }
        let release = self.releases(survey).await?.pop();
        Ok(release.ok_or_else(|| Fault::bug("a version that was found has no release"))?)
    }

    /// Asks the sources again, since the version may be newer than the lock or than the cached index.
    async fn survey_again(
        &mut self,
        minor: Minor,
        wanted: impl Fn(Version) -> bool,
        known: BTreeSet<Version>,
    ) -> Survey<'a> {
        let store = self.store;
        store.conda_forge.index.require_fresh().await;
        self.asked.retain(|_, offers| offers.unreachable.is_some());
        let mut survey = Survey { known, ..Survey::default() };
        for (source, kind) in store.sources.iter().filter_map(|source| Some((source, source.kind()?))) {
            survey.add(source, self.current_offers(kind).await, &wanted);
            if survey.has_whole_fit(minor) {
                break;
            }
        }
        survey
    }

    /// Every version of the sources that a selection of `interval` would ask.
    pub async fn offered(&mut self, interval: &Interval) -> Result<BTreeSet<Version>, Abort> {
        let survey = self.survey(self.sources_for_ranges(), interval).await?;
        self.store.warn_unreachable(&survey.unreachable);
        Ok(survey.known)
    }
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
