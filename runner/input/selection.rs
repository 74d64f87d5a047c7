//! Which files of a directory count as manifests: not those that are excluded, nor kubematrix's own.

use std::{
    fmt,
    path::{Path, PathBuf},
    str::FromStr,
};

use super::{
    Document, MATRIX_FILES,
    own_output::{RESULTS, holds_results, output_in},
};
use crate::model::{Problem, from_text};

/// A pattern for the end of a path, such as `values.yaml` or `charts/old-*`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Exclusion(glob::Pattern);

/// The paths that the command line gives for this run.
#[derive(Debug, Clone, Default)]
pub struct OwnFiles {
    pub config: Option<PathBuf>,
    pub out: PathBuf,
}

#[derive(Clone, Copy)]
pub struct FileSelection<'a> {
    pub exclude: &'a [Exclusion],
    pub own: &'a OwnFiles,
}

impl Exclusion {
    fn matches(&self, path: &Path) -> bool {
        let options = glob::MatchOptions { require_literal_separator: true, ..glob::MatchOptions::new() };
        let parts: Vec<_> = path.components().collect();
        (0..parts.len()).any(|start| self.0.matches_path_with(&parts[start..].iter().collect::<PathBuf>(), options))
    }
}

impl FromStr for Exclusion {
    type Err = Problem;

    fn from_str(text: &str) -> Result<Self, Problem> {
        glob::Pattern::new(text.trim_start_matches("./").trim_end_matches('/'))
            .map(Self)
            .map_err(|error| {
                Problem::new(format!("`{text}` is not a file pattern: {}", error.msg)).hint("such as 'values*.yaml'")
            })
    }
}

impl fmt::Display for Exclusion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

from_text!(Exclusion, {"type": "string"});

impl OwnFiles {
    /// What this run or an earlier one writes inside `root`, relative to it.
    pub fn output_in(&self, root: &Path) -> Vec<PathBuf> {
        output_in(root, &self.out)
    }

    /// For a file that holds no Kubernetes objects.
    fn has(&self, document: &Document) -> bool {
        let path = Path::new(document.name());
        let has_key = |key: &str| document.text().lines().any(|line| line.starts_with(key));
        let is_config =
            |config: &PathBuf| config.canonicalize().is_ok_and(|real| Some(real) == path.canonicalize().ok());
        MATRIX_FILES.iter().any(|name| path.ends_with(name))
            || self.config.as_ref().is_some_and(is_config)
            || (has_key("name:") && has_key("tests:"))
            || (path.ends_with(RESULTS) && path.parent().is_some_and(holds_results))
    }
}

impl FileSelection<'_> {
    pub fn excludes(&self, path: &Path) -> bool {
        self.exclude.iter().any(|exclusion| exclusion.matches(path))
    }

    /// Tells the paths below `root` that are to be looked at.
    pub fn below(&self, root: &Path) -> impl Fn(&Path) -> bool {
        let output: Vec<PathBuf> = self.own.output_in(root).iter().map(|path| root.join(path)).collect();
        move |path| !self.excludes(path) && !output.iter().any(|own| own == path)
    }

    pub(super) fn is_own(&self, document: &Document) -> bool {
        self.own.has(document)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_fits_the_end_of_a_path_by_whole_names() {
        let fits = |pattern: &str, path| pattern.parse::<Exclusion>().unwrap().matches(Path::new(path));
        for pattern in ["values.yaml", "*.yaml", "ci/values.yaml", "./deploy/ci/*", "**/ci/**"] {
            assert!(fits(pattern, "./deploy/ci/values.yaml"), "{pattern}");
        }
        for pattern in ["ues.yaml", "deploy/*.yaml", "values"] {
            assert!(!fits(pattern, "./deploy/ci/values.yaml"), "{pattern}");
        }
    }
}
