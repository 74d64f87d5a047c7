//! A chart's `.helmignore`.

use std::{fs, path::Path};

use glob::{MatchOptions, Pattern};

pub const IGNORE_FILE: &str = ".helmignore";

/// Only the rules that are certain to match as they do in helm. A file that any other rule ignores counts as part of
/// the chart.
pub struct HelmIgnore(Vec<Rule>);

struct Rule {
    pattern: Pattern,
    /// Whether the pattern matches the path from the chart's root, rather than a name at any depth.
    is_path: bool,
    only_dirs: bool,
}

impl HelmIgnore {
    pub fn of(chart: &Path) -> Self {
        Self::parse(&fs::read_to_string(chart.join(IGNORE_FILE)).unwrap_or_default())
    }

    fn parse(text: &str) -> Self {
        let lines = text.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#'));
        if lines.clone().any(|line| line.starts_with('!')) {
            return Self(Vec::new());
        }
        let rule = |line: &str| {
            let text = line.strip_suffix('/').unwrap_or(line);
            let text = Some(text).filter(|text| !text.contains(['\\', '[']) && !text.contains("**"))?;
            let pattern = Pattern::new(text.strip_prefix('/').unwrap_or(text)).ok()?;
            Some(Rule { pattern, is_path: text.contains('/'), only_dirs: line.ends_with('/') })
        };
        Self(lines.filter_map(rule).collect())
    }

    /// Whether `path`, relative to the chart's root, is ignored. Its parent directories are not checked.
    pub fn has(&self, path: &Path, is_dir: bool) -> bool {
        let options = MatchOptions { require_literal_separator: true, ..MatchOptions::new() };
        let name = Path::new(path.file_name().unwrap_or_default());
        self.0.iter().any(|Rule { pattern, is_path, only_dirs }| {
            (is_dir || !only_dirs) && pattern.matches_path_with(if *is_path { path } else { name }, options)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn plain_rules_are_followed_but_none_beside_a_negation() {
        let ignored = HelmIgnore::parse("# *\n.git/\n *.md \n/docs\nci/*.yaml\n[a-z].txt\n");
        assert!(ignored.has(".git".as_ref(), true));
        for path in ["a/README.md", "docs", "ci/a.yaml"] {
            assert!(ignored.has(path.as_ref(), false), "{path}");
        }
        for path in [".git", "a/docs", "a.yaml", "ci/a/b.yaml", "a.txt"] {
            assert!(!ignored.has(path.as_ref(), false), "{path}");
        }
        assert!(!HelmIgnore::parse("*.md\n!NOTES.md").has("NOTES.md".as_ref(), false));
    }
}
