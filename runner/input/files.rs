//! Finds input files on disk.

use std::{
    ffi::OsStr,
    fs,
    path::{Path, PathBuf},
};

use walkdir::WalkDir;

use super::InputError;
use crate::model::Problem;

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

/// The YAML and JSON files under `dir` at any depth, by name, without hidden ones.
pub fn data_files(dir: &Path) -> Result<Vec<PathBuf>, Box<InputError>> {
    let is_visible = |entry: &walkdir::DirEntry| entry.depth() == 0 || !is_hidden(entry.file_name());
    let mut files = Vec::new();
    for entry in WalkDir::new(dir)
        .follow_links(true)
        .sort_by_file_name()
        .into_iter()
        .filter_entry(is_visible)
    {
        let entry = entry.map_err(|cause| InputError::about(dir.display(), Problem::new(cause.to_string())))?;
        if entry.file_type().is_file() && Syntax::of(entry.path()).is_some() {
            files.push(entry.into_path());
        }
    }
    Ok(files)
}

/// What is directly in `dir`, by name, without hidden entries.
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
