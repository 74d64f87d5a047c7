//! Alphas, betas and release candidates. They are never among a source's offers, so that no range includes one.

use super::{Resolver, SourceSpec, local, lock::Pins, select::Survey, source::Offers};
use crate::{
    input::Abort,
    model::{Problem, Version},
};

impl<'a> Resolver<'a> {
    /// The newest pre-release of the coming minor, or why there is none. The lock keeps it until `--update`.
    pub(super) async fn next(&mut self) -> Result<Result<Version, Problem>, Abort> {
        let store = self.store;
        let locked = store.remotes().find_map(|kind| self.find_pinned(kind, |pins| pins.next));
        let locked = locked.filter(|_| !store.update);
        let (mut newest, mut unreachable) = (Vec::from_iter(locked.map(|next| (next, None))), None);
        for source in &store.sources {
            match source {
                SourceSpec::Local(dir) => newest.extend(local::releases(dir)?.into_keys().map(|one| (one, None))),
                SourceSpec::Remote { .. } if locked.is_some() => {}
                SourceSpec::Remote { kind, .. } => match store.remote(*kind).newest().await {
                    Ok(version) => newest.extend(version.map(|version| (version, Some(*kind)))),
                    Err(fault) => unreachable = unreachable.or(Some((*kind, fault))),
                },
            }
        }
        let newest = newest.into_iter().max();
        let next = newest.filter(|(version, _)| version.is_prerelease() && version.patch == 0);
        match (next, &unreachable) {
            (None, Some((_, fault))) => return Err(fault.clone().context("cannot look up `next`").into()),
            _ => store.warn_unreachable(unreachable.as_slice()),
        }
        for kind in store.remotes().filter(|_| locked.is_none()) {
            let (pins, own) = (self.pins_mut(kind), next.filter(|(_, source)| *source == Some(kind)));
            if let Some(superseded) = std::mem::replace(&mut pins.next, own.map(|(version, _)| version))
                && pins.next != Some(superseded)
            {
                pins.releases.remove(&superseded);
            }
        }
        Ok(next.map(|(version, _)| version).ok_or_else(|| match newest {
            Some((newest, _)) => Problem::new(format!("no source has a pre-release of a minor after {newest}")),
            None => Problem::new("no source has pre-releases").hint("add official to the sources"),
        }))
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
