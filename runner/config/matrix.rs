//! `matrix.yaml`: which clusters to start, and which suites to run on them.

use std::{
    collections::BTreeMap,
    fmt,
    path::{Path, PathBuf},
    str::FromStr,
};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    InputError, Problem, Selection, SourceSpec, VersionSpec,
    scalar::{OneOrMany, from_text, to_text},
    yaml::Document,
};

pub const FILE_NAMES: [&str; 2] = ["matrix.yaml", "matrix.yml"];

/// Which clusters kubematrix starts, and which suites it runs on them.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
#[schemars(title = "matrix.yaml")]
pub struct MatrixFile {
    /// One column for each of these versions. Default: `all`, unless `clusters` has entries.
    pub versions: Option<Selection>,
    /// What runs the clusters. Default: `native`.
    pub provider: Option<ProviderKind>,
    /// Suite files and folders, relative to this file, or `builtin:NAME`. Default: the built-in suites.
    pub suites: Option<OneOrMany<String>>,
    /// Where native binaries come from, in order.
    pub sources: Option<OneOrMany<SourceSpec>>,
    /// More columns, each with its own settings.
    #[serde(default)]
    pub clusters: Vec<ClusterEntry>,
    /// Whether kube-controller-manager runs. Default: true.
    controllers: Option<bool>,
    /// Feature gates for every column.
    #[serde(default)]
    feature_gates: BTreeMap<String, bool>,
    /// Extra flags for every column.
    #[serde(default)]
    flags: Flags,
}

/// One column with its own settings, which add to those at the top of the file.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct ClusterEntry {
    /// A minor or an exact release.
    pub version: VersionSpec,
    /// Tells this column from others of the same version, in tables and for `--cluster`.
    pub name: Option<ColumnName>,
    /// What runs this cluster.
    pub provider: Option<ProviderKind>,
    /// Whether kube-controller-manager runs.
    controllers: Option<bool>,
    /// Feature gates of the apiserver and the controller-manager.
    #[serde(default)]
    feature_gates: BTreeMap<String, bool>,
    /// Extra flags.
    #[serde(default)]
    flags: Flags,
}

/// Extra command-line flags, such as `--runtime-config=api/all=true`.
#[derive(Debug, Clone, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Flags {
    #[serde(default)]
    pub apiserver: Vec<Flag>,
    #[serde(default)]
    pub controller_manager: Vec<Flag>,
    #[serde(default)]
    pub etcd: Vec<Flag>,
}

/// How one column's cluster is set up.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Settings {
    pub controllers: bool,
    pub feature_gates: BTreeMap<String, bool>,
    pub flags: Flags,
}

#[derive(
    Debug,
    Clone,
    Copy,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    JsonSchema,
    clap::ValueEnum,
)]
#[serde(rename_all = "lowercase")]
pub enum ProviderKind {
    /// etcd, kube-apiserver and kube-controller-manager as child processes
    #[default]
    Native,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Flag(pub String);

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ColumnName(String);

/// A `matrix.yaml`, or the defaults where there is none.
#[derive(Debug, Default)]
pub struct Project {
    pub file: MatrixFile,
    pub path: Option<PathBuf>,
}

impl Project {
    /// Reads `path`, or else the `matrix.yaml` of the working folder if it has one.
    pub fn load(path: Option<&Path>) -> Result<Self, Box<InputError>> {
        let Some(path) = path.or_else(|| FILE_NAMES.iter().map(Path::new).find(|path| path.exists())) else {
            return Ok(Self::default());
        };
        Ok(Self { file: Document::read(path)?.parse()?.unwrap_or_default(), path: Some(path.to_owned()) })
    }

    /// The folder that the file's paths are relative to.
    pub fn folder(&self) -> &Path {
        self.path.as_deref().and_then(Path::parent).unwrap_or(Path::new(""))
    }

    pub fn lock_path(&self) -> PathBuf {
        self.folder().join("matrix.lock")
    }

    pub fn sources(&self) -> Vec<SourceSpec> {
        let rooted = |source: &SourceSpec| match source {
            SourceSpec::Local(folder) => SourceSpec::Local(self.folder().join(folder)),
            remote @ SourceSpec::Remote { .. } => remote.clone(),
        };
        self.file.sources.as_ref().map_or_else(SourceSpec::defaults, |sources| sources.0.iter().map(rooted).collect())
    }
}

impl MatrixFile {
    pub fn settings(&self, entry: Option<&ClusterEntry>) -> Settings {
        let mut settings = Settings {
            controllers: entry.and_then(|entry| entry.controllers).or(self.controllers).unwrap_or(true),
            feature_gates: self.feature_gates.clone(),
            flags: self.flags.clone(),
        };
        if let Some(entry) = entry {
            settings.feature_gates.extend(entry.feature_gates.clone());
            settings.flags.apiserver.extend_from_slice(&entry.flags.apiserver);
            settings.flags.controller_manager.extend_from_slice(&entry.flags.controller_manager);
            settings.flags.etcd.extend_from_slice(&entry.flags.etcd);
        }
        settings
    }
}

impl FromStr for Flag {
    type Err = Problem;

    fn from_str(text: &str) -> Result<Self, Problem> {
        let name = text.split('=').next().and_then(|name| name.strip_prefix("--")).filter(|name| !name.contains(' '));
        let Some(name) = name.map(|name| name.replace('_', "-")) else {
            return Err(Problem::new(format!("`{text}` is not a flag")).hint("write each flag as `--name=value`"));
        };
        let reserved = ["bind-address", "address", "port", "secure-port", "insecure-port", "etcd-servers", "data-dir"];
        if reserved.contains(&name.as_str()) || name.starts_with("listen-") {
            return Err(Problem::new(format!("`--{name}` cannot be changed"))
                .hint("kubematrix chooses addresses and folders itself, to keep each cluster private"));
        }
        Ok(Self(text.to_owned()))
    }
}

impl FromStr for ColumnName {
    type Err = Problem;

    fn from_str(text: &str) -> Result<Self, Problem> {
        let allowed = |c: char| c.is_alphanumeric() || "-_.".contains(c);
        if text.is_empty() || text.len() > 64 || !text.chars().all(allowed) {
            return Err(Problem::new(format!("`{text}` cannot name a cluster"))
                .hint("it also names a log folder: use up to 64 letters, digits, `-`, `_` and `.`"));
        }
        Ok(Self(text.to_owned()))
    }
}

impl fmt::Display for ColumnName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl fmt::Display for ProviderKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Native => "native",
        })
    }
}

from_text!(Flag, {"type": "string", "pattern": "^--"});
from_text!(ColumnName, {"type": "string"});
to_text!(ColumnName);
