use std::{
    collections::BTreeMap,
    fmt,
    path::{Path, PathBuf},
    str::FromStr,
};

use serde::{Deserialize, Serialize};
use sha2::{Digest as _, Sha256, Sha512};

use super::source_spec::RemoteKind;
use crate::{
    host::file_digest,
    model::{Digest, Fault, Problem, Version, from_text, to_text},
};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Program {
    Etcd,
    KubeApiserver,
    KubeControllerManager,
    KubeScheduler,
    Kind,
    Kubectl,
    Helm,
    Chainsaw,
}

/// Programs that are ready to run.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Programs(pub(super) BTreeMap<Program, PathBuf>);

/// The control plane of one version, and where to get it.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Release {
    pub version: Version,
    pub(super) origin: Provenance,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) enum Provenance {
    Remote(RemoteKind, Vec<Artifact>),
    Local(Programs),
}

/// A program beside the control plane: the user's own from PATH, or else one to fetch.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Tool {
    Installed(PathBuf),
    Fetched(RemoteKind, Program, PinnedTool),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PinnedTool {
    pub version: String,
    pub(super) package: Artifact,
}

/// One file to download: a program, or an archive with programs in it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Artifact {
    pub file: FileName,
    pub checksum: Checksum,
    pub provides: Vec<Program>,
    /// Set if it is not from its release's own source.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub source: Option<RemoteKind>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct FileName(String);

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Checksum {
    Sha256(String),
    Sha512(String),
}

pub(super) enum Hasher {
    Sha256(Sha256),
    Sha512(Sha512),
}

impl Program {
    pub const CONTROL_PLANE: [Self; 4] =
        [Self::Etcd, Self::KubeApiserver, Self::KubeControllerManager, Self::KubeScheduler];

    pub fn name(self) -> &'static str {
        match self {
            Self::Etcd => "etcd",
            Self::KubeApiserver => "kube-apiserver",
            Self::KubeControllerManager => "kube-controller-manager",
            Self::KubeScheduler => "kube-scheduler",
            Self::Kind => "kind",
            Self::Kubectl => "kubectl",
            Self::Helm => "helm",
            Self::Chainsaw => "chainsaw",
        }
    }
}

impl Programs {
    pub fn path(&self, program: Program) -> Result<&Path, Fault> {
        self.0
            .get(&program)
            .map(PathBuf::as_path)
            .ok_or_else(|| Fault::unavailable(format!("this release has no {program}")))
    }
}

impl Release {
    pub fn provides(&self, program: Program) -> bool {
        match &self.origin {
            Provenance::Remote(_, artifacts) => artifacts.iter().any(|artifact| artifact.provides.contains(&program)),
            Provenance::Local(programs) => programs.0.contains_key(&program),
        }
    }

    /// Those of a `local=` source, which no checksum pins.
    pub fn local_programs(&self) -> impl Iterator<Item = PathBuf> {
        let programs = if let Provenance::Local(programs) = &self.origin { Some(programs) } else { None };
        programs.into_iter().flat_map(|programs| programs.0.values().cloned())
    }

    pub fn source(&self) -> String {
        match &self.origin {
            Provenance::Remote(kind, _) => kind.to_string(),
            Provenance::Local(_) => "local".into(),
        }
    }
}

impl Tool {
    /// It reads the whole of an installed one. `None` if it cannot.
    pub fn digest(&self) -> Option<Digest> {
        Some(Digest::of(match self {
            Self::Installed(path) => file_digest(path).ok()?,
            Self::Fetched(_, _, pinned) => pinned.package.checksum.hex().to_owned(),
        }))
    }
}

impl Artifact {
    /// From what a source says, which is checked like any other input.
    pub fn new(file: &str, checksum: &str, provides: &[Program]) -> Result<Self, Fault> {
        let refuse = |problem: Problem| {
            Fault::bad_reply(format!("the source's entry for {file} is unusable: {}", problem.message))
        };
        Ok(Self {
            file: file.parse().map_err(refuse)?,
            checksum: checksum.parse().map_err(refuse)?,
            provides: provides.to_vec(),
            source: None,
        })
    }
}

impl FileName {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl FromStr for FileName {
    type Err = Problem;

    fn from_str(text: &str) -> Result<Self, Problem> {
        let plain = text.starts_with(|c: char| c.is_ascii_alphanumeric())
            && text.chars().all(|c| c.is_ascii_alphanumeric() || "-_.+".contains(c));
        plain
            .then(|| Self(text.to_owned()))
            .ok_or_else(|| Problem::new(format!("`{text}` is not a plain file name")))
    }
}

impl Checksum {
    pub fn hex(&self) -> &str {
        let (Self::Sha256(hex) | Self::Sha512(hex)) = self;
        hex
    }

    pub fn hasher(&self) -> Hasher {
        match self {
            Self::Sha256(_) => Hasher::Sha256(Sha256::new()),
            Self::Sha512(_) => Hasher::Sha512(Sha512::new()),
        }
    }
}

impl Hasher {
    pub fn update(&mut self, bytes: &[u8]) {
        match self {
            Self::Sha256(state) => state.update(bytes),
            Self::Sha512(state) => state.update(bytes),
        }
    }

    pub fn finish(self) -> Checksum {
        match self {
            Self::Sha256(state) => Checksum::Sha256(hex::encode(state.finalize())),
            Self::Sha512(state) => Checksum::Sha512(hex::encode(state.finalize())),
        }
    }
}

impl FromStr for Checksum {
    type Err = Problem;

    fn from_str(text: &str) -> Result<Self, Problem> {
        let parts = text.split_once(':').filter(|(_, hex)| hex.bytes().all(|byte| byte.is_ascii_hexdigit()));
        match parts {
            Some(("sha256", hex)) if hex.len() == 64 => Ok(Self::Sha256(hex.to_ascii_lowercase())),
            Some(("sha512", hex)) if hex.len() == 128 => Ok(Self::Sha512(hex.to_ascii_lowercase())),
            _ => Err(Problem::new("this is not a sha256 or sha512 checksum")),
        }
    }
}

impl fmt::Display for Checksum {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Sha256(hex) => write!(f, "sha256:{hex}"),
            Self::Sha512(hex) => write!(f, "sha512:{hex}"),
        }
    }
}

impl fmt::Display for FileName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl fmt::Display for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

from_text!(FileName, {"type": "string"});
from_text!(Checksum, {"type": "string"});
to_text!(FileName);
to_text!(Checksum);
