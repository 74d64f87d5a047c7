//! Marks the names in the user's suites and files as public, so that a Secret that holds `postgres` does not redact
//! them.

use std::{collections::BTreeSet, path::Path};

use walkdir::{DirEntry, WalkDir};

use super::{PlannedColumn, Work};
use crate::{secrets::note_public, suite::Rows};

const DEPTH: usize = 3;
const MOST_ENTRIES: usize = 5_000;
/// Other people's files, and builds.
const IGNORED_DIRS: [&str; 4] = ["node_modules", "target", "vendor", "venv"];

pub(super) fn note_all(work: &Work, columns: &[PlannedColumn], out: &Path) {
    let mut paths: BTreeSet<&Path> = work.setup.files.iter().map(AsRef::as_ref).collect();
    for suite in &work.suites {
        note_public(&suite.name);
        suite.tests.iter().for_each(|test| note_public(&test.name));
        paths.extend(suite.files.iter().chain(suite.tests.iter().flat_map(|test| &test.files)).map(Path::new));
        match suite.rows {
            Rows::Tests | Rows::Scenarios => {}
            Rows::Objects | Rows::UpgradedObjects => drop(paths.insert(Path::new(&suite.name))),
            // The tests that a command reports are named after its files.
            Rows::Reported => drop(paths.insert(Path::new("."))),
        }
    }
    columns.iter().for_each(|planned| note_public(&planned.column.id()));
    note_public(&std::path::absolute(out.join("logs")).unwrap_or_default().to_string_lossy());
    for path in paths {
        note_public(&path.to_string_lossy());
        let is_users = |entry: &DirEntry| {
            let name = entry.file_name().to_string_lossy();
            let is_out = entry.path().strip_prefix(".").is_ok_and(|path| path == out);
            !name.starts_with('.') && !IGNORED_DIRS.contains(&&*name) && !is_out
        };
        let entries = WalkDir::new(path).min_depth(1).max_depth(DEPTH).into_iter().filter_entry(is_users);
        for entry in entries.flatten().take(MOST_ENTRIES) {
            note_public(&entry.path().to_string_lossy());
        }
    }
}
