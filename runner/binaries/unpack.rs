//! Takes programs out of a download. Where they go never depends on a name in the archive.

use std::{
    fs::{self, File},
    io::{self, BufReader, BufWriter, Read},
    os::unix::fs::OpenOptionsExt,
    path::Path,
};

use super::artifact::{Artifact, Program};

const BUFFER_BYTES: usize = 1 << 18;

pub(super) fn unpack(artifact: &Artifact, download: &Path, dir: &Path) -> io::Result<()> {
    let reader = BufReader::with_capacity(BUFFER_BYTES, File::open(download)?);
    match artifact.file.as_str() {
        name if name.ends_with(".conda") => extract_conda(zip::ZipArchive::new(reader)?, artifact, dir),
        name if name.ends_with(".tar.bz2") => {
            extract(tar::Archive::new(bzip2::bufread::MultiBzDecoder::new(reader)), artifact, dir)
        }
        name if name.ends_with(".tar.gz") => {
            extract(tar::Archive::new(flate2::bufread::GzDecoder::new(reader)), artifact, dir)
        }
        name if name.ends_with(".zip") => extract_zip(zip::ZipArchive::new(reader)?, artifact, dir),
        _ => artifact
            .provides
            .iter()
            .try_for_each(|program| install(File::open(download)?, dir, program.name())),
    }
}

fn extract(mut archive: tar::Archive<impl Read>, artifact: &Artifact, dir: &Path) -> io::Result<()> {
    let mut missing = artifact.provides.clone();
    // A later run with simulated nodes would otherwise download the archive again for the scheduler.
    let spare = missing.contains(&Program::KubeControllerManager) && !missing.contains(&Program::KubeScheduler);
    missing.extend(spare.then_some(Program::KubeScheduler));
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

/// It is a zip of two tar archives, with the package's files in `pkg-NAME.tar.zst`.
fn extract_conda(mut archive: zip::ZipArchive<BufReader<File>>, artifact: &Artifact, dir: &Path) -> io::Result<()> {
    let count = archive.len();
    let has_files = |index: &usize| {
        let name = archive.by_index(*index).ok().and_then(|entry| entry.enclosed_name()).unwrap_or_default();
        name.to_str().is_some_and(|name| name.starts_with("pkg-") && name.ends_with(".tar.zst"))
    };
    let index = (0..count).find(has_files).ok_or_else(|| io::Error::other("it has no pkg-*.tar.zst"))?;
    extract(tar::Archive::new(zstd::Decoder::new(archive.by_index(index)?)?), artifact, dir)
}

fn extract_zip(mut archive: zip::ZipArchive<BufReader<File>>, artifact: &Artifact, dir: &Path) -> io::Result<()> {
    let count = archive.len();
    for program in &artifact.provides {
        let is_wanted = |index: &usize| {
            archive.by_index(*index).is_ok_and(|entry| {
                entry.is_file() && entry.enclosed_name().is_some_and(|path| path.ends_with(program.name()))
            })
        };
        let index = (0..count)
            .find(is_wanted)
            .ok_or_else(|| io::Error::other(format!("it has no {program}")))?;
        install(archive.by_index(index)?, dir, program.name())?;
    }
    Ok(())
}

/// The program gets its name only once it is whole and on disk.
fn install(mut content: impl Read, dir: &Path, name: &str) -> io::Result<()> {
    let partial = dir.join(format!("{name}.partial"));
    let file = File::options().write(true).create(true).truncate(true).mode(0o755).open(&partial)?;
    let mut writer = BufWriter::with_capacity(BUFFER_BYTES, file);
    let written = io::copy(&mut content, &mut writer).and_then(|_| writer.into_inner()?.sync_all());
    written
        .and_then(|()| fs::rename(&partial, dir.join(name)))
        .inspect_err(|_| drop(fs::remove_file(&partial)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::binaries::Program;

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
        extract(tar::Archive::new(&archive.into_inner().unwrap()[..]), &artifact, &dir).unwrap();
        let files = walkdir::WalkDir::new(root.path())
            .into_iter()
            .flatten()
            .filter(|entry| !entry.file_type().is_dir());
        let files: Vec<_> = files.map(|entry| (entry.file_type().is_file(), entry.into_path())).collect();
        assert_eq!(files, [(true, dir.join("etcd"))]);
    }
}
