use std::{path::PathBuf, str::FromStr};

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

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, derive_more::Display, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[display(rename_all = "kebab-case")]
pub enum RemoteKind {
    CondaForge,
    Official,
    Envtest,
}

impl SourceSpec {
    pub(super) fn kind(&self) -> Option<RemoteKind> {
        if let Self::Remote { kind, .. } = self { Some(*kind) } else { None }
    }

    pub fn defaults(platform: Platform) -> Vec<Self> {
        let kinds: &[RemoteKind] = match () {
            () if platform.is_macos() => &[RemoteKind::CondaForge, RemoteKind::Envtest, RemoteKind::Official],
            // conda-forge's programs are linked against glibc, and the official ones against nothing.
            () if platform.lacks_glibc_here() => &[RemoteKind::Official],
            () => &[RemoteKind::CondaForge, RemoteKind::Official],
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
        let kinds = [RemoteKind::CondaForge, RemoteKind::Official, RemoteKind::Envtest];
        let kind = kinds.into_iter().find(|kind| kind.to_string() == name).ok_or_else(|| {
            let known: Vec<_> = kinds.iter().map(RemoteKind::to_string).chain(["local=DIR".into()]).collect();
            Problem::unknown("source", name, &known)
        })?;
        let Some(mirror) = mirror else { return Ok(Self::Remote { kind, mirror: None }) };
        match Url::parse(&format!("{}/", mirror.trim_end_matches('/'))) {
            Ok(url) if matches!(url.scheme(), "http" | "https") => Ok(Self::Remote { kind, mirror: Some(url) }),
            _ => Err(Problem::new(format!("the mirror of {kind} is not an http or https URL"))
                .hint(format!("write {kind}=https://mirror.example/path"))),
        }
    }
}

from_text!(SourceSpec, {
    "type": "string",
    "examples": ["conda-forge", "official", "envtest", "official=https://mirror.example", "local=./bin"]
});
