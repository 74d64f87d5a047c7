//! A record of something that a process owns. The file is locked while that process lives, however it ends.

use std::{
    fs::{self, DirBuilder, File},
    io::{BufReader, Write},
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
};

use serde::{Serialize, de::DeserializeOwned};

use crate::model::{Fault, FaultContext};

pub struct LockedFile {
    path: PathBuf,
    file: File,
}

impl LockedFile {
    /// Only the user can read the file. It is locked and complete before it gets its name.
    pub fn create(dir: &Path, name: &str, record: &impl Serialize) -> Result<Self, Fault> {
        let path = dir.join(name);
        let write = || {
            DirBuilder::new().recursive(true).mode(0o700).create(dir)?;
            let mut file = tempfile::NamedTempFile::new_in(dir)?;
            file.as_file().lock()?;
            file.as_file_mut().write_all(&serde_json::to_vec(record)?)?;
            file.persist(&path).map_err(|failed| failed.error)
        };
        let file = write().doing(format_args!("write {}", path.display()))?;
        Ok(Self { path, file })
    }

    /// The files in `dir` whose names begin with `prefix` and that hold a `T`. No lock is taken.
    pub fn list<T: DeserializeOwned>(dir: &Path, prefix: &str) -> Vec<(Self, T)> {
        let read = |entry: fs::DirEntry| {
            let file = File::open(entry.path()).ok()?;
            let record = serde_json::from_reader(BufReader::new(&file)).ok()?;
            Some((Self { path: entry.path(), file }, record))
        };
        let entries = fs::read_dir(dir).into_iter().flatten().flatten();
        let named = entries.filter(|entry| entry.file_name().to_string_lossy().starts_with(prefix));
        named.filter_map(read).collect()
    }

    pub fn has_name(&self, name: &str) -> bool {
        self.path.ends_with(name)
    }

    /// Whether the owning process is gone. Several processes may ask at once.
    pub fn is_abandoned(&self) -> bool {
        self.file.try_lock_shared().is_ok()
    }

    /// Makes this process the file's owner, if the last one is gone.
    pub fn take_over(&self) -> bool {
        self.file.try_lock().is_ok() && self.path.exists()
    }

    pub fn remove(&self) -> Result<(), Fault> {
        fs::remove_file(&self.path).doing(format_args!("remove {}", self.path.display()))
    }
}
