//! Alphas, betas and release candidates. They are never among a source's offers, so that no range includes one.

use std::cmp::Reverse;

use super::{
    Resolver, SourceSpec, local,
    lock::{Next, Pins},
    select::Survey,
    source::Offers,
    source_spec::RemoteKind,
};
use crate::{
    input::Abort,
    model::{Fault, Minor, Problem, Version},
};

impl Pins {
    /// The pre-release that it takes the place of is dropped.
    pub(super) fn set_next(&mut self, next: Option<Next>) {
        if let Some(Next::Is(old)) = self.next.filter(|_| self.next != next) {
            self.releases.remove(&old);
        }
        self.next = next;
    }
}

pub(super) fn no_next() -> Problem {
    Problem::new("no source has a pre-release of the coming minor")
        .hint("official has one from some weeks after each release; `--update` asks again")
}

impl<'a> Resolver<'a> {
    /// The newest pre-release of the first minor that has no release.
    pub(super) async fn next(&mut self) -> Result<Option<Version>, Abort> {
        let store = self.store;
        let (mut coming, mut unreachable) = (Minor::OLDEST, Vec::new());
        for source in &store.sources {
            let offers = self.offers(source).await?;
            coming = offers
                .versions
                .last()
                .map_or(coming, |newest| coming.max(Minor(newest.minor.0.saturating_add(1))));
            unreachable.extend(source.kind().zip(offers.unreachable));
        }
        let mut found = Vec::new();
        for source in &store.sources {
            match source {
                SourceSpec::Local(dir) => found.extend(local::releases(dir)?.into_keys()),
                SourceSpec::Remote { kind, .. } if unreachable.iter().any(|(own, _)| own == kind) => {}
                SourceSpec::Remote { kind, .. } => match self.next_at(*kind, coming).await {
                    Ok(Next::Is(version)) => found.push(version),
                    Ok(Next::None) => {}
                    Err(fault) => unreachable.push((*kind, fault)),
                },
            }
        }
        let next = found
            .into_iter()
            .filter(|one| one.minor >= coming)
            .max_by_key(|one| (Reverse(one.minor), *one));
        if let Some((_, fault)) = unreachable.first().filter(|_| next.is_none()) {
            return Err(fault.clone().context("cannot look up `next`").into());
        }
        store.warn_unreachable(&unreachable);
        Ok(next)
    }

    /// The lock keeps the answer until `--update`, also if there is none.
    async fn next_at(&mut self, kind: RemoteKind, coming: Minor) -> Result<Next, Fault> {
        if let Some(locked) = self.find_pinned(kind, |pins| pins.next).filter(|_| !self.store.update) {
            return Ok(locked);
        }
        let next = self.store.remote(kind).newest_prerelease(coming).await?.map_or(Next::None, Next::Is);
        self.pins_mut(kind).set_next(Some(next));
        Ok(next)
    }

    /// Which source has `version`. One that the lock names is not looked up.
    pub(super) async fn survey_prerelease(&self, version: Version) -> Result<Survey<'a>, Abort> {
        let store = self.store;
        let is_pinned = |kind| self.find_pinned(kind, |pins: &Pins| pins.releases.get(&version).map(drop)).is_some();
        let is_locked = store.remotes().any(is_pinned);
        let mut survey = Survey::default();
        for source in &store.sources {
            let has_it = match source {
                SourceSpec::Local(dir) => Ok(local::releases(dir)?.contains_key(&version)),
                SourceSpec::Remote { kind, .. } if is_locked => Ok(is_pinned(*kind)),
                SourceSpec::Remote { kind, .. } => store.remote(*kind).has_prerelease(version).await,
            };
            let offers = match has_it {
                Ok(has_it) => Offers::of(has_it.then_some(version)),
                Err(fault) => Offers { unreachable: Some(fault), ..Offers::default() },
            };
            survey.add(source, offers, |_| true);
            if survey.has_whole_fit(version.minor) {
                break;
            }
        }
        Ok(survey)
    }
}
