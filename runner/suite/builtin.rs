//! The suites that ship inside the binary.

use std::path::Path;

use include_dir::{Dir, File, include_dir};

use crate::model::Problem;

pub const BUILTIN_PREFIX: &str = "builtin:";

static SUITES: Dir<'static> = include_dir!("$CARGO_MANIFEST_DIR/suites");

fn names() -> Vec<&'static str> {
    let mut names: Vec<_> = SUITES.dirs().filter_map(|dir| dir.path().to_str()).collect();
    names.sort_unstable();
    names
}

/// `builtin:NAME` for each built-in suite.
pub fn builtin_paths() -> Vec<String> {
    names().into_iter().map(|name| format!("{BUILTIN_PREFIX}{name}")).collect()
}

pub(super) fn files(name: &str) -> Result<Vec<&'static File<'static>>, Problem> {
    let dir = SUITES.get_dir(name).ok_or_else(|| Problem::unknown("built-in suite", name, &names()))?;
    let mut files: Vec<_> = dir.files().collect();
    files.sort_by_key(|file| file.path());
    Ok(files)
}

pub(super) fn read(path: &Path) -> Option<&'static [u8]> {
    SUITES.get_file(path).map(File::contents)
}
