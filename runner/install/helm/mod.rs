//! Charts, which real helm renders, installs and upgrades.

mod blame;
mod digest;
mod install;
mod release;
mod render;
mod run;
mod suffix;
mod unsent;
mod usable;
mod values;
mod watch;

use std::{
    fs,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use itertools::Itertools;
use serde::Deserialize;
use tokio::process::Command;

use self::values::Values;
use super::{DEFAULT_NAMESPACE, Source};
use crate::{
    binaries::HelmVersion,
    host::{REDUCED_GO_GC, Scratch},
    input::{CHART_FILE, Document, IGNORE_FILE, OwnFiles},
    model::{Digest, Fault, FaultContext, Object},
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
    /// A linked copy of the chart that ignores `output`, for helm to read. `None` if there is no `output`.
    view: Option<Scratch>,
}

#[derive(Clone, Copy, PartialEq, Eq, derive_more::Display)]
#[display(rename_all = "lowercase")]
enum HelmVerb {
    Install,
    Upgrade,
}

impl Chart {
    pub(super) fn new(helm: Helm, path: &Path, source: &Source, own: &OwnFiles) -> Result<Arc<Self>, Fault> {
        // Otherwise helm could take the path for the name of a chart in a repository.
        let path: PathBuf = Path::new(".").join(path).components().collect();
        let output = if path.is_dir() { own.output_in(&path) } else { Vec::new() };
        let view = (!output.is_empty()).then(|| view_without(&path, &output)).transpose()?;
        let release = source.release.clone().unwrap_or_else(|| release_named_for(&path));
        let namespace = source.namespace.as_deref().unwrap_or(DEFAULT_NAMESPACE).to_owned();
        Ok(Arc::new(Self { helm, path, release, namespace, values: Values::of(source), output, view }))
    }

    fn command(&self, verb: &str, namespace: &str, flags: &[String]) -> Command {
        let location = self.view.as_ref().map_or_else(|| self.path.clone(), |view| view.path().join("chart"));
        let mut helm = Command::new(&self.helm.path);
        helm.envs([REDUCED_GO_GC]).env_remove("HELM_DEBUG");
        helm.args([verb, "--namespace", namespace]).args(self.values.flags()).args(flags);
        helm.args(["--", &self.release]).arg(location);
        helm
    }

    /// What helm has printed, without what comes from reading the chart through links.
    fn errors(&self, stderr: &[u8]) -> String {
        let errors = String::from_utf8_lossy(stderr);
        let Some(view) = &self.view else { return errors.into_owned() };
        let errors = errors.lines().filter(|line| !line.contains("found symbolic link in path")).join("\n");
        errors.replace(&*view.path().join("chart").to_string_lossy(), &self.path.to_string_lossy())
    }
}

impl HelmVerb {
    /// Whether this operation creates `object`: any object that is no hook, or a hook for this operation.
    fn includes(self, object: &Object) -> bool {
        let is_own = |event: &str| event.trim().to_lowercase().ends_with(&self.to_string());
        hook_events(object).is_none_or(|events| events.split(',').any(is_own))
    }
}

pub(super) fn hook_events(object: &Object) -> Option<&str> {
    object.annotation("helm.sh/hook")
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
    #[derive(Deserialize)]
    struct ChartFile {
        name: String,
    }
    let metadata = Document::read(&chart.join(CHART_FILE)).and_then(|document| document.parse::<ChartFile>());
    let by_file = || chart.file_stem().unwrap_or_default().to_string_lossy().into_owned();
    let name = metadata.ok().flatten().map_or_else(by_file, |metadata| metadata.name).to_lowercase();
    let name = name.replace(|c: char| !c.is_ascii_alphanumeric(), "-");
    name[..name.len().min(LONGEST_RELEASE_NAME)].trim_matches('-').to_owned()
}

/// helm packs every file of a chart into the release, which has a limit that reports and logs would soon pass.
fn view_without(chart: &Path, ignored: &[PathBuf]) -> Result<Scratch, Fault> {
    let scratch = Scratch::new()?;
    let dir = scratch.path().join("chart");
    let build = || -> std::io::Result<()> {
        fs::create_dir(&dir)?;
        for entry in fs::read_dir(std::path::absolute(chart)?)? {
            let entry = entry?;
            if entry.file_name() != IGNORE_FILE {
                symlink(entry.path(), dir.join(entry.file_name()))?;
            }
        }
        let mut rules = fs::read(chart.join(IGNORE_FILE)).unwrap_or_default();
        for path in ignored {
            let path = path.to_string_lossy();
            let escaped = lazy_regex::regex!(r"[\\*?\[]").replace_all(&path, r"\$0");
            rules.extend(format!("\n/{escaped}").bytes());
        }
        fs::write(dir.join(IGNORE_FILE), rules)
    };
    build().doing(format_args!("link the files of {}", chart.display()))?;
    Ok(scratch)
}
