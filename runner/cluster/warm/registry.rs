//! Finds and starts keepers. Each has a record in one directory, and holds its lock for as long as it lives.

use std::{
    env,
    path::{Path, PathBuf},
    process::Stdio,
    time::Duration,
};

use serde::{Deserialize, Serialize};
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    process::{ChildStdin, Command},
};

use super::{
    KeeperSpec, KeeperState,
    protocol::{Connection, KeeperReply, KeeperRequest},
};
use crate::{
    host::{Backoff, LockedFile, timeout},
    model::{Column, Fault, FaultContext},
};

const PREFIX: &str = "keeper-";
const START: &str = "start a process to keep the cluster";
const ANSWER_LIMIT: Duration = Duration::from_secs(10);
/// Longer than any start or restart is allowed.
const WORK_LIMIT: Duration = Duration::from_secs(20 * 60);
const STOP_LIMIT: Duration = Duration::from_secs(120);

#[derive(Clone, Serialize, Deserialize)]
pub struct KeeperRegistry(PathBuf);

#[derive(Clone, Serialize, Deserialize)]
pub struct KeeperInfo {
    pub column: Column,
    /// A digest of all that the cluster is made from. `None` if the cluster is for one run only.
    pub key: Option<String>,
    pub pid: u32,
    pub(super) port: u16,
    pub(super) token: String,
}

/// The keeper's stdin. When it closes, a keeper that lives with its parent stops, unless its cluster is held.
pub struct ParentLink(#[expect(dead_code, reason = "held to keep it open")] ChildStdin);

/// A keeper's record, which is removed when this is dropped.
pub(super) struct Registration(LockedFile);

impl KeeperRegistry {
    pub fn open(cache: &Path) -> Self {
        let own = env::var_os("KUBEMATRIX_WARM").filter(|path| !path.is_empty());
        Self(own.and_then(|path| std::path::absolute(path).ok()).unwrap_or_else(|| cache.join("warm")))
    }

    /// The running keepers. The records of dead ones are removed.
    pub fn keepers(&self) -> Vec<KeeperInfo> {
        let mut keepers: Vec<KeeperInfo> = Vec::new();
        for (file, keeper) in LockedFile::list(&self.0, PREFIX) {
            if file.is_abandoned() {
                let _ = file.remove();
            } else {
                keepers.push(keeper);
            }
        }
        keepers.sort_by(|a, b| a.column.cmp(&b.column));
        keepers
    }

    pub fn matching(&self, key: &str) -> Vec<KeeperInfo> {
        self.keepers().into_iter().filter(|keeper| keeper.key.as_deref() == Some(key)).collect()
    }

    /// Returns once the keeper answers requests, which is before its cluster is ready.
    pub async fn start(&self, spec: &KeeperSpec) -> Result<(KeeperInfo, ParentLink), Fault> {
        let mut command = Command::new(env::current_exe().doing(START)?);
        command.arg("keeper").stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
        let mut child = command.spawn().doing(START)?;
        let (Some(mut input), Some(output)) = (child.stdin.take(), child.stdout.take()) else {
            return Err(Fault::io(format!("cannot {START}")));
        };
        let line = serde_json::to_string(spec).doing(START)? + "\n";
        input.write_all(line.as_bytes()).await.doing(START)?;
        let answer = BufReader::new(output).lines().next_line().await.doing(START)?.unwrap_or_default();
        Ok((serde_json::from_str::<Result<KeeperInfo, Fault>>(&answer).doing(START)??, ParentLink(input)))
    }

    /// Returns once the keeper's cluster is gone.
    pub async fn stop(&self, keeper: &KeeperInfo) -> Result<(), Fault> {
        let stopped = async {
            // The keeper may be stopping by itself.
            let _ = keeper.ask(KeeperRequest::Stop).await;
            let mut backoff = Backoff::default();
            while self.keepers().iter().any(|other| other.token == keeper.token) {
                backoff.pause().await;
            }
        };
        let KeeperInfo { column, pid, .. } = keeper;
        let stuck = format!("{column}: process {pid} does not stop; its cluster ends if you kill it");
        timeout(STOP_LIMIT, stopped).await.map_err(|_| Fault::timeout(stuck))
    }

    pub(super) fn register(&self, keeper: &KeeperInfo) -> Result<Registration, Fault> {
        let name = format!("{PREFIX}{}-{}", keeper.pid, keeper.port);
        LockedFile::create(&self.0, &name, keeper).map(Registration)
    }
}

impl KeeperInfo {
    pub async fn state(&self) -> KeeperState {
        state_in(self.ask_within(ANSWER_LIMIT, KeeperRequest::State).await)
    }

    /// The keeper's state once it is no longer `Preparing`.
    pub async fn settled(&self) -> KeeperState {
        state_in(self.ask(KeeperRequest::Settled).await)
    }

    pub(super) async fn ask(&self, request: KeeperRequest) -> Result<KeeperReply, Fault> {
        self.ask_within(WORK_LIMIT, request).await
    }

    async fn ask_within(&self, limit: Duration, request: KeeperRequest) -> Result<KeeperReply, Fault> {
        let reply = timeout(limit, async { Connection::open(self, request).await?.reply().await }).await;
        reply.map_err(|_| Fault::timeout(format!("process {}, which keeps the cluster, does not answer", self.pid)))?
    }
}

fn state_in(reply: Result<KeeperReply, Fault>) -> KeeperState {
    match reply {
        Ok(KeeperReply::State(state)) => state,
        Ok(_) => KeeperState::Broken(Fault::bad_reply("it is kept by another release of kubematrix")),
        Err(fault) => KeeperState::Broken(fault),
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        let _ = self.0.remove();
    }
}
