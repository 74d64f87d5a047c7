//! Tells kubematrix's own files from the user's, for when `--out` or the matrix file lies inside an input.

use std::{
    fs,
    path::{Path, PathBuf},
};

use super::{CHART_FILE, Document, HelmIgnore, MATRIX_FILES};

const RESULTS: &str = "results.json";
/// A file that marks each column's directory of logs.
pub const LOG_DIR_MARK: &str = ".kubematrix-logs";
const REPORTS: [&str; 5] = [RESULTS, "junit.xml", "compatibility.md", "index.html", "badge.svg"];
/// The directories in `--out`. The user may have directories of these names too.
const SUBDIRS: [&str; 5] = ["logs", "rerun", "diff", "bisect", "verify"];

/// The paths that the command line gives for this run.
#[derive(Debug, Clone, Default)]
pub struct OwnFiles {
    pub config: Option<PathBuf>,
    pub out: PathBuf,
}

impl OwnFiles {
    /// What this run or an earlier one writes inside `root`, relative to it.
    pub fn output_in(&self, root: &Path) -> Vec<PathBuf> {
        let out = relative_to(root, &self.out).map(|inner| root.join(inner));
        // A run refuses to replace a report that is not its own.
        let mut own: Vec<PathBuf> = out.iter().flat_map(|out| REPORTS.map(|name| out.join(name))).collect();
        let earlier = entries(root).chain([root.to_owned()]).filter(|dir| dir.join(RESULTS).is_file());
        for dir in out.into_iter().chain(earlier) {
            own.extend(REPORTS.into_iter().chain(SUBDIRS).flat_map(|name| own_paths(&dir.join(name))));
        }
        own.iter().filter_map(|path| Some(path.strip_prefix(root).ok()?.to_owned())).collect()
    }

    /// Whether a file without Kubernetes objects is one of kubematrix's: a matrix, a suite or results.
    pub(super) fn contains(&self, document: &Document) -> bool {
        let path = Path::new(document.name());
        let has_key = |key: &str| document.text().lines().any(|line| line.starts_with(key));
        let is_config =
            |config: &PathBuf| config.canonicalize().is_ok_and(|real| Some(real) == path.canonicalize().ok());
        MATRIX_FILES.iter().any(|name| path.ends_with(name))
            || self.config.as_ref().is_some_and(is_config)
            || (has_key("name:") && has_key("tests:"))
            || (path.ends_with(RESULTS) && path.parent().is_some_and(has_results))
    }
}

/// The paths under `path` that kubematrix wrote, or `path` itself if nothing in it is the user's.
fn own_paths(path: &Path) -> Vec<PathBuf> {
    let is_log_dir = path.parent().is_some_and(|dir| dir.ends_with("logs"))
        && [LOG_DIR_MARK, "kube-apiserver.log"].iter().any(|name| path.join(name).is_file());
    let is_report = REPORTS.iter().any(|name| path.ends_with(name)) && path.parent().is_some_and(has_results);
    if is_log_dir || is_report || !path.exists() {
        return vec![path.to_owned()];
    }
    if !path.is_dir() || path.is_symlink() {
        return Vec::new();
    }
    let children: Vec<PathBuf> = entries(path).collect();
    let parts: Vec<PathBuf> = children.iter().flat_map(|child| own_paths(child)).collect();
    if parts == children { vec![path.to_owned()] } else { parts }
}

fn has_results(dir: &Path) -> bool {
    [RESULTS, "compatibility.md"].iter().all(|name| dir.join(name).is_file())
}

/// The chart whose package would hold what is written into `out`.
pub fn chart_that_packages(out: &Path) -> Option<PathBuf> {
    let out = real_path(out)?;
    let packages_out = |chart: &&Path| {
        let ignored = HelmIgnore::of(chart);
        let inner = out.strip_prefix(chart).unwrap_or(&out);
        let is_ignored = inner.ancestors().any(|dir| dir.file_name().is_some() && ignored.has(dir, true))
            || (ignored.has(&inner.join(RESULTS), false) && ignored.has(&inner.join("logs"), true));
        chart.join(CHART_FILE).is_file() && !is_ignored
    };
    out.ancestors().find(packages_out).map(Path::to_owned)
}

fn entries(dir: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(dir).into_iter().flatten().flatten().map(|entry| entry.path())
}

fn relative_to(root: &Path, path: &Path) -> Option<PathBuf> {
    Some(real_path(path)?.strip_prefix(real_path(root)?).ok()?.to_owned())
}

/// Resolves the links in a path that may not exist yet.
fn real_path(path: &Path) -> Option<PathBuf> {
    let path = std::path::absolute(path).ok()?;
    let (base, real) = path.ancestors().find_map(|base| Some((base, base.canonicalize().ok()?)))?;
    Some(real.join(path.strip_prefix(base).ok()?))
}
