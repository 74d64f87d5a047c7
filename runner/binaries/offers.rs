//! What each source offers: as the lock has it, or else as the source says now.

use std::collections::BTreeSet;

use itertools::Itertools;

use super::{
    Resolver, SourceSpec, local,
    lock::{ListStatus, Pins},
    source::Offers,
    source_spec::RemoteKind,
};
use crate::{
    input::InputError,
    model::{Fault, Minor, Version},
};

impl<'a> Resolver<'a> {
    /// The sources that `all` and ranges cover.
    pub(super) fn sources_for_ranges(&self) -> &'a [SourceSpec] {
        let sources = &self.store.sources[..];
        let first = self.store.remotes().next().and_then(|kind| self.pins(kind));
        let is_first_alone = first.is_some_and(|pins| pins.status == Some(ListStatus::FirstSourceOnly));
        if is_first_alone && !self.store.update { sources.get(..1).unwrap_or_default() } else { sources }
    }

    pub(super) async fn offers(&mut self, source: &SourceSpec) -> Result<Offers, Box<InputError>> {
        let kind = match source {
            SourceSpec::Remote { kind, .. } => *kind,
            SourceSpec::Local(dir) => {
                return Ok(Offers::of(local::releases(dir)?.into_keys().filter(|one| !one.is_prerelease())));
            }
        };
        let status = self.pins(kind).and_then(|pins| pins.status);
        let locked = self.pins(kind).and_then(locked_offers);
        if let Some(locked) = locked.clone().filter(|_| !self.store.update) {
            let cause = "it could not be reached when matrix.lock was written; `--update` asks it again";
            let unreachable = (status == Some(ListStatus::Unreachable)).then(|| Fault::unavailable(cause));
            return Ok(Offers { unreachable, ..locked });
        }
        let current = self.current_offers(kind).await;
        match (&current.unreachable, locked) {
            (None, _) => pin(self.pins_mut(kind), &current),
            (Some(_), Some(locked)) => return Ok(Offers { unreachable: current.unreachable, ..locked }),
            // Otherwise the next run, or another shard, would ask again and might get other columns.
            (Some(_), None) => self.pins_mut(kind).status = Some(ListStatus::Unreachable),
        }
        Ok(current)
    }

    /// What a source offers now. Its answer is kept, so that it is asked once.
    pub(super) async fn current_offers(&mut self, kind: RemoteKind) -> Offers {
        if let Some(offers) = self.asked.get(&kind) {
            return offers.clone();
        }
        let offers = match self.seen_offline(kind).and_then(locked_offers) {
            Some(offers) => offers,
            None => match self.store.remote(kind).list().await {
                Ok(mut offers) => {
                    offers.versions.retain(|version| version.minor >= Minor::OLDEST);
                    offers
                }
                Err(fault) => Offers { unreachable: Some(fault), ..Offers::default() },
            },
        };
        self.asked.insert(kind, offers.clone());
        offers
    }

    /// Takes out a minor that a source lists, but has no programs for.
    pub(super) fn withdraw(&mut self, kind: RemoteKind, minor: Minor) {
        self.pins_mut(kind).offers.retain(|version| version.minor != minor);
        if let Some(offers) = self.asked.get_mut(&kind) {
            offers.versions.retain(|version| version.minor != minor);
        }
    }

    /// The newest minor that is known to exist, on offer or not.
    pub fn newest_known(&self) -> Minor {
        let locked = [&self.lock, &self.seen].into_iter().filter_map(|lock| lock.newest_offer());
        locked.map(|version| version.minor).fold(Minor::NEWEST_KNOWN, Minor::max)
    }

    /// How to get minors newer than those on offer. `None` where all builds are the user's own.
    pub fn how_to_get_newer(&self) -> Option<&'static str> {
        match self.store.remotes().dedup().collect_vec()[..] {
            [] => None,
            [RemoteKind::CondaForge] => Some("add official to the sources, and pass --update"),
            _ => Some("`--update` asks the sources again, and moves matrix.lock to what they have"),
        }
    }
}

/// `None` if the source was never asked.
fn locked_offers(pins: &Pins) -> Option<Offers> {
    let lacks_etcd = pins.status? == ListStatus::ListedWithoutEtcd;
    Some(Offers { versions: pins.offers.clone(), lacks_etcd, unreachable: None })
}

/// A release that stood for its minor is dropped when a newer patch takes its place.
fn pin(pins: &mut Pins, Offers { versions, lacks_etcd, .. }: &Offers) {
    let is_superseded = |old: &Version| {
        pins.offers.iter().rfind(|version| version.minor == old.minor) == Some(old)
            && versions.iter().any(|new| new.minor == old.minor && new > old)
    };
    pins.releases.retain(|version, _| !is_superseded(version));
    let newest_minor = |all: &BTreeSet<Version>| all.last().map(|version| version.minor);
    if newest_minor(versions) != newest_minor(&pins.offers) {
        pins.set_next(None);
    }
    pins.offers.clone_from(versions);
    pins.status = Some(if *lacks_etcd { ListStatus::ListedWithoutEtcd } else { ListStatus::Listed });
}
