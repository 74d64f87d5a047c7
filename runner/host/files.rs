use std::{
    collections::BTreeMap,
    fs::{File, Permissions},
    io::{self, BufRead, Write},
    os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt},
    path::{Path, PathBuf},
    time::UNIX_EPOCH,
};

use parking_lot::Mutex;
use sha2::{Digest, Sha256};

use crate::model::{Fault, FaultContext};

/// Replaces a file whole or not at all.
pub fn write_atomically(path: &Path, bytes: &[u8]) -> Result<(), Fault> {
    write_together([(path.to_owned(), bytes)])
}

/// Replaces no file until all are written, so that a full disk leaves the old ones as a set.
pub fn write_together<'a>(files: impl IntoIterator<Item = (PathBuf, &'a [u8])>) -> Result<(), Fault> {
    let mut staged = Vec::new();
    for (path, bytes) in files {
        // A link stays a link, and a file keeps its mode.
        let target = path.canonicalize().unwrap_or_else(|_| Path::new(".").join(&path));
        let mode = target.metadata().map_or(Permissions::from_mode(0o666), |metadata| metadata.permissions());
        let write = || {
            if target.is_dir() {
                return Err(io::ErrorKind::IsADirectory.into());
            }
            let dir = target.parent().unwrap_or(&target);
            let mut file = tempfile::Builder::new().permissions(mode).tempfile_in(dir)?;
            file.as_file_mut().write_all(bytes).map(|()| file)
        };
        staged.push((write().doing(format_args!("write {}", path.display()))?, target));
    }
    staged.into_iter().try_for_each(|(file, target)| {
        let renamed = file.persist(&target).map_err(|failed| failed.error);
        renamed.map(drop).doing(format_args!("write {}", target.display()))
    })
}

/// Writes a file that only its owner can read.
pub fn write_private(path: &Path, bytes: &[u8]) -> Result<(), Fault> {
    let file = File::options().write(true).create(true).truncate(true).mode(0o600).open(path);
    file.and_then(|mut file| file.write_all(bytes))
        .doing(format_args!("write {}", path.display()))
}

/// The SHA-256 of a file, which is read again only if it has changed.
pub fn file_digest(path: &Path) -> io::Result<String> {
    /// Timestamps are coarse: a second edit within this time may not change them.
    const TIME_GRAIN_SECONDS: i64 = 2;
    type Stamp = ([u64; 3], [i64; 4]);
    static CACHE: Mutex<BTreeMap<Stamp, String>> = Mutex::new(BTreeMap::new());
    let file = File::open(path)?;
    let metadata = file.metadata()?;
    let times = [metadata.ctime(), metadata.ctime_nsec(), metadata.mtime(), metadata.mtime_nsec()];
    let stamp = ([metadata.dev(), metadata.ino(), metadata.len()], times);
    if let Some(digest) = CACHE.lock().get(&stamp) {
        return Ok(digest.clone());
    }
    let now = UNIX_EPOCH.elapsed().unwrap_or_default().as_secs().cast_signed();
    let is_cacheable = now > metadata.ctime() + TIME_GRAIN_SECONDS;
    let mut reader = io::BufReader::with_capacity(1 << 20, file);
    let mut hasher = Sha256::new();
    while let chunk @ [_, ..] = reader.fill_buf()? {
        hasher.update(chunk);
        let length = chunk.len();
        reader.consume(length);
    }
    let digest = hex::encode(hasher.finalize());
    CACHE.lock().extend(is_cacheable.then(|| (stamp, digest.clone())));
    Ok(digest)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_edit_of_the_same_length_changes_the_digest() {
        let file = tempfile::NamedTempFile::new().unwrap();
        // Only the file that is three seconds old gets into the cache.
        for (text, age) in [("one", 0), ("two", 3), ("six", 0)] {
            std::fs::write(&file, text).unwrap();
            std::thread::sleep(std::time::Duration::from_secs(age));
            assert_eq!(file_digest(file.path()).unwrap(), hex::encode(Sha256::digest(text)));
        }
    }
}
