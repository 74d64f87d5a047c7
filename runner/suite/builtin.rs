//! The suites that ship inside the binary.

use std::{fmt::Display, io, path::Path};

use include_dir::{Dir, File, include_dir};
use itertools::Itertools;

use crate::model::Problem;

pub const BUILTIN_PREFIX: &str = "builtin:";

static SUITES: Dir<'static> = include_dir!("$CARGO_MANIFEST_DIR/suites");

fn names() -> Vec<&'static str> {
    SUITES.dirs().filter_map(|dir| dir.path().to_str()).sorted().collect()
}

pub(super) fn prefixed(name: impl Display) -> String {
    format!("{BUILTIN_PREFIX}{name}")
}

/// `builtin:NAME` for each built-in suite.
pub fn builtin_paths() -> Vec<String> {
    names().into_iter().map(prefixed).collect()
}

pub(super) fn files(name: &str) -> Result<Vec<&'static File<'static>>, Problem> {
    let dir = SUITES.get_dir(name).ok_or_else(|| Problem::unknown("built-in suite", name, &names()))?;
    Ok(dir.files().sorted_by_key(|file| file.path()).collect())
}

pub(super) fn read(path: &Path) -> io::Result<Vec<u8>> {
    Ok(SUITES.get_file(path).ok_or(io::ErrorKind::NotFound)?.contents().to_vec())
}
