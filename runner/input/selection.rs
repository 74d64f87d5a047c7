//! Which files of a directory count as manifests: not those that are excluded, nor kubematrix's own.

use std::{
    path::{Path, PathBuf},
    str::FromStr,
};

use derive_more::Display;

use super::OwnFiles;
use crate::model::{Problem, from_text};

/// A pattern for the end of a path, such as `values.yaml` or `charts/old-*`.
#[derive(Debug, Clone, PartialEq, Eq, Display)]
pub struct Exclusion(glob::Pattern);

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
        let pattern = glob::Pattern::new(text.trim_start_matches("./").trim_end_matches('/'));
        pattern.map(Self).map_err(|error| {
            Problem::new(format!("`{text}` is not a file pattern: {}", error.msg)).hint("such as 'values*.yaml'")
        })
    }
}

from_text!(Exclusion, {"type": "string"});

impl FileSelection<'_> {
    pub fn excludes(&self, path: &Path) -> bool {
        self.exclude.iter().any(|exclusion| exclusion.matches(path))
    }

    /// A filter for the paths below `root`. It refuses those that are excluded, and kubematrix's own output.
    pub fn below(&self, root: &Path) -> impl Fn(&Path) -> bool {
        let output: Vec<PathBuf> = self.own.output_in(root).iter().map(|path| root.join(path)).collect();
        move |path| !self.excludes(path) && !output.iter().any(|own| own == path)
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
