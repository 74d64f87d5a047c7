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
    InputError, Problem, Selection, SourceSpec, UpgradePath, VersionSpec,
    providers::{ExistingSettings, Image, K3sSettings, KindSettings, ProviderKind},
    scalar::{OneOrMany, from_text, to_text},
    yaml::{Document, Located, Position},
};
use crate::diff::Ignore;
use crate::suite::{CommandEntry, KuttlOptions, StepEntry};

pub const FILE_NAMES: [&str; 2] = ["matrix.yaml", "matrix.yml"];

/// Which clusters kubematrix starts, and which suites it runs on them.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
#[schemars(title = "matrix.yaml")]
pub struct MatrixFile {
    /// One column for each of these versions. Default: `all`, unless `clusters` or `upgrades` has entries.
    pub versions: Option<Selection>,
    /// One more column for each of these paths, such as `1.33:1.34`.
    #[serde(default)]
    pub upgrades: Vec<UpgradePath>,
    /// For `diff` and `bisect`.
    #[serde(default)]
    pub diff: DiffOptions,
    /// What runs the clusters. Default: `native`.
    pub provider: Option<ProviderKind>,
    /// Suite files and folders, relative to this file, or `builtin:NAME`. Default: the built-in suites.
    pub suites: Option<OneOrMany<String>>,
    /// Where native binaries come from, in order.
    pub sources: Option<OneOrMany<SourceSpec>>,
    /// Steps that run once on each cluster, before all suites and commands.
    #[serde(default)]
    pub setup: Vec<Located<StepEntry>>,
    /// Your own test commands.
    #[serde(default)]
    pub commands: Vec<Located<CommandEntry>>,
    /// For KUTTL suites: run labels, template variables, and marks for cases.
    #[serde(default)]
    pub kuttl: KuttlOptions,
    /// More columns, each with its own settings.
    #[serde(default)]
    pub clusters: Vec<Located<ClusterEntry>>,
    /// Whether kube-controller-manager runs. Default: true.
    controllers: Option<bool>,
    /// Feature gates for every column.
    #[serde(default)]
    feature_gates: BTreeMap<String, bool>,
    /// Extra flags for every column.
    #[serde(default)]
    flags: Flags,
    /// Local images to load into k3s and kind clusters.
    #[serde(default)]
    load_images: Vec<Image>,
    #[serde(default)]
    kind: KindSettings,
    #[serde(default)]
    k3s: K3sSettings,
    #[serde(default)]
    existing: ExistingSettings,
}

/// One column with its own settings, which add to those at the top of the file.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct ClusterEntry {
    /// A minor or an exact release. An existing cluster needs none, but is checked against one.
    pub version: Option<VersionSpec>,
    /// In place of `version`: a path such as `1.33:1.34`.
    pub upgrade: Option<UpgradePath>,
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
    /// Local images to load into k3s and kind clusters.
    #[serde(default)]
    load_images: Vec<Image>,
    #[serde(default)]
    kind: KindSettings,
    #[serde(default)]
    k3s: K3sSettings,
    #[serde(default)]
    existing: ExistingSettings,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct DiffOptions {
    /// Fields to leave out, as `PATH` or `KIND:PATH`. `*` stands for anything.
    #[serde(default)]
    pub ignore: Vec<Ignore>,
}

/// Extra command-line flags, such as `--runtime-config=api/all=true`.
#[derive(Debug, Clone, Default, PartialEq, Eq, Deserialize, JsonSchema, Serialize)]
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
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Settings {
    pub controllers: bool,
    pub feature_gates: BTreeMap<String, bool>,
    pub flags: Flags,
    pub load_images: Vec<Image>,
    pub kind: KindSettings,
    pub k3s: K3sSettings,
    pub existing: ExistingSettings,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Flag(pub String);

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ColumnName(String);

/// A `matrix.yaml`, or the defaults where there is none.
#[derive(Debug, Default)]
pub struct Project {
    pub file: MatrixFile,
    pub path: Option<PathBuf>,
    pub document: Option<Document>,
}

impl Project {
    /// Reads `path`, or else the `matrix.yaml` of the working folder if it has one.
    pub fn load(path: Option<&Path>) -> Result<Self, Box<InputError>> {
        let Some(path) = path.or_else(|| FILE_NAMES.iter().map(Path::new).find(|path| path.exists())) else {
            return Ok(Self::default());
        };
        let document = Document::read(path)?;
        Ok(Self { file: document.parse()?.unwrap_or_default(), path: Some(path.to_owned()), document: Some(document) })
    }

    /// Places a problem in the file, if it is about a part of it.
    pub fn error(&self, at: Option<Position>, problem: Problem) -> Box<InputError> {
        match (&self.document, at) {
            (Some(document), Some(at)) => document.error(at, problem),
            _ => problem.into(),
        }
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

    /// The settings of a column: the file's, with those of its entry added.
    pub fn settings(&self, entry: Option<&ClusterEntry>) -> Settings {
        let (file, own) = (&self.file, entry.cloned().unwrap_or_default());
        Settings {
            controllers: own.controllers.or(file.controllers).unwrap_or(true),
            feature_gates: file.feature_gates.clone().into_iter().chain(own.feature_gates).collect(),
            flags: Flags {
                apiserver: [&file.flags.apiserver[..], &own.flags.apiserver].concat(),
                controller_manager: [&file.flags.controller_manager[..], &own.flags.controller_manager].concat(),
                etcd: [&file.flags.etcd[..], &own.flags.etcd].concat(),
            },
            load_images: [&file.load_images[..], &own.load_images].concat(),
            kind: own.kind.over(file.kind.clone(), self.folder()),
            k3s: own.k3s.over(file.k3s.clone()),
            existing: own.existing.over(file.existing.clone(), self.folder()),
        }
    }
}

impl Settings {
    /// The value of a `--feature-gates` flag, if there are any.
    pub fn feature_gate_list(&self) -> Option<String> {
        let gates: Vec<_> = self.feature_gates.iter().map(|(gate, on)| format!("{gate}={on}")).collect();
        (!gates.is_empty()).then(|| gates.join(","))
    }

    /// A key that would change answers, but that `provider` cannot honour.
    pub fn unsupported_by(&self, provider: ProviderKind) -> Option<&'static str> {
        let existing = provider == ProviderKind::Existing;
        let keys = [
            ("controllers: false", !self.controllers && provider != ProviderKind::Native),
            ("featureGates", existing && !self.feature_gates.is_empty()),
            ("flags", existing && self.flags != Flags::default()),
            ("flags.etcd", provider == ProviderKind::K3s && !self.flags.etcd.is_empty()),
        ];
        keys.into_iter().find(|(_, unsupported)| *unsupported).map(|(key, _)| key)
    }
}

impl Flag {
    /// The name without its dashes, and the value.
    pub fn split(&self) -> (&str, &str) {
        let flag = self.0.trim_start_matches('-');
        flag.split_once('=').unwrap_or((flag, "true"))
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

from_text!(Flag, {"type": "string", "pattern": "^--"});
from_text!(ColumnName, {"type": "string"});
to_text!(ColumnName);
