//! A directory with a subdirectory of programs for each version. The programs are run in place, not cached.

use std::{collections::BTreeMap, fs, path::Path};

use super::{Platform, Program, Programs};
use crate::{input::InputError, model::Version};

/// Subdirectories may be named `1.30.3`, `v1.30.3` or, as setup-envtest names them, `1.30.3-linux-amd64`.
pub(super) fn releases(dir: &Path) -> Result<BTreeMap<Version, Programs>, Box<InputError>> {
    let entries = std::path::absolute(dir).and_then(fs::read_dir);
    let entries = entries.map_err(|cause| InputError::unreadable(dir, &cause))?;
    let suffix = format!("-{}", Platform::current());
    let release = |entry: fs::DirEntry| {
        let version = entry.file_name().to_str()?.trim_end_matches(&suffix).parse().ok()?;
        let find = |program: Program| {
            let places = [entry.path(), entry.path().join("bin")].map(|place| place.join(program.name()));
            places.into_iter().find(|path| path.is_file()).map(|path| (program, path))
        };
        Some((
            version,
            Programs(Program::CONTROL_PLANE.into_iter().chain([Program::Kubectl]).filter_map(find).collect()),
        ))
    };
    Ok(entries.flatten().filter_map(release).collect())
}
