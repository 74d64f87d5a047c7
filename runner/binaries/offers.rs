//! What each source offers: as the lock has it, or else as the source says now.

use std::collections::BTreeSet;

use super::{
    Resolver, SourceSpec, local,
    lock::{Pins, Status},
    source::Listing,
    source_spec::RemoteKind,
};
use crate::{
    input::InputError,
    model::{Fault, Minor, Version},
};

#[derive(Default)]
pub(super) struct Offers {
    pub listing: Listing,
    /// Why the source may have more than that.
    pub unreachable: Option<Fault>,
}

impl<'a> Resolver<'a> {
    /// Those that `all` and ranges cover.
    pub(super) fn sources_for_ranges(&self) -> &'a [SourceSpec] {
        let order = &self.store.order[..];
        let first = self.store.remotes().next().and_then(|kind| self.pins(kind));
        let is_first_alone = first.is_some_and(|pins| pins.status == Some(Status::ListedAlone)) && !self.store.update;
        if is_first_alone { order.get(..1).unwrap_or_default() } else { order }
    }

    pub(super) async fn offers(&mut self, source: &SourceSpec) -> Result<Offers, Box<InputError>> {
        let kind = match source {
            SourceSpec::Remote { kind, .. } => *kind,
            SourceSpec::Local(dir) => {
                let listing = Listing { versions: local::releases(dir)?.into_keys().collect(), lacks_etcd: false };
                return Ok(Offers { listing, unreachable: None });
            }
        };
        let pinned = self
            .pins(kind)
            .filter(|pins| pins.status.is_some())
            .map(|pins| (listing(pins), pins.status));
        let offers = match pinned {
            Some((listing, status)) if !self.store.update => {
                let cause = "it could not be reached when matrix.lock was written; `--update` asks it again";
                Offers {
                    listing,
                    unreachable: (status == Some(Status::Unreachable)).then(|| Fault::unavailable(cause)),
                }
            }
            _ => match self.ask(kind).await {
                Ok(listing) => {
                    pin(self.pins_mut(kind), &listing);
                    Offers { listing, unreachable: None }
                }
                Err(fault) => {
                    // Otherwise the next run, or another shard, would ask again and might get other columns.
                    if pinned.is_none() {
                        self.pins_mut(kind).status = Some(Status::Unreachable);
                    }
                    Offers { listing: pinned.unwrap_or_default().0, unreachable: Some(fault) }
                }
            },
        };
        Ok(offers)
    }

    /// What a source offers now.
    pub(super) async fn ask(&mut self, kind: RemoteKind) -> Result<Listing, Fault> {
        if let Some(answer) = self.asked.get(&kind) {
            return answer.clone();
        }
        let answer = match self.seen_offline(kind).filter(|pins| pins.status.is_some()) {
            Some(pins) => Ok(listing(pins)),
            None => self.store.remote(kind).list().await.map(|mut listing| {
                listing.versions.retain(|version| version.minor >= Minor::OLDEST);
                listing
            }),
        };
        self.asked.insert(kind, answer.clone());
        answer
    }

    /// For a minor that a source lists, and has no programs for.
    pub(super) fn withdraw(&mut self, kind: RemoteKind, minor: Minor) {
        self.pins_mut(kind).offers.retain(|version| version.minor != minor);
        if let Some(Ok(listing)) = self.asked.get_mut(&kind) {
            listing.versions.retain(|version| version.minor != minor);
        }
    }

    /// The newest minor that is known to exist, on offer or not.
    pub fn newest_known(&self) -> Minor {
        let locked = [&self.lock, &self.seen].into_iter().filter_map(|lock| lock.newest_offer());
        locked.map(|version| version.minor).fold(Minor::NEWEST_KNOWN, Minor::max)
    }

    /// How to get minors newer than those on offer. `None` where all builds are the user's own.
    pub fn how_to_get_newer(&self) -> Option<&'static str> {
        let remotes: BTreeSet<RemoteKind> = self.store.remotes().collect();
        match Vec::from_iter(remotes)[..] {
            [] => None,
            [RemoteKind::CondaForge] => Some("add official to the sources, and pass --update"),
            _ => Some("`--update` asks the sources again, and moves matrix.lock to what they have"),
        }
    }
}

fn listing(pins: &Pins) -> Listing {
    Listing { versions: pins.offers.clone(), lacks_etcd: pins.status == Some(Status::ListedWithoutEtcd) }
}

/// A release that stood for its minor is dropped when a newer patch takes its place.
fn pin(pins: &mut Pins, Listing { versions, lacks_etcd }: &Listing) {
    let is_superseded = |old: &Version| {
        pins.offers.iter().rfind(|version| version.minor == old.minor) == Some(old)
            && versions.iter().any(|new| new.minor == old.minor && new > old)
    };
    pins.releases.retain(|version, _| !is_superseded(version));
    pins.offers.clone_from(versions);
    pins.status = Some(if *lacks_etcd { Status::ListedWithoutEtcd } else { Status::Listed });
}
