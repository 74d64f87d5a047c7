//! A column's directory of logs, in which no two processes share a file.

use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
};

use crate::{
    binaries::Program,
    host::{LogPath, file_name_for},
    input::LOG_DIR_MARK,
    model::{Fault, FaultContext},
};
use parking_lot::Mutex;

const PROVIDER_LOGS: [&str; 2] = ["k3s", "kind"];

pub struct LogDir {
    pub dir: LogPath,
    /// The names in use, in lower case, since a file system may ignore case.
    taken: Mutex<BTreeSet<String>>,
}

impl LogDir {
    pub fn create(dir: LogPath) -> Result<Self, Fault> {
        let created = fs::create_dir_all(&dir.path).and_then(|()| fs::write(dir.path.join(LOG_DIR_MARK), ""));
        created.doing("make a directory for logs")?;
        let path = &dir.published;
        let servers = Program::CONTROL_PLANE.map(Program::name);
        // This run may have fewer servers than an earlier one, whose logs are removed. Anything else there is not ours.
        let further = (1..).map(|worker| worker_dir(path, worker)).take_while(|dir| dir.is_dir());
        for dir in further.collect::<Vec<_>>().iter().chain([path]) {
            servers.iter().for_each(|server| drop(fs::remove_file(dir.join(format!("{server}.log")))));
            if dir != path {
                let _ = fs::remove_dir(dir);
            }
        }
        let taken = servers.into_iter().chain(PROVIDER_LOGS).map(str::to_owned).collect();
        Ok(Self { dir, taken: Mutex::new(taken) })
    }

    /// Each worker, counted from 0, has a directory for the logs of its servers.
    pub fn for_servers(&self, worker: usize) -> Result<PathBuf, Fault> {
        let dir = if worker == 0 { self.dir.path.clone() } else { worker_dir(&self.dir.path, worker) };
        fs::create_dir_all(&dir).doing(format_args!("create {}", dir.display())).map(|()| dir)
    }

    /// `NAME.log`, or `NAME-2.log` and so on if this run has used that name.
    pub fn new_log(&self, name: &str) -> LogPath {
        self.dir.join(self.new_stem(name) + ".log")
    }

    /// A new log, and an empty directory `NAME.out` for a command's own files.
    pub fn new_log_with_out(&self, name: &str) -> Result<[LogPath; 2], Fault> {
        let stem = self.new_stem(name);
        let [log, out] = ["log", "out"].map(|extension| self.dir.join(format!("{stem}.{extension}")));
        let _ = fs::remove_dir_all(&out.published);
        fs::create_dir(&out.path).doing("make a command's output directory").map(|()| [log, out])
    }

    fn new_stem(&self, name: &str) -> String {
        let name = file_name_for(name);
        let mut taken = self.taken.lock();
        let mut stem = name.clone();
        let mut number = 1;
        while !taken.insert(stem.to_lowercase()) {
            number += 1;
            stem = format!("{name}-{number}");
        }
        stem
    }
}

fn worker_dir(column: &Path, worker: usize) -> PathBuf {
    column.join(format!("cluster-{}", worker + 1))
}
