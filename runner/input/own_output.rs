//! Tells what kubematrix has written from the user's own files, where `--out` lies inside an input.

use std::{
    fs,
    path::{Path, PathBuf},
};

use super::{CHART_FILE, HelmIgnore};

pub(super) const RESULTS: &str = "results.json";
/// In each column's directory of logs.
pub const LOG_DIR_MARK: &str = ".kubematrix-logs";
const REPORTS: [&str; 5] = [RESULTS, "junit.xml", "compatibility.md", "index.html", "badge.svg"];
/// In `--out`. The user may have directories of these names too.
const SUBDIRS: [&str; 4] = ["logs", "rerun", "diff", "bisect"];

/// What a run with that `out`, or an earlier one, writes inside `root`, relative to it.
pub(super) fn output_in(root: &Path, out: &Path) -> Vec<PathBuf> {
    let out = inside(root, out).map(|inner| root.join(inner));
    // A run refuses to replace a report that is not its own.
    let mut own: Vec<PathBuf> = out.iter().flat_map(|out| REPORTS.map(|name| out.join(name))).collect();
    let earlier = entries(root).chain([root.to_owned()]).filter(|dir| dir.join(RESULTS).is_file());
    for dir in out.into_iter().chain(earlier) {
        own.extend(REPORTS.into_iter().chain(SUBDIRS).flat_map(|name| own_parts(&dir.join(name))));
    }
    own.iter().filter_map(|path| Some(path.strip_prefix(root).ok()?.to_owned())).collect()
}

/// `path` itself, if it holds nothing of the user's.
fn own_parts(path: &Path) -> Vec<PathBuf> {
    let is_log_dir = path.parent().is_some_and(|dir| dir.ends_with("logs"))
        && [LOG_DIR_MARK, "kube-apiserver.log"].iter().any(|name| path.join(name).is_file());
    let is_report = REPORTS.iter().any(|name| path.ends_with(name)) && path.parent().is_some_and(holds_results);
    if is_log_dir || is_report || !path.exists() {
        return vec![path.to_owned()];
    }
    if !path.is_dir() || path.is_symlink() {
        return Vec::new();
    }
    let children: Vec<PathBuf> = entries(path).collect();
    let parts: Vec<PathBuf> = children.iter().flat_map(|child| own_parts(child)).collect();
    if parts == children { vec![path.to_owned()] } else { parts }
}

pub(super) fn holds_results(dir: &Path) -> bool {
    [RESULTS, "compatibility.md"].iter().all(|name| dir.join(name).is_file())
}

/// The chart whose package would hold what is written into `out`.
pub fn chart_that_ships(out: &Path) -> Option<PathBuf> {
    let out = real(out)?;
    let ships_it = |chart: &&Path| {
        let ignored = HelmIgnore::of(chart);
        let inner = out.strip_prefix(chart).unwrap_or(&out);
        let is_ignored = inner.ancestors().any(|dir| dir.file_name().is_some() && ignored.has(dir, true))
            || (ignored.has(&inner.join(RESULTS), false) && ignored.has(&inner.join("logs"), true));
        chart.join(CHART_FILE).is_file() && !is_ignored
    };
    out.ancestors().find(ships_it).map(Path::to_owned)
}

fn entries(dir: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(dir).into_iter().flatten().flatten().map(|entry| entry.path())
}

fn inside(root: &Path, path: &Path) -> Option<PathBuf> {
    Some(real(path)?.strip_prefix(real(root)?).ok()?.to_owned())
}

/// For a path that may not exist yet.
fn real(path: &Path) -> Option<PathBuf> {
    let path = std::path::absolute(path).ok()?;
    let (base, real) = path.ancestors().find_map(|base| Some((base, base.canonicalize().ok()?)))?;
    Some(real.join(path.strip_prefix(base).ok()?))
}
