//! Charts, which real helm renders, installs and upgrades.

mod blame;
mod dependencies;
mod digest;
mod install;
mod operate;
mod random_names;
mod release;
mod render;
mod repositories;
mod run;
mod suffix;
mod unsent;
mod usable;
mod values;
mod view;
mod watch;

use std::{
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use itertools::Itertools;

use tokio::process::Command;

pub(super) use self::{dependencies::DependencyBuilder, view::Linker};
use self::{values::Values, view::View};
use super::{DEFAULT_NAMESPACE, Source};
use crate::{
    binaries::HelmVersion,
    host::{Captured, REDUCED_GO_GC, require_tool_success, run_captured},
    input::{Abort, ChartFile},
    model::{Digest, Fault, Object},
};

pub(super) const RENDER_LIMIT: Duration = Duration::from_secs(300);
/// Part of helm's refusal of a version that the chart does not declare.
const OUTSIDE_KUBE_VERSION: &str = "chart requires kubeVersion";
const LONGEST_RELEASE_NAME: usize = 53;

#[derive(Clone)]
pub struct Helm {
    pub path: PathBuf,
    pub version: HelmVersion,
    /// `None` if helm's file cannot be read.
    pub digest: Option<Digest>,
}

#[derive(Clone)]
pub struct Chart {
    pub helm: Helm,
    /// The chart's path as the user wrote it.
    path: PathBuf,
    release: String,
    /// The namespace for rendering with no cluster.
    namespace: String,
    values: Values,
    /// The files that kubematrix writes into the chart's directory.
    output: Vec<PathBuf>,
    view: Option<Arc<View>>,
}

#[derive(Clone, Copy, PartialEq, Eq, derive_more::Display)]
#[display(rename_all = "lowercase")]
pub(super) enum HelmVerb {
    Install,
    Upgrade,
    Uninstall,
    Test,
}

impl Helm {
    fn command(&self) -> Command {
        let mut helm = Command::new(&self.path);
        helm.envs([REDUCED_GO_GC]).env_remove("HELM_DEBUG");
        helm
    }
}

impl Chart {
    pub(super) async fn new(path: &Path, source: &Source, mut linker: Linker<'_, '_>) -> Result<Arc<Self>, Abort> {
        // Otherwise helm could take the path for the name of a chart in a repository.
        let path: PathBuf = Path::new(".").join(path).components().collect();
        let output = if path.is_dir() { linker.own.output_in(&path) } else { Vec::new() };
        let (view, helm) = (linker.view(&path, &output, 0).await?.map(Arc::new), linker.helm.clone());
        let release = source.release.clone().unwrap_or_else(|| release_named_for(&path));
        let namespace = source.namespace.as_deref().unwrap_or(DEFAULT_NAMESPACE).to_owned();
        Ok(Arc::new(Self { helm, path, release, namespace, values: Values::of(source), output, view }))
    }

    /// The same chart and values under another name. That is no shorter, so it meets any limit on names first.
    pub(super) fn as_other_release(&self, namespace: &str) -> Self {
        let release = other_name(&self.release, LONGEST_RELEASE_NAME);
        Self { release, namespace: namespace.to_owned(), ..self.clone() }
    }

    /// Where helm reads the chart.
    fn location(&self) -> PathBuf {
        self.view.as_ref().map_or_else(|| self.path.clone(), |view| view.path())
    }

    /// A packed chart is not looked into.
    fn may_have_crds(&self) -> bool {
        let mut entries = walkdir::WalkDir::new(self.location()).follow_links(true).into_iter().flatten();
        !self.path.is_dir()
            || entries.any(|one| one.file_name() == "crds" || one.path().extension().is_some_and(|end| end == "tgz"))
    }

    /// For a verb that takes the chart and its values.
    fn command(&self, verb: &str, namespace: &str, flags: &[String]) -> Command {
        let mut helm =
            self.release_command(verb, namespace, &Vec::from_iter(self.values.flags().chain(flags.to_vec())));
        helm.arg(self.location());
        helm
    }

    fn release_command(&self, verb: &str, namespace: &str, flags: &[String]) -> Command {
        let mut helm = self.helm.command();
        helm.args([verb, "--namespace", namespace]).args(flags).args(["--", &self.release]);
        helm
    }

    /// What helm has printed, without what comes from reading the chart through links.
    fn errors(&self, stderr: &[u8]) -> String {
        let errors = String::from_utf8_lossy(stderr);
        let Some(view) = &self.view else { return errors.into_owned() };
        let errors = errors.lines().filter(|line| !line.contains("found symbolic link in path")).join("\n");
        errors.replace(&*view.path().to_string_lossy(), &self.path.to_string_lossy())
    }
}

impl HelmVerb {
    /// Whether `object` is a hook that this operation runs.
    pub fn runs(self, object: &Object) -> bool {
        let own = if self == Self::Uninstall { "delete".to_owned() } else { self.to_string() };
        hook_operations(object).contains(&own)
    }
}

/// The operations that a hook is for, such as `upgrade` for `pre-upgrade`.
pub(super) fn hook_operations(hook: &Object) -> Vec<String> {
    let events = hook_events(hook).unwrap_or_default().to_lowercase();
    let events = events.split(',').map(str::trim).filter(|event| !event.is_empty());
    events
        .map(|event| {
            event
                .trim_start_matches("pre-")
                .trim_start_matches("post-")
                .trim_end_matches("-success")
                .to_owned()
        })
        .collect()
}

/// `name-2`, within `longest` bytes.
pub(super) fn other_name(name: &str, longest: usize) -> String {
    let stem = name[..name.floor_char_boundary(longest - 2)].trim_end_matches('.');
    Some(format!("{stem}-2"))
        .filter(|other| other != name)
        .unwrap_or_else(|| format!("{stem}-3"))
}

pub(super) fn hook_events(object: &Object) -> Option<&str> {
    object.annotation("helm.sh/hook")
}

/// A fault, unless helm has succeeded or has refused in its usual way.
async fn run_without_cluster(helm: &mut Command) -> Result<Captured, Fault> {
    let captured = run_captured(helm.env("KUBECONFIG", "/dev/null"), RENDER_LIMIT).await?;
    match captured.status.and_then(|status| status.code()) {
        Some(1) if captured.shortage.is_none() => Ok(captured),
        _ => require_tool_success(helm, &captured).map(|()| captured),
    }
}

/// What helm says went wrong, on one line.
fn error_of(errors: &str) -> String {
    let lines: Vec<&str> = errors.lines().map(str::trim).filter(|line| !line.is_empty()).collect();
    let start = lines.iter().position(|line| line.starts_with("Error: "));
    let from_start = &lines[start.unwrap_or(lines.len().saturating_sub(1))..];
    let said = from_start.iter().filter(|line| !line.starts_with("Use --debug")).join(" ");
    let prefixes = ["Error: ", "INSTALLATION FAILED: ", "UPGRADE FAILED: "];
    prefixes.iter().fold(&*said, |rest, prefix| rest.trim_start_matches(prefix)).to_owned()
}

fn release_named_for(chart: &Path) -> String {
    let named = chart.is_dir().then(|| ChartFile::of(chart).name).filter(|name| !name.is_empty());
    let name = named
        .unwrap_or_else(|| chart.file_stem().unwrap_or_default().to_string_lossy().into_owned())
        .to_lowercase();
    let name = name.replace(|c: char| !c.is_ascii_alphanumeric(), "-");
    name[..name.len().min(LONGEST_RELEASE_NAME)].trim_matches('-').to_owned()
}
