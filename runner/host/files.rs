use std::{
    fs::{File, Permissions},
    io::Write,
    os::unix::fs::{OpenOptionsExt, PermissionsExt},
    path::Path,
};

use crate::fault::{Doing, Fault};

/// Replaces a file whole or not at all.
pub fn write_atomically(path: &Path, bytes: &[u8]) -> Result<(), Fault> {
    let write = || {
        let folder = Path::new(".").join(path.parent().unwrap_or(Path::new("")));
        let mut file = tempfile::Builder::new().permissions(Permissions::from_mode(0o666)).tempfile_in(folder)?;
        file.as_file_mut().write_all(bytes)?;
        file.persist(path).map(drop).map_err(|failed| failed.error)
    };
    write().doing(format_args!("write {}", path.display()))
}

/// Writes a file that only its owner can read.
pub fn write_private(path: &Path, bytes: &[u8]) -> Result<(), Fault> {
    let file = File::options().write(true).create(true).truncate(true).mode(0o600).open(path);
    file.and_then(|mut file| file.write_all(bytes)).doing(format_args!("write {}", path.display()))
}
