//! Which files of a case's directory are steps, and which KUTTL would skip.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use super::name::FileName;
use crate::{
    input::{Document, InputError, Syntax, dir_entries},
    model::Problem,
    suite::Loaded,
};

#[derive(Default)]
pub(super) struct CaseDir {
    pub steps: BTreeMap<u32, Vec<(PathBuf, FileName)>>,
    /// The files that are no step, but are YAML or numbered like one.
    pub others: Vec<PathBuf>,
}

impl CaseDir {
    pub fn read(dir: &Path, ignored: &[glob::Pattern]) -> Loaded<Self> {
        let visible = |path: &PathBuf| !ignored.iter().any(|pattern| pattern.matches(&name_of(path)));
        let mut found = Self::default();
        for path in dir_entries(dir)?.into_iter().filter(visible) {
            let file_name = name_of(&path);
            let is_numbered = file_name.starts_with(|c: char| c.is_ascii_digit());
            match FileName::parse(&file_name) {
                Some(FileName { index: Some(index), .. }) if path.is_dir() => {
                    for path in dir_entries(&path)?.into_iter().filter(visible) {
                        let name = FileName::parse(&name_of(&path)).filter(|_| path.is_file()).ok_or_else(|| {
                            let problem = Problem::new("KUTTL fails on this, inside a step's directory");
                            let hint = "such a directory holds only files named NAME.yaml, with no other dot";
                            InputError::about(path.display(), problem.hint(hint))
                        })?;
                        found.steps.entry(index).or_default().push((path, name));
                    }
                }
                Some(name @ FileName { index: Some(index), .. }) => {
                    found.steps.entry(index).or_default().push((path, name));
                }
                _ if is_numbered || Syntax::of(&path) == Some(Syntax::Yaml) => found.others.push(path),
                _ => {}
            }
        }
        Ok(found)
    }

    /// Whether a step's file in `dir` holds Kubernetes objects, as a suite file of our own would not.
    pub fn is_case(dir: &Path) -> bool {
        let has_objects = |path: &PathBuf| {
            Document::read(path).is_ok_and(|file| file.text().lines().any(|line| line.starts_with("apiVersion:")))
        };
        Self::read(dir, &[]).is_ok_and(|case| case.steps.values().flatten().map(|(path, _)| path).any(has_objects))
    }
}

/// The warning for a file that KUTTL skips.
pub(super) fn skip_warning(path: &Path) -> String {
    let is_yaml = path.extension().is_some_and(|extension| extension == "yaml");
    let reason = match FileName::parse(&name_of(path)) {
        Some(_) => "its name does not begin with a number and a dash",
        None if is_yaml || path.is_dir() => "its name has a dot or a dash too many",
        None => "its name does not end in .yaml",
    };
    format!("{}: KUTTL skips this file, since {reason}", path.display())
}

pub(super) fn name_of(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}
