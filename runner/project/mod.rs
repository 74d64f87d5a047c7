//! `matrix.yaml`: which clusters to start, and which suites to run on them.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    time::Duration,
};

use schemars::JsonSchema;
use serde::Deserialize;

use crate::{
    binaries::{HelmChoice, Platform, SourceSpec},
    chainsaw::ChainsawOptions,
    check::CheckEntry,
    cluster::{ExistingSettings, Flags, Image, K3sSettings, KindSettings, NodeEntry, ProfileCatalog, Settings},
    exec::CommandEntry,
    input::{Document, InputError, Located, MATRIX_FILES, Position},
    kuttl::KuttlOptions,
    matching::Ignore,
    model::{
        ColumnName, InjectionKinds, InjectionSpec, OneOrMany, PathOr, Problem, ProviderKind, Timeout, UpgradePath,
        VersionSelection, VersionSpec,
    },
    suite::{SharedSetup, StepEntry, Suite},
};

/// Which clusters kubematrix starts, and which suites it runs on them.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
#[schemars(title = "matrix.yaml")]
pub struct MatrixFile {
    /// One column for each of these versions. Default: `all`, unless `clusters` or `upgrades` has entries.
    pub versions: Option<VersionSelection>,
    /// One more column for each of these paths, such as `1.33:1.34`.
    #[serde(default)]
    pub upgrades: Vec<UpgradePath>,
    /// Each column is there once for each of these: `default`, a built-in profile, a path, or several joined by `+`.
    pub profiles: Option<Located<OneOrMany<String>>>,
    /// For `diff`, `bisect` and the end states of `--faults`.
    #[serde(default)]
    pub diff: DiffOptions,
    /// What runs the clusters. Default: `native`.
    pub provider: Option<ProviderKind>,
    /// Suite files and directories, relative to this file, or `builtin:NAME`. Default: `suites/` if it is there, or else the built-in suites.
    pub suites: Option<OneOrMany<String>>,
    /// Where native binaries come from, in order.
    pub sources: Option<OneOrMany<SourceSpec>>,
    /// Steps that run once on each cluster, before all suites and commands.
    #[serde(default)]
    pub setup: Vec<Located<StepEntry>>,
    /// How long a controller has to remove its finalizers from what a test created. Default: 30s.
    cleanup_timeout: Option<Timeout>,
    /// Kinds of fault that `run` injects, or `all`.
    #[serde(default)]
    pub faults: OneOrMany<InjectionKinds>,
    /// Single faults that `run` injects.
    #[serde(default)]
    pub fault: OneOrMany<InjectionSpec>,
    /// The most faults for each test and column. Default: 100.
    pub fault_budget: Option<usize>,
    /// How long a controller has, after a test with a fault, to reach the clean end state. Default: 45s.
    pub fault_timeout: Option<Timeout>,
    /// Your own test commands.
    #[serde(default)]
    pub commands: Vec<Located<CommandEntry>>,
    /// What a bare `kubematrix check` installs.
    #[serde(default)]
    checks: Vec<PathOr<CheckEntry>>,
    /// The helm for charts and commands: a version such as 3, or a path. Default: the one on PATH, or the newest.
    helm: Option<HelmChoice>,
    /// The URL of each repository that a chart's dependency names as `@NAME`.
    #[serde(default)]
    pub chart_repositories: BTreeMap<String, String>,
    /// For KUTTL suites: run labels, template variables, and marks for cases.
    #[serde(default)]
    pub kuttl: KuttlOptions,
    /// For Chainsaw's tests: its release, configuration and values, and marks for tests.
    #[serde(default)]
    pub chainsaw: ChainsawOptions,
    /// More columns, each with its own settings.
    #[serde(default)]
    pub clusters: Vec<Located<ClusterEntry>>,
    /// Whether kube-controller-manager runs. Default: true.
    controllers: Option<bool>,
    /// Simulated nodes for every native column: a number, a pool, or a list of pools. Default: none.
    nodes: Option<OneOrMany<NodeEntry>>,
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
    /// Profiles, in place of those at the top of the file.
    pub profiles: Option<Located<OneOrMany<String>>>,
    /// What runs this cluster.
    pub provider: Option<ProviderKind>,
    /// Whether kube-controller-manager runs.
    controllers: Option<bool>,
    /// Simulated nodes, in place of those at the top of the file.
    nodes: Option<OneOrMany<NodeEntry>>,
    /// Feature gates of the apiserver, the controller-manager and the scheduler.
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

/// A `matrix.yaml`, or the defaults where there is none.
#[derive(Debug, Default)]
pub struct Project {
    pub file: MatrixFile,
    pub path: Option<PathBuf>,
    pub document: Option<Document>,
}

impl Project {
    /// Reads `path`, or else the `matrix.yaml` of the working directory if it has one.
    pub fn load(path: Option<&Path>) -> Result<Self, Box<InputError>> {
        let Some(path) = path.or_else(|| MATRIX_FILES.iter().map(Path::new).find(|path| path.exists())) else {
            return Ok(Self::default());
        };
        let document = Document::read(path)?;
        Ok(Self { file: document.parse()?.unwrap_or_default(), path: Some(path.to_owned()), document: Some(document) })
    }

