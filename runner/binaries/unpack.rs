//! Takes programs out of a download. Where they go never depends on a name in the archive.

use std::{
    fs::{self, File},
    io::{self, BufReader, BufWriter, Read},
    os::unix::fs::OpenOptionsExt,
    path::Path,
};

use lazy_regex::regex_is_match;

use super::artifact::{Artifact, Program};

const BUFFER_BYTES: usize = 1 << 18;

type Zip = zip::ZipArchive<BufReader<File>>;

pub(super) fn unpack(artifact: &Artifact, download: &Path, dir: &Path) -> io::Result<()> {
    let reader = BufReader::with_capacity(BUFFER_BYTES, File::open(download)?);
    let mut programs = artifact.provides.iter().map(|program| program.name());
    match artifact.file.as_str() {
        // A .conda file is a zip of two tar archives, with the package's files in `pkg-NAME.tar.zst`.
        name if name.ends_with(".conda") => {
            let mut zip = Zip::new(reader)?;
            let is_package = |path: &Path| regex_is_match!(r"^pkg-.*\.tar\.zst$", &path.to_string_lossy());
            extract_tar(zstd::Decoder::new(zip_entry(&mut zip, "pkg-*.tar.zst", is_package)?)?, artifact, dir)
        }
        name if name.ends_with(".tar.bz2") => extract_tar(bzip2::bufread::MultiBzDecoder::new(reader), artifact, dir),
        name if name.ends_with(".tar.gz") => extract_tar(flate2::bufread::GzDecoder::new(reader), artifact, dir),
        name if name.ends_with(".zip") => {
            let mut zip = Zip::new(reader)?;
            programs.try_for_each(|name| install(zip_entry(&mut zip, name, |path| path.ends_with(name))?, dir, name))
        }
        _ => programs.try_for_each(|name| install(File::open(download)?, dir, name)),
    }
}

fn extract_tar(tar: impl Read, artifact: &Artifact, dir: &Path) -> io::Result<()> {
    let mut missing = artifact.provides.clone();
    // A later run with simulated nodes would otherwise download the archive again for the scheduler.
    let add_scheduler = missing.contains(&Program::KubeControllerManager) && !missing.contains(&Program::KubeScheduler);
    missing.extend(add_scheduler.then_some(Program::KubeScheduler));
    let mut archive = tar::Archive::new(tar);
    let mut entries = archive.entries()?;
    while !missing.is_empty()
        && let Some(entry) = entries.next().transpose()?
    {
        let path = entry.path()?;
        let wanted = missing.iter().position(|program| path.ends_with(program.name()));
        if let Some(index) = wanted.filter(|_| entry.header().entry_type().is_file()) {
            install(entry, dir, missing.remove(index).name())?;
        }
    }
    let absent = missing.iter().find(|program| artifact.provides.contains(program));
    absent.map_or(Ok(()), |program| Err(io::Error::other(format!("it has no {program}"))))
}

/// The first file whose path is wanted. `what` names it in the error.
fn zip_entry<'a>(zip: &'a mut Zip, what: &str, is_wanted: impl Fn(&Path) -> bool) -> io::Result<impl Read + 'a> {
    for index in 0..zip.len() {
        let file = zip.by_index(index).ok().filter(|entry| entry.is_file());
        if file.and_then(|file| file.enclosed_name()).is_some_and(|path| is_wanted(&path)) {
            return Ok(zip.by_index(index)?);
        }
    }
    Err(io::Error::other(format!("it has no {what}")))
}

/// The program gets its name only once it is whole and on disk.
fn install(mut content: impl Read, dir: &Path, name: &str) -> io::Result<()> {
    let partial = dir.join(format!("{name}.partial"));
    let file = File::options().write(true).create(true).truncate(true).mode(0o755).open(&partial)?;
    let mut writer = BufWriter::with_capacity(BUFFER_BYTES, file);
    let written = io::copy(&mut content, &mut writer).and_then(|_| writer.into_inner()?.sync_all());
    let installed = written.and_then(|()| fs::rename(&partial, dir.join(name)));
    installed.inspect_err(|_| drop(fs::remove_file(&partial)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_entry_can_leave_the_dir() {
        let root = tempfile::tempdir().unwrap();
        let (dir, outside) = (root.path().join("a/cache"), root.path().join("outside"));
        fs::create_dir_all(&dir).unwrap();
        let mut archive = tar::Builder::new(Vec::new());
        let entries = [
            ("etcd", tar::EntryType::Symlink),
            ("../../outside", tar::EntryType::Regular),
            ("../../etcd", tar::EntryType::Regular),
        ];
        for (name, kind) in entries {
            let mut header = tar::Header::new_old();
            header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
            header.set_link_name(&outside).unwrap();
            header.set_entry_type(kind);
            header.set_size(0);
            header.set_cksum();
            archive.append(&header, io::empty()).unwrap();
        }
        let artifact = Artifact::new("a.tar.gz", &format!("sha256:{}", "0".repeat(64)), &[Program::Etcd]).unwrap();
        extract_tar(&archive.into_inner().unwrap()[..], &artifact, &dir).unwrap();
        let entries = walkdir::WalkDir::new(root.path()).into_iter().flatten();
        let files = entries.filter(|entry| !entry.file_type().is_dir());
        let files: Vec<_> = files.map(|entry| (entry.file_type().is_file(), entry.into_path())).collect();
        assert_eq!(files, [(true, dir.join("etcd"))]);
    }
}
