//! `matrix.lock`: what each source offered, and the files of each release that was used.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::Path,
};

use serde::{Deserialize, Serialize};
use serde_saphyr::FlowSeq;

use super::{
    Platform,
    artifact::{Artifact, PinnedTool},
    source_spec::RemoteKind,
};
use crate::{
    host::write_atomically,
    input::{Document, InputError, Located},
    model::{Fault, FaultContext, Problem, Version},
};

const FORMAT: u32 = 1;
const HEADER: &str = "# Written by kubematrix. Commit it; `kubematrix fetch --update` moves to newer releases.\n";

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Lock {
    format: u32,
    platforms: BTreeMap<String, BTreeMap<RemoteKind, Pins>>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Pins {
    /// `None` until the source has been asked.
    #[serde(skip_serializing_if = "is_unwritten")]
    pub status: Option<ListStatus>,
    /// Minors and ranges are resolved against this list, so that they keep their meaning.
    #[serde(serialize_with = "on_one_line")]
    pub offers: BTreeSet<Version>,
    /// `None` until the source has been asked.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next: Option<Next>,
    pub releases: BTreeMap<Version, Vec<Artifact>>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub tools: BTreeMap<String, PinnedTool>,
}

/// A source's newest pre-release of the coming minor.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Next {
    None,
    #[serde(untagged)]
    Is(Version),
}

/// The result of asking a source for its versions.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum ListStatus {
    Listed,
    /// Written as no status at all. If this source is the first, `all` and ranges cover no other.
    #[serde(skip)]
    FirstSourceOnly,
    ListedWithoutEtcd,
    Unreachable,
}

fn is_unwritten(status: &Option<ListStatus>) -> bool {
    matches!(status, None | Some(ListStatus::FirstSourceOnly))
}

fn on_one_line<S: serde::Serializer>(versions: &BTreeSet<Version>, serializer: S) -> Result<S::Ok, S::Error> {
    FlowSeq(versions).serialize(serializer)
}

impl Default for Lock {
    fn default() -> Self {
        Self { format: FORMAT, platforms: BTreeMap::new() }
    }
}

impl Lock {
    pub fn read(path: &Path) -> Result<Self, Box<InputError>> {
        #[derive(Deserialize)]
        struct Header {
            format: Located<u32>,
        }
        if !path.exists() {
            return Ok(Self::default());
        }
        let document = Document::read(path)?;
        let regenerate = |mut error: Box<InputError>| {
            error.hint = Some("restore the file, or delete it to resolve the versions again".into());
            error
        };
        if let Some(Header { format }) = document.parse().map_err(regenerate)?
            && *format != FORMAT
        {
            let problem =
                Problem::new(format!("this is format {}, and this kubematrix reads format {FORMAT}", *format));
            return Err(document.error(format.at, problem.hint("upgrade kubematrix")));
        }
        let mut lock: Self = document.parse().map_err(regenerate)?.unwrap_or_default();
        // The first release wrote no status, and its ranges covered the first source alone.
        let all_pins = lock.platforms.values_mut().flat_map(BTreeMap::values_mut);
        for pins in all_pins.filter(|pins| !pins.offers.is_empty()) {
            pins.status.get_or_insert(ListStatus::FirstSourceOnly);
        }
        Ok(lock)
    }

    pub fn write(&self, path: &Path) -> Result<(), Fault> {
        let mut lock = self.clone();
        for sources in lock.platforms.values_mut() {
            sources.retain(|_, pins| *pins != Pins::default());
        }
        let options = serde_saphyr::ser_options! { prefer_block_scalars: false };
        let text = serde_saphyr::to_string_with_options(&lock, options).doing("write matrix.lock")?;
        write_atomically(path, format!("{HEADER}{text}").as_bytes())
    }

    pub fn pins(&self, platform: Platform, source: RemoteKind) -> Option<&Pins> {
        self.platforms.get(&platform.to_string())?.get(&source)
    }

    pub fn pins_mut(&mut self, platform: Platform, source: RemoteKind) -> &mut Pins {
        self.platforms.entry(platform.to_string()).or_default().entry(source).or_default()
    }

    /// The newest version on offer for any platform.
    pub fn newest_offer(&self) -> Option<Version> {
        let all_pins = self.platforms.values().flat_map(BTreeMap::values);
        all_pins.filter_map(|pins| pins.offers.last().copied()).max()
    }

    pub fn merge(&mut self, other: &Self) {
        for (platform, sources) in &other.platforms {
            for (source, theirs) in sources {
                let ours = self.platforms.entry(platform.clone()).or_default().entry(*source).or_default();
                ours.status = theirs.status.filter(|status| *status != ListStatus::Unreachable).or(ours.status);
                ours.offers.extend(&theirs.offers);
                ours.next = ours.next.max(theirs.next);
                ours.releases.extend(theirs.releases.clone());
                ours.tools.extend(theirs.tools.clone());
            }
        }
    }
}

/// Refuses a lock file that a run would refuse.
pub fn check_lock(path: &Path) -> Result<(), Box<InputError>> {
    Lock::read(path).map(drop)
}