    /// An error that points at `at` in the matrix file, if there is such a position.
    pub fn error(&self, at: Option<Position>, problem: Problem) -> Box<InputError> {
        match (&self.document, at) {
            (Some(document), Some(at)) => document.error(at, problem),
            _ => problem.into(),
        }
    }

    /// The directory that the file's paths are relative to.
    pub fn dir(&self) -> &Path {
        self.path.as_deref().and_then(Path::parent).unwrap_or(Path::new(""))
    }

    pub fn setup(&self) -> Result<SharedSetup, Box<InputError>> {
        match &self.document {
            Some(document) => SharedSetup::load(document, self.dir(), self.file.setup.clone()),
            None => Ok(SharedSetup::default()),
        }
    }

    /// A suite for each of the file's `commands`.
    pub fn commands(&self) -> Vec<Suite> {
        self.file.commands.iter().map(|entry| entry.value.clone().suite(self.dir())).collect()
    }

    pub fn checks(&self) -> Vec<CheckEntry> {
        let entries = self.file.checks.iter();
        entries.map(|PathOr(entry)| entry.clone().relative_to(self.dir())).collect()
    }

    /// The built-in profiles, and those that the file names by their path.
    pub fn profile_catalog(&self) -> ProfileCatalog {
        let lists = self.file.clusters.iter().flat_map(|entry| &entry.profiles).chain(&self.file.profiles);
        ProfileCatalog::with_files_of(lists.flat_map(|list| &list.value.0).chain(self.profiles_of_checks()), self.dir())
    }

    pub fn profiles_of_checks(&self) -> impl Iterator<Item = &String> {
        self.file.checks.iter().flat_map(|PathOr(entry)| &entry.profiles.0)
    }

    pub fn helm(&self) -> Option<HelmChoice> {
        self.file.helm.clone().map(|helm| helm.relative_to(self.dir()))
    }

    /// A warning for each setting of an entry of `clusters` that its own provider never reads.
    pub fn ineffective_settings(&self) -> Vec<String> {
        let mut warnings = Vec::new();
        for entry in &self.file.clusters {
            let provider = entry.provider.or(self.file.provider).unwrap_or_default();
            let in_containers = matches!(provider, ProviderKind::K3s | ProviderKind::Kind);
            let settings = self.settings(Some(entry));
            let unread = [
                ("kind", entry.kind != KindSettings::default() && provider != ProviderKind::Kind),
                ("k3s", entry.k3s != K3sSettings::default() && provider != ProviderKind::K3s),
                ("existing", entry.existing != ExistingSettings::default() && provider != ProviderKind::Existing),
                ("nodes", entry.nodes.is_some() && provider != ProviderKind::Native),
                ("flags.scheduler", !entry.flags.scheduler.is_empty() && settings.node_count() == 0),
                ("loadImages", !entry.load_images.is_empty() && !in_containers),
                ("flags.controllerManager", !entry.flags.controller_manager.is_empty() && !settings.controllers),
            ];
            let file = self.document.as_ref().map(Document::name).unwrap_or_default();
            for (key, _) in unread.into_iter().filter(|(_, is_unread)| *is_unread) {
                warnings.push(format!("{file}:{}: `{key}` has no effect on this {provider} column", entry.at.line));
            }
        }
        warnings
    }

    pub fn cleanup_timeout(&self) -> Timeout {
        self.file.cleanup_timeout.unwrap_or(Timeout(Duration::from_secs(30)))
    }

    pub fn lock_path(&self) -> PathBuf {
        self.dir().join("matrix.lock")
    }

    pub fn sources(&self, platform: Platform) -> Vec<SourceSpec> {
        let rooted = |source: &SourceSpec| match source {
            SourceSpec::Local(dir) => SourceSpec::Local(self.dir().join(dir)),
            remote @ SourceSpec::Remote { .. } => remote.clone(),
        };
        let Some(OneOrMany(sources)) = &self.file.sources else { return SourceSpec::defaults(platform) };
        sources.iter().map(rooted).collect()
    }

    /// The settings of a column: the file's, with those of its entry added.
    pub fn settings(&self, entry: Option<&ClusterEntry>) -> Settings {
        let file = &self.file;
        let own = entry.cloned().unwrap_or_default();
        let OneOrMany(nodes) = own.nodes.or(file.nodes.clone()).unwrap_or_default();
        Settings {
            controllers: own.controllers.or(file.controllers).unwrap_or(true),
            nodes: nodes.into_iter().map(|NodeEntry(pool)| pool).collect(),
            feature_gates: file.feature_gates.clone().into_iter().chain(own.feature_gates).collect(),
            flags: file.flags.clone().followed_by(&own.flags),
            profile: None,
            load_images: [&file.load_images[..], &own.load_images].concat(),
            kind: own.kind.or_defaults(file.kind.clone(), self.dir()),
            k3s: own.k3s.or_defaults(file.k3s.clone()),
            existing: own.existing.or_defaults(file.existing.clone(), self.dir()),
        }
    }
}
