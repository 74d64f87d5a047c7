use std::{
    fs::{self, File, Permissions},
    io,
    os::unix::fs::{MetadataExt, PermissionsExt},
    path::Path,
};

use nix::unistd::geteuid;
use tempfile::TempDir;

use crate::model::{Fault, FaultContext};

const PREFIX: &str = "kubematrix-";
const OWNER_FILE: &str = "kubematrix-owner.lock";

/// A private directory that is removed when dropped or, if the runner is killed, by the next run.
pub struct Scratch {
    dir: TempDir,
    _owner: File,
}

impl Scratch {
    pub fn new() -> Result<Self, Fault> {
        let parent = std::env::temp_dir();
        let create = || -> io::Result<Self> {
            let dir = tempfile::Builder::new()
                .prefix(PREFIX)
                .permissions(Permissions::from_mode(0o700))
                .tempdir_in(std::path::absolute(&parent)?)?;
            // Locked before it has its name, so that a sweep never takes a new directory for an abandoned one.
            let unnamed = dir.path().join("new.lock");
            let owner = File::create(&unnamed)?;
            owner.lock()?;
            fs::rename(unnamed, dir.path().join(OWNER_FILE))?;
            Ok(Self { dir, _owner: owner })
        };
        create().doing(format_args!("create a directory in {}", parent.display()))
    }

    pub fn path(&self) -> &Path {
        self.dir.path()
    }

    /// Removes the directories of this user's runs that were killed.
    pub fn sweep() {
        for entry in fs::read_dir(std::env::temp_dir()).into_iter().flatten().flatten() {
            let is_own_dir = |metadata: fs::Metadata| metadata.is_dir() && metadata.uid() == geteuid().as_raw();
            let ours =
                entry.file_name().to_string_lossy().starts_with(PREFIX) && entry.metadata().is_ok_and(is_own_dir);
            if ours && File::open(entry.path().join(OWNER_FILE)).is_ok_and(|owner| owner.try_lock().is_ok()) {
                let _ = fs::remove_dir_all(entry.path());
            }
        }
    }
}
