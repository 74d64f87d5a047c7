//! Finds the files and directories that a command names.

use std::path::{Path, PathBuf};

/// `dir` is where the command runs. What lies outside a project, such as /bin/sh or /dev/null, is left out.
pub fn paths_in_words(words: impl IntoIterator<Item = String>, dir: &Path) -> Vec<PathBuf> {
    let path = |word: String| {
        // As in `--config=a.yaml`, `./pkg/...` and `test_a.py::test_b`.
        let value = word.rsplit('=').next()?.split("::").next()?.trim_end_matches("/...");
        let is_relative = !value.is_empty() && !value.starts_with('/');
        Some(dir.join(value)).filter(|path| is_relative && path.exists())
    };
    words.into_iter().filter_map(path).collect()
}

pub fn paths_in_script(script: &str, dir: &Path) -> Vec<PathBuf> {
    let bare = script.split(|c: char| c.is_whitespace() || ";&|<>()'\"`".contains(c)).map(str::to_owned);
    // A name with a space in it is quoted.
    paths_in_words(bare.chain(shell_words::split(script).unwrap_or_default()), dir)
}

#[cfg(test)]
mod tests {
    use std::{collections::BTreeSet, fs};

    use super::*;

    #[test]
    fn a_script_names_what_exists() {
        let dir = tempfile::tempdir().unwrap();
        let names = ["a b.yaml", "conf", "pkg", "run.sh", "t.py"];
        for name in names.iter().chain(&["unnamed"]) {
            fs::write(dir.path().join(name), "").unwrap();
        }
        let script = "./run.sh 'a b.yaml' --config=conf >/dev/null;go test ./pkg/... missing t.py::case";
        let found: BTreeSet<_> = paths_in_script(script, dir.path()).into_iter().collect();
        assert_eq!(found, names.iter().map(|name| dir.path().join(name)).collect());
    }
}
