//! A column's directory of logs, in which no two processes share a file.

use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
    sync::{Mutex, PoisonError},
};

use crate::{
    binaries::Program,
    host::file_name_for,
    model::{Doing, Fault},
};

/// The logs that providers write.
const PROVIDER_LOGS: [&str; 2] = ["k3s", "kind"];

pub struct LogDir {
    path: PathBuf,
    /// In lower case, since a file system may ignore case.
    taken: Mutex<BTreeSet<String>>,
}

impl LogDir {
    pub fn create(path: PathBuf) -> Result<Self, Fault> {
        fs::create_dir_all(&path).doing(format_args!("create {}", path.display()))?;
        let servers = Program::CONTROL_PLANE.map(Program::name);
        // Servers append to their logs, so those of an earlier run are removed. Anything else there is not ours.
        let further = (1..).map(|lane| lane_dir(&path, lane)).take_while(|dir| dir.is_dir());
        for dir in further.collect::<Vec<_>>().iter().chain([&path]) {
            servers.iter().for_each(|server| drop(fs::remove_file(dir.join(format!("{server}.log")))));
            if *dir != path {
                let _ = fs::remove_dir(dir);
            }
        }
        let taken = servers.into_iter().chain(PROVIDER_LOGS).map(str::to_owned).collect();
        Ok(Self { path, taken: Mutex::new(taken) })
    }

    /// Clusters that run at the same time are in different lanes, which count from 0.
    pub fn for_servers(&self, lane: usize) -> Result<PathBuf, Fault> {
        let dir = if lane == 0 { self.path.clone() } else { lane_dir(&self.path, lane) };
        fs::create_dir_all(&dir).doing(format_args!("create {}", dir.display())).map(|()| dir)
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// `NAME.log`, or `NAME-2.log` and so on if this run has used that name.
    pub fn new_log(&self, name: &str) -> PathBuf {
        let name = file_name_for(name);
        let mut taken = self.taken.lock().unwrap_or_else(PoisonError::into_inner);
        let mut stem = name.clone();
        let mut number = 1;
        while !taken.insert(stem.to_lowercase()) {
            number += 1;
            stem = format!("{name}-{number}");
        }
        let log = self.path.join(format!("{stem}.log"));
        // A process appends to its log.
        let _ = fs::remove_file(&log);
        log
    }
}

fn lane_dir(column: &Path, lane: usize) -> PathBuf {
    column.join(format!("cluster-{}", lane + 1))
}
