//! Finds and starts keepers. Each has a note in one folder, and holds its lock for as long as it lives.

use std::{
    env,
    fs::{self, DirBuilder, File},
    io::Write,
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
    process::Stdio,
    time::Duration,
};

use serde::{Deserialize, Serialize};
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    process::{ChildStdin, Command},
    time::timeout,
};

use super::{
    Order,
    wire::{Ask, Reply, Standing, Wire},
};
use crate::{
    fault::{Doing, Fault},
    host::Backoff,
    results::Column,
};

const PREFIX: &str = "keeper-";
const START: &str = "start a process to keep the cluster";
const ANSWER_LIMIT: Duration = Duration::from_secs(10);
/// Longer than any start or restart is allowed.
const WORK_LIMIT: Duration = Duration::from_secs(20 * 60);
const STOP_LIMIT: Duration = Duration::from_secs(120);

#[derive(Clone, Serialize, Deserialize)]
pub struct Registry(PathBuf);

#[derive(Clone, Serialize, Deserialize)]
pub struct Note {
    pub column: Column,
    /// Stands for all that its cluster is made from. `None` if it is for one run only.
    pub key: Option<String>,
    pub pid: u32,
    pub(super) port: u16,
    pub(super) token: String,
}

/// A keeper that is tied stops when this is dropped, or its holder is killed, unless its cluster is held.
pub struct Tie(#[expect(dead_code, reason = "held to keep it open")] ChildStdin);

/// Removes the note when it is dropped.
pub(super) struct Entry {
    path: PathBuf,
    _lock: File,
}

impl Registry {
    pub fn open(cache: &Path) -> Self {
        let own = env::var_os("KUBEMATRIX_WARM").filter(|path| !path.is_empty());
        Self(own.and_then(|path| std::path::absolute(path).ok()).unwrap_or_else(|| cache.join("warm")))
    }

    /// The keepers that live. The notes of any others are removed.
    pub fn notes(&self) -> Vec<Note> {
        let live = |entry: fs::DirEntry| {
            let file =
                File::open(entry.path()).ok().filter(|_| entry.file_name().to_string_lossy().starts_with(PREFIX))?;
            let note: Note = serde_json::from_reader(std::io::BufReader::new(&file)).ok()?;
            file.try_lock_shared().map(|()| drop(fs::remove_file(entry.path()))).err().map(|_| note)
        };
        let mut notes: Vec<Note> = fs::read_dir(&self.0).into_iter().flatten().flatten().filter_map(live).collect();
        notes.sort_by(|a, b| a.column.cmp(&b.column));
        notes
    }

    pub fn matching(&self, key: &str) -> Vec<Note> {
        self.notes().into_iter().filter(|note| note.key.as_deref() == Some(key)).collect()
    }

    /// Returns once it answers calls, which is before its cluster is ready.
    pub async fn start(&self, order: &Order) -> Result<(Note, Tie), Fault> {
        let mut command = Command::new(env::current_exe().doing(START)?);
        let mut child = command
            .arg("keeper")
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .doing(START)?;
        let (Some(mut input), Some(output)) = (child.stdin.take(), child.stdout.take()) else {
            return Err(Fault::new(format!("cannot {START}")));
        };
        input.write_all((serde_json::to_string(order).doing(START)? + "\n").as_bytes()).await.doing(START)?;
        let answer = BufReader::new(output).lines().next_line().await.doing(START)?.unwrap_or_default();
        Ok((serde_json::from_str::<Result<Note, Fault>>(&answer).doing(START)??, Tie(input)))
    }

    /// Returns once its cluster is gone.
    pub async fn stop(&self, note: &Note) -> Result<(), Fault> {
        let stopped = async {
            // It may be stopping by itself.
            let _ = note.ask(Ask::Stop).await;
            let mut backoff = Backoff::default();
            while self.notes().iter().any(|other| other.token == note.token) {
                backoff.pause().await;
            }
        };
        let stuck = |_| {
            Fault::new(format!("{}: process {} does not stop; its cluster ends if you kill it", note.column, note.pid))
        };
        timeout(STOP_LIMIT, stopped).await.map_err(stuck)
    }

    pub(super) fn enter(&self, note: &Note) -> Result<Entry, Fault> {
        let path = self.0.join(format!("{PREFIX}{}-{}", note.pid, note.port));
        let write = || {
            DirBuilder::new().recursive(true).mode(0o700).create(&self.0)?;
            let mut file = tempfile::NamedTempFile::new_in(&self.0)?;
            file.as_file().lock()?;
            file.as_file_mut().write_all(&serde_json::to_vec(note)?)?;
            file.persist(&path).map_err(|failed| failed.error)
        };
        Ok(Entry { _lock: write().doing(format_args!("write {}", path.display()))?, path })
    }
}

impl Note {
    pub async fn standing(&self) -> Standing {
        standing_in(timeout(ANSWER_LIMIT, self.ask(Ask::Standing)).await.unwrap_or_else(|_| Err(self.silence())))
    }

    /// Its standing once it is no longer being got ready.
    pub async fn settled(&self) -> Standing {
        standing_in(self.ask(Ask::Settled).await)
    }

    pub(super) async fn ask(&self, ask: Ask) -> Result<Reply, Fault> {
        let reply = timeout(WORK_LIMIT, async { Wire::call(self.port, &self.token, ask).await?.reply().await }).await;
        reply.unwrap_or_else(|_| Err(self.silence()))
    }

    fn silence(&self) -> Fault {
        Fault::new(format!("process {}, which keeps the cluster, does not answer", self.pid))
    }
}

fn standing_in(reply: Result<Reply, Fault>) -> Standing {
    match reply {
        Ok(Reply::Standing(standing)) => standing,
        Ok(_) => Standing::Broken(Fault::new("it is kept by another release of kubematrix")),
        Err(fault) => Standing::Broken(fault),
    }
}

impl Drop for Entry {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}
