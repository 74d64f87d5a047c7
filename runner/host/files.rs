use parking_lot::Mutex;
use std::{
    collections::BTreeMap,
    fs::{File, Permissions},
    io::{self, BufRead, Write},
    os::unix::fs::MetadataExt,
    os::unix::fs::{OpenOptionsExt, PermissionsExt},
    path::{Path, PathBuf},
    time::UNIX_EPOCH,
};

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
        let mode = target.metadata().map_or(Permissions::from_mode(0o666), |about| about.permissions());
        let write = || {
            if target.is_dir() {
                return Err(io::ErrorKind::IsADirectory.into());
            }
            let mut file = tempfile::Builder::new()
                .permissions(mode)
                .tempfile_in(target.parent().unwrap_or(&target))?;
            file.as_file_mut().write_all(bytes).map(|()| file)
        };
        staged.push((write().doing(format_args!("write {}", path.display()))?, target));
    }
    staged.into_iter().try_for_each(|(file, target)| {
        file.persist(&target)
            .map(drop)
            .map_err(|failed| failed.error)
            .doing(format_args!("write {}", target.display()))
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
    /// A file's times are coarse, so a second edit within this may leave them as they were.
    const TIME_GRAIN_SECONDS: i64 = 2;
    static KNOWN: Mutex<BTreeMap<(u64, u64, i64, i64), String>> = Mutex::new(BTreeMap::new());
    let file = File::open(path)?;
    let about = file.metadata()?;
    let stamp = (about.dev(), about.ino(), about.ctime(), about.ctime_nsec());
    if let Some(digest) = KNOWN.lock().get(&stamp) {
        return Ok(digest.clone());
    }
    let is_settled = UNIX_EPOCH
        .elapsed()
        .is_ok_and(|now| now.as_secs().cast_signed() > stamp.2 + TIME_GRAIN_SECONDS);
    let mut reader = io::BufReader::with_capacity(1 << 20, file);
    let mut hasher = Sha256::new();
    while let chunk @ [_, ..] = reader.fill_buf()? {
        hasher.update(chunk);
        let length = chunk.len();
        reader.consume(length);
    }
    let digest = hex::encode(hasher.finalize());
    KNOWN.lock().extend(is_settled.then(|| (stamp, digest.clone())));
    Ok(digest)
}
