//! All that helm reads of a chart, as one digest.

use std::{fs, path::Path};

use glob::Pattern;
use walkdir::{DirEntry, WalkDir};

use super::{Chart, IGNORE_FILE, VALUES_FLAG};
use crate::{
    host::file_digest,
    model::{Digest, Digester},
};

/// The rules of a `.helmignore` that are certain to mean here what they mean to helm. Whatever the others ignore counts.
struct Ignored(Vec<Rule>);

struct Rule {
    name: Pattern,
    only_dirs: bool,
}

impl Chart {
    /// Of its files as they are now, wherever they are. `None` if one cannot be read twice, or at all.
    pub fn digest(&self) -> Option<Digest> {
        let mut digester = Digester::default();
        digester.add((self.helm.digest?, &self.release));
        for flag in &self.flags {
            match flag.strip_prefix(VALUES_FLAG) {
                Some(file) => digester.add(plain_file_digest(Path::new(file))?),
                None => digester.add(flag),
            }
        }
        let ignored = Ignored::parse(&fs::read_to_string(self.path.join(IGNORE_FILE)).unwrap_or_default());
        let inner = |entry: &DirEntry| entry.path().strip_prefix(&self.path).unwrap_or(entry.path()).to_owned();
        let is_read = |entry: &DirEntry| {
            entry.depth() == 0
                || entry.file_name() == IGNORE_FILE
                || !(ignored.has(&entry.file_name().to_string_lossy(), entry.file_type().is_dir())
                    || self.output.contains(&inner(entry)))
        };
        for entry in WalkDir::new(&self.path)
            .follow_links(true)
            .sort_by_file_name()
            .into_iter()
            .filter_entry(is_read)
        {
            let entry = entry.ok()?;
            if !entry.file_type().is_dir() {
                digester.add((inner(&entry), plain_file_digest(entry.path())?));
            }
        }
        Some(digester.digest())
    }
}

fn plain_file_digest(path: &Path) -> Option<String> {
    path.is_file().then(|| file_digest(path).ok())?
}

impl Ignored {
    fn parse(text: &str) -> Self {
        let lines = text.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#'));
        if lines.clone().any(|line| line.starts_with('!')) {
            return Self(Vec::new());
        }
        let rule = |line: &str| {
            let name = line.strip_suffix('/').unwrap_or(line);
            let name = Some(name).filter(|name| !name.contains(['/', '\\', '[']) && !name.contains("**"))?;
            Some(Rule { name: Pattern::new(name).ok()?, only_dirs: line.ends_with('/') })
        };
        Self(lines.filter_map(rule).collect())
    }

    fn has(&self, name: &str, is_dir: bool) -> bool {
        self.0.iter().any(|rule| (is_dir || !rule.only_dirs) && rule.name.matches(name))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_rules_for_a_bare_name_are_followed_and_none_beside_a_negation() {
        let ignored = Ignored::parse("# *\n.git/\n *.md \n/docs\nci/*.yaml\n[a-z].txt\n");
        assert!(ignored.has(".git", true) && ignored.has("README.md", false));
        for name in [".git", "docs", "a.yaml", "a.txt"] {
            assert!(!ignored.has(name, false), "{name}");
        }
        assert!(!Ignored::parse("*.md\n!NOTES.md").has("NOTES.md", false));
    }
}
