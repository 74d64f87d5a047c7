//! Finds input files on disk.

use std::{
    ffi::OsStr,
    fs,
    path::{Path, PathBuf},
};

use walkdir::WalkDir;

use super::{FileSelection, InputError, Layout};
use crate::model::Problem;

pub const CHART_FILE: &str = "Chart.yaml";
pub const MATRIX_FILES: [&str; 2] = ["matrix.yaml", "matrix.yml"];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Syntax {
    Yaml,
    Json,
}

impl Syntax {
    /// By the file's extension, in any case.
    pub fn of(path: &Path) -> Option<Self> {
        match path.extension()?.to_ascii_lowercase().to_str()? {
            "yaml" | "yml" => Some(Self::Yaml),
            "json" => Some(Self::Json),
            _ => None,
        }
    }
}

/// The YAML and JSON files under `dir` at any depth, sorted by name, without hidden ones.
pub fn data_files(dir: &Path) -> Result<Vec<PathBuf>, Box<InputError>> {
    data_files_where(dir, |_| true)
}

/// Like [`data_files`], but skips the files and directories that `accept` refuses.
pub fn data_files_where(dir: &Path, accept: impl Fn(&Path) -> bool) -> Result<Vec<PathBuf>, Box<InputError>> {
    let is_visible =
        |entry: &walkdir::DirEntry| entry.depth() == 0 || (!is_hidden(entry.file_name()) && accept(entry.path()));
    let mut files = Vec::new();
    let walk = WalkDir::new(dir).follow_links(true).sort_by_file_name();
    for entry in walk.into_iter().filter_entry(is_visible) {
        let entry = entry.map_err(|cause| InputError::about(dir.display(), Problem::new(cause.to_string())))?;
        if entry.file_type().is_file() && Syntax::of(entry.path()).is_some() {
            files.push(entry.into_path());
        }
    }
    Ok(files)
}

/// The charts below `dir`, without their subcharts. None if `dir` is itself a chart or a kustomization.
pub fn charts_below(dir: &Path, selection: FileSelection<'_>) -> Result<Vec<PathBuf>, Box<InputError>> {
    if !dir.is_dir() || Layout::of(dir).0 != Layout::Manifests {
        return Ok(Vec::new());
    }
    let is_selected = selection.below(dir);
    let is_in_chart = |path: &Path| !path.ends_with(CHART_FILE) && path.with_file_name(CHART_FILE).is_file();
    let files = data_files_where(dir, |path| is_selected(path) && !is_in_chart(path))?;
    let chart_files = files.iter().filter(|file| file.ends_with(CHART_FILE));
    Ok(chart_files.filter_map(|file| Some(file.parent()?.to_owned())).collect())
}

/// The entries directly in `dir`, sorted by name, without hidden ones.
pub fn dir_entries(dir: &Path) -> Result<Vec<PathBuf>, Box<InputError>> {
    let unreadable = |cause| InputError::unreadable(dir, &cause);
    let mut paths = Vec::new();
    for entry in fs::read_dir(Path::new(".").join(dir)).map_err(unreadable)? {
        let name = entry.map_err(unreadable)?.file_name();
        if !is_hidden(&name) {
            paths.push(dir.join(name));
        }
    }
    paths.sort();
    Ok(paths)
}

fn is_hidden(name: &OsStr) -> bool {
    name.as_encoded_bytes().starts_with(b".")
}
