//! Logs are written to a private directory, and reach `--out` only as redacted copies.
//!
//! They are not copied as they grow, since a secret may become known only after it has been printed.

use std::{
    collections::HashSet,
    ffi::OsStr,
    fs::{self, File},
    io::{self, BufRead, BufReader, Read, Write},
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use memchr::memmem;
use rayon::prelude::*;
use tempfile::NamedTempFile;
use walkdir::{DirEntry, WalkDir};

use super::Scratch;
use crate::{
    model::{Fault, FaultContext},
    secrets,
};

const CHUNK_BYTES: u64 = if cfg!(test) { 100 } else { 16 << 20 };

pub struct StagedLogs {
    scratch: Scratch,
    destination: PathBuf,
}

/// A file or a directory of logs.
#[derive(Debug, Clone)]
pub struct LogPath {
    /// Where the log is written and read during the run.
    pub path: PathBuf,
    /// Where the user finds the log afterwards.
    pub published: PathBuf,
}

impl StagedLogs {
    pub fn new(destination: PathBuf) -> Result<Self, Fault> {
        Ok(Self { scratch: Scratch::new()?, destination })
    }

    pub fn root(&self) -> LogPath {
        LogPath { path: self.scratch.path().join("logs"), published: self.destination.clone() }
    }

    /// Learns the secrets that `set -x` traces in the logs give away.
    fn learn_secrets(&self) {
        let files = self.entries().into_iter().filter(|path| path.is_file());
        for file in files.filter_map(|path| File::open(path).ok()) {
            let mut reader = BufReader::new(file);
            std::iter::from_fn(|| next_chunk(&mut reader).ok()?).for_each(|chunk| secrets::learn_traced(&chunk));
        }
    }

    /// Copies the logs as they are now, and gives a fault for each that it cannot. A link to a file is copied as a file.
    pub fn publish(&self) -> Vec<Fault> {
        self.learn_secrets();
        let root = self.root().path;
        let mut taken = HashSet::new();
        let mut copy_of = |file: &Path| {
            let mut name =
                secrets::redact_bytes(file.strip_prefix(&root).unwrap_or(file).as_os_str().as_bytes()).into_owned();
            // Names that differ only in a secret must still be two files.
            while !taken.insert(name.clone()) {
                name.push(b'~');
            }
            self.destination.join(OsStr::from_bytes(&name))
        };
        let copies = Vec::from_iter(self.entries().into_iter().map(|file| (copy_of(&file), file)));
        let publish = |(copy, file): &(PathBuf, PathBuf)| match file.is_file() {
            true => copy_redacted(file, copy).doing(format_args!("write {}", copy.display())).err(),
            false => Some(Fault::io(format!("{} is left out: it is no file, nor a link to one", copy.display()))),
        };
        copies.par_iter().filter_map(publish).collect()
    }

    /// Everything in the staging directory but directories.
    fn entries(&self) -> Vec<PathBuf> {
        let entries = WalkDir::new(self.root().path).sort_by_file_name().into_iter().flatten();
        entries.filter(|entry| !entry.file_type().is_dir()).map(DirEntry::into_path).collect()
    }
}

impl LogPath {
    pub fn join(&self, name: impl AsRef<Path>) -> Self {
        Self { path: self.path.join(&name), published: self.published.join(name) }
    }

    /// Where `file` will be published. A file outside this path stays where it is.
    pub fn published_path(&self, file: &Path) -> PathBuf {
        file.strip_prefix(&self.path)
            .map_or_else(|_| file.to_owned(), |inner| self.published.join(inner))
    }
}

fn copy_redacted(from: &Path, to: &Path) -> io::Result<()> {
    let dir = to.parent().unwrap_or(to);
    fs::create_dir_all(dir)?;
    let mut reader = BufReader::new(File::open(from)?);
    let mut copy = NamedTempFile::new_in(dir)?;
    while let Some(chunk) = next_chunk(&mut reader)? {
        copy.write_all(&secrets::redact_bytes(&chunk))?;
    }
    copy.as_file().set_permissions(from.metadata()?.permissions())?;
    Ok(copy.persist(to).map(drop)?)
}

/// A chunk ends with a whole line, and not inside a PEM block, unless that would double its size.
fn next_chunk(reader: &mut impl BufRead) -> io::Result<Option<Vec<u8>>> {
    let mut chunk = Vec::new();
    reader.take(CHUNK_BYTES).read_to_end(&mut chunk)?;
    let mut rest = reader.take(CHUNK_BYTES);
    rest.read_until(b'\n', &mut chunk)?;
    if memmem::rfind(&chunk, b"-----BEGIN") > memmem::rfind(&chunk, b"-----END") {
        let mut line = chunk.len();
        while rest.read_until(b'\n', &mut chunk)? > 0 && memmem::find(&chunk[line..], b"-----END").is_none() {
            line = chunk.len();
        }
    }
    Ok(Some(chunk).filter(|chunk| !chunk.is_empty()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_file_is_lost_in_silence() {
        let out = tempfile::tempdir().unwrap();
        let logs = StagedLogs::new(out.path().to_owned()).unwrap();
        let root = logs.root().path;
        fs::create_dir(&root).unwrap();
        for name in ["named-one", "named-two"] {
            fs::write(root.join(name), format!("+ A_TOKEN={name}\n")).unwrap();
        }
        std::os::unix::fs::symlink(out.path(), root.join("link")).unwrap();
        assert!(logs.publish()[0].message.ends_with("link is left out: it is no file, nor a link to one"));
        for name in ["[hidden]", "[hidden]~"] {
            assert_eq!(fs::read_to_string(out.path().join(name)).unwrap(), "+ A_TOKEN=[hidden]\n");
        }
    }

    #[test]
    fn a_secret_is_hidden_in_a_files_name_and_wherever_a_chunk_ends() {
        secrets::learn("across-chunks");
        let out = tempfile::tempdir().unwrap();
        let logs = StagedLogs::new(out.path().to_owned()).unwrap();
        fs::create_dir(logs.root().path).unwrap();
        for before in (0..2 * CHUNK_BYTES as usize).map(|count| ".\n".repeat(count)) {
            let key = "-----BEGIN PRIVATE KEY-----\nabc\n-----END PRIVATE KEY-----";
            let text = format!("{before}across-chunks\n{before}{key}\n{before}");
            fs::write(logs.root().path.join("across-chunks.log"), text).unwrap();
            assert_eq!(logs.publish(), []);
            let copy = fs::read_to_string(out.path().join("[hidden].log")).unwrap();
            assert_eq!(copy, format!("{before}[hidden]\n{before}[hidden]\n{before}"));
        }
    }
}
