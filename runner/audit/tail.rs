//! Follows the logs in some directories as they grow and are rotated.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    io::{BufRead, BufReader, Seek, SeekFrom},
    os::unix::fs::MetadataExt,
    path::PathBuf,
};

pub(super) struct Tail {
    dirs: Vec<PathBuf>,
    /// By device and inode, which a rotation leaves as they are. While a file is open, no other can get them.
    open: BTreeMap<(u64, u64), Log>,
}

struct Log {
    reader: BufReader<File>,
    /// A line that the server has not finished.
    partial: Vec<u8>,
    is_listed: bool,
}

impl Tail {
    /// Skips what the logs already hold, which is from an earlier run.
    pub fn from_end(dirs: Vec<PathBuf>) -> Self {
        let mut tail = Self { dirs, open: BTreeMap::new() };
        tail.open_new();
        tail.open.values_mut().for_each(|log| drop(log.reader.seek(SeekFrom::End(0))));
        tail
    }

    pub fn each_new_line(&mut self, mut take: impl FnMut(&[u8])) {
        self.open_new();
        for Log { reader, partial, .. } in self.open.values_mut() {
            while reader.read_until(b'\n', partial).is_ok() && partial.ends_with(b"\n") {
                take(partial);
                partial.clear();
            }
        }
        // A file that is just being renamed is in no listing, but it still has a link.
        let is_linked = |log: &Log| log.reader.get_ref().metadata().is_ok_and(|about| about.nlink() > 0);
        self.open.retain(|_, log| log.is_listed || is_linked(log));
    }

    fn open_new(&mut self) {
        self.open.values_mut().for_each(|log| log.is_listed = false);
        let entries = self.dirs.iter().filter_map(|dir| fs::read_dir(dir).ok()).flatten().flatten();
        let paths = entries.map(|entry| entry.path());
        for path in paths.filter(|path| path.extension().is_some_and(|end| end == "log")) {
            let Ok((about, file)) = File::open(path).and_then(|file| Ok((file.metadata()?, file))) else { continue };
            let new = || Log { reader: BufReader::new(file), partial: Vec::new(), is_listed: true };
            self.open.entry((about.dev(), about.ino())).or_insert_with(new).is_listed = true;
        }
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    fn each_line_comes_once_through_half_writes_and_rotations() {
        let dir = tempfile::tempdir().unwrap();
        let [log, backup] = ["a.log", "a-1.log"].map(|name| dir.path().join(name));
        let append =
            |text: &str| write!(File::options().create(true).append(true).open(&log).unwrap(), "{text}").unwrap();
        append("earlier\n");
        let mut tail = Tail::from_end(vec![dir.path().to_owned()]);
        let mut read = || {
            let mut lines = Vec::new();
            tail.each_new_line(|line| lines.push(String::from_utf8_lossy(line).trim().to_owned()));
            lines.sort();
            lines.join(" ")
        };
        append("1\n2");
        assert_eq!(read(), "1");
        append("2\n");
        fs::rename(&log, &backup).unwrap();
        append("3\n");
        assert_eq!(read(), "22 3");
        append("4\n");
        fs::remove_file(&log).unwrap();
        assert_eq!([read(), read()], ["4", ""]);
    }
}
