use std::{fmt, path::PathBuf, str::FromStr};

use serde::{Deserialize, Serialize};
use url::Url;

use super::Platform;
use crate::model::{Problem, from_text};

/// Where native binaries come from: `conda-forge`, `official=https://mirror.example` or `local=DIR`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum SourceSpec {
    Remote { kind: RemoteKind, mirror: Option<Url> },
    Local(PathBuf),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum RemoteKind {
    CondaForge,
    Official,
    Envtest,
}

impl RemoteKind {
    const ALL: [Self; 3] = [Self::CondaForge, Self::Official, Self::Envtest];

    fn name(self) -> &'static str {
        match self {
            Self::CondaForge => "conda-forge",
            Self::Official => "official",
            Self::Envtest => "envtest",
        }
    }
}

impl SourceSpec {
    pub(super) fn kind(&self) -> Option<RemoteKind> {
        if let Self::Remote { kind, .. } = self { Some(*kind) } else { None }
    }

    pub fn defaults(platform: Platform) -> Vec<Self> {
        let kinds: &[RemoteKind] = if platform.is_macos() {
            &[RemoteKind::Envtest, RemoteKind::CondaForge, RemoteKind::Official]
        } else {
            &[RemoteKind::CondaForge, RemoteKind::Official]
        };
        kinds.iter().map(|&kind| Self::Remote { kind, mirror: None }).collect()
    }
}

impl FromStr for SourceSpec {
    type Err = Problem;

    fn from_str(text: &str) -> Result<Self, Problem> {
        let text = text.trim();
        if let Some(dir) = text.strip_prefix("local=").or(text.starts_with(['/', '.']).then_some(text)) {
            return Ok(Self::Local(dir.into()));
        }
        let (name, mirror) = text.split_once('=').map_or((text, None), |(name, mirror)| (name, Some(mirror)));
        let kind = RemoteKind::ALL.into_iter().find(|kind| kind.name() == name).ok_or_else(|| {
            let known: Vec<_> = RemoteKind::ALL.map(RemoteKind::name).into_iter().chain(["local=DIR"]).collect();
            Problem::unknown("source", name, &known)
        })?;
        let mirror = mirror.map(|mirror| {
            Url::parse(&format!("{}/", mirror.trim_end_matches('/')))
                .ok()
                .filter(|url| matches!(url.scheme(), "http" | "https"))
                .ok_or_else(|| {
                    Problem::new(format!("the mirror of {kind} is not an http or https URL"))
                        .hint(format!("write {kind}=https://mirror.example/path"))
                })
        });
        Ok(Self::Remote { kind, mirror: mirror.transpose()? })
    }
}

impl fmt::Display for RemoteKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

from_text!(SourceSpec, {
    "type": "string",
    "examples": ["conda-forge", "official", "envtest", "official=https://mirror.example", "local=./bin"]
});
