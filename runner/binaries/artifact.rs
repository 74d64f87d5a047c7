use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    str::FromStr,
};

use derive_more::{Deref, Display};
use lazy_regex::regex_is_match;
use serde::{Deserialize, Serialize};
use sha2::{Sha256, Sha512, digest::DynDigest};

use super::source_spec::RemoteKind;
use crate::{
    host::file_digest,
    model::{Digest, Fault, Problem, Version, from_text, to_text},
};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Display, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[display("{}", self.name())]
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
    /// Set if the file is not from its release's own source.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub source: Option<RemoteKind>,
}

#[derive(Debug, Clone, PartialEq, Eq, Deref, Display)]
pub(super) struct FileName(String);

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Display)]
#[display("{algorithm}:{hex}")]
pub(super) struct Checksum {
    /// `sha256` or `sha512`.
    pub algorithm: String,
    pub hex: String,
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
        let path = self.0.get(&program).map(PathBuf::as_path);
        path.ok_or_else(|| Fault::unavailable(format!("this release has no {program}")))
    }
}

impl Release {
    pub fn provides(&self, program: Program) -> bool {
        match &self.origin {
            Provenance::Remote(_, artifacts) => artifacts.iter().any(|artifact| artifact.provides.contains(&program)),
            Provenance::Local(programs) => programs.0.contains_key(&program),
        }
    }

    /// The programs of a `local=` source, which no checksum pins.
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
    /// An installed tool is read in full. `None` if it cannot be read.
    pub fn digest(&self) -> Option<Digest> {
        Some(Digest::of(match self {
            Self::Installed(path) => file_digest(path).ok()?,
            Self::Fetched(_, _, pinned) => pinned.package.checksum.hex.clone(),
        }))
    }
}

impl Artifact {
    /// Validates a source's entry like any other input.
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

impl FromStr for FileName {
    type Err = Problem;

    fn from_str(text: &str) -> Result<Self, Problem> {
        if !regex_is_match!("^[A-Za-z0-9][-A-Za-z0-9_.+]*$", text) {
            return Err(Problem::new(format!("`{text}` is not a plain file name")));
        }
        Ok(Self(text.to_owned()))
    }
}

impl Checksum {
    pub fn hasher(&self) -> Box<dyn DynDigest + Send> {
        if self.algorithm == "sha512" { Box::new(Sha512::default()) } else { Box::new(Sha256::default()) }
    }
}

impl FromStr for Checksum {
    type Err = Problem;

    fn from_str(text: &str) -> Result<Self, Problem> {
        let parts = text.split_once(':').filter(|(_, hex)| hex.bytes().all(|byte| byte.is_ascii_hexdigit()));
        match parts {
            Some((algorithm, hex)) if matches!((algorithm, hex.len()), ("sha256", 64) | ("sha512", 128)) => {
                Ok(Self { algorithm: algorithm.to_owned(), hex: hex.to_ascii_lowercase() })
            }
            _ => Err(Problem::new("this is not a sha256 or sha512 checksum")),
        }
    }
}

from_text!(FileName, {"type": "string"});
from_text!(Checksum, {"type": "string"});
to_text!(FileName);
to_text!(Checksum);
