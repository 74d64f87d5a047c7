//! Flags that several commands share.

use std::{env, path::PathBuf, sync::Arc, time::Duration};

use regex::Regex;

use super::exit::CliResult;
use crate::{
    binaries::{Platform, SourceSpec, Store, StoreOptions},
    expression::Pattern,
    input::InputError,
    model::{Problem, ProviderKind, Timeout, UpgradePath, VersionSelection},
    plan::{ColumnChoice, Input},
    project::Project,
    results::Events,
};

const DEFAULT_STALL_LIMIT: Duration = Duration::from_secs(30);

#[derive(Clone, Default, clap::Args)]
pub(super) struct ConfigFlag {
    /// The matrix file [default: matrix.yaml, if there is one]
    #[arg(short, long, value_name = "FILE")]
    pub config: Option<PathBuf>,
}

#[derive(Clone, Default, clap::Args)]
pub(super) struct SourceFlags {
    /// Use only matrix.lock and the cache
    #[arg(long)]
    pub offline: bool,
    /// Ask the sources for newer releases than matrix.lock has
    #[arg(long, conflicts_with = "offline")]
    pub update: bool,
}

#[derive(Clone, clap::Args)]
pub(super) struct ColumnFlags {
    /// Versions to use instead of the matrix file's columns: supported, latest, all, '>=1.29' or 1.29,1.34.0
    #[arg(long, value_name = "VERSIONS")]
    pub versions: Option<VersionSelection>,
    /// A column that starts as FROM and is upgraded in place to TO, instead of the matrix file's columns; may be repeated
    #[arg(long = "upgrade", value_name = "FROM:TO", conflicts_with_all = ["context", "clusters"])]
    pub upgrades: Vec<UpgradePath>,
    #[command(flatten)]
    kind: ClusterFlags,
    /// Run on the existing cluster of this kubeconfig context, instead of the matrix file's columns
    #[arg(long, value_name = "NAME", conflicts_with = "clusters")]
    pub context: Option<String>,
    /// Only this column of the matrix file, by its name or as in logs/; may be repeated
    #[arg(long = "cluster", value_name = "NAME", conflicts_with = "versions")]
    pub clusters: Vec<String>,
}

#[derive(Clone, clap::Args)]
pub(super) struct ClusterFlags {
    /// What runs the clusters, whatever the matrix file says
    #[arg(long)]
    provider: Option<ProviderKind>,
    /// Give each native cluster a scheduler and N simulated nodes, so that workloads get ready
    #[arg(long, value_name = "N")]
    nodes: Option<u16>,
    /// A column for each kind of cluster: default, a name from `kubematrix profiles`, a file, or several joined by +
    #[arg(long = "profile", value_name = "A,B", value_delimiter = ',')]
    profiles: Vec<String>,
}

#[derive(clap::Args)]
pub(super) struct SuiteFlags {
    /// Suite files, directories, KUTTL or Chainsaw tests, or builtin:NAME [default: those of the matrix file, or the built-in suites]
    #[arg(value_name = "PATH")]
    pub paths: Vec<String>,
    /// Only tests whose suite/test matches
    #[arg(long, value_name = "REGEX", value_parser = Pattern::regex)]
    filter: Option<Regex>,
}

impl SuiteFlags {
    pub fn input(&self) -> Input {
        Input::Suites { paths: self.paths.clone(), filter: self.filter.clone() }
    }
}

impl ColumnFlags {
    pub fn choice(&self) -> ColumnChoice {
        let Self { versions, upgrades, kind, context, clusters } = self.clone();
        ColumnChoice { versions, upgrades, context, clusters, ..kind.choice() }
    }
}

impl ClusterFlags {
    pub fn choice(&self) -> ColumnChoice {
        ColumnChoice {
            provider: self.provider,
            nodes: self.nodes,
            profiles: self.profiles.clone(),
            ..ColumnChoice::default()
        }
    }
}

impl ConfigFlag {
    pub fn load(&self) -> CliResult<Project> {
        Ok(Project::load(self.config.as_deref())?)
    }
}

impl SourceFlags {
    pub fn open(&self, project: &Project, events: &Events) -> CliResult<Arc<Store>> {
        let sources = env_var("KUBEMATRIX_SOURCES", |list| list.split(',').map(str::parse::<SourceSpec>).collect())?;
        let stall_limit = env_var("KUBEMATRIX_DOWNLOAD_TIMEOUT", str::parse::<Timeout>)?;
        let platform = env_var("KUBEMATRIX_PLATFORM", str::parse)?.unwrap_or_else(Platform::current);
        Ok(Arc::new(Store::open(StoreOptions {
            sources: sources.unwrap_or_else(|| project.sources(platform)),
            platform,
            update: self.update,
            cache: cache_dir(),
            offline: self.offline,
            stall_limit: stall_limit.map_or(DEFAULT_STALL_LIMIT, |limit| limit.0),
            events: events.clone(),
        })?))
    }
}

pub(super) fn cache_dir() -> Option<PathBuf> {
    let chosen = env::var_os("KUBEMATRIX_CACHE").filter(|path| !path.is_empty());
    chosen.map(PathBuf::from).or_else(|| Some(dirs::cache_dir()?.join("kubematrix")))
}

fn env_var<T>(name: &str, parse: impl Fn(&str) -> Result<T, Problem>) -> Result<Option<T>, Box<InputError>> {
    let Some(value) = env::var_os(name).filter(|value| !value.is_empty()) else { return Ok(None) };
    parse(&value.to_string_lossy())
        .map(Some)
        .map_err(|problem| InputError::about(name, problem))
}
