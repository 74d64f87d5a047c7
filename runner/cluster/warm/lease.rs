//! A kept cluster, as the run that has it sees it.

use std::{
    fs,
    net::SocketAddr,
    path::{Path, PathBuf},
    time::Duration,
};

use async_trait::async_trait;
use tokio::sync::{Semaphore, oneshot, watch};
use tokio_util::task::AbortOnDropHandle;

use super::{
    Note, Tie,
    wire::{Ask, Grant, Reply, Wire},
};
use crate::{api::Api, cluster::Cluster, config::Version, fault::Fault};

const RETURN_LIMIT: Duration = Duration::from_secs(5);

pub struct Lease {
    note: Note,
    api: Api,
    their_logs: PathBuf,
    our_logs: PathBuf,
    end: watch::Receiver<Option<Fault>>,
    give_back: std::sync::Mutex<Option<oneshot::Sender<()>>>,
    _line: AbortOnDropHandle<()>,
    _tie: Option<Tie>,
}

impl Lease {
    /// Waits while the cluster is being got ready. `None` if someone else has it. Its logs are copied to `logs` at the end.
    pub async fn take(note: &Note, logs: &Path, tie: Option<Tie>) -> Result<Option<Self>, Fault> {
        Self::open(note, Ask::Lease, logs, tie).await
    }

    /// For a cluster that is held.
    pub async fn visit(note: &Note, logs: &Path) -> Result<Option<Self>, Fault> {
        Self::open(note, Ask::Visit, logs, None).await
    }

    async fn open(note: &Note, ask: Ask, logs: &Path, tie: Option<Tie>) -> Result<Option<Self>, Fault> {
        let mut wire = Wire::call(note.port, &note.token, ask).await?;
        let Reply::Granted(grant) = wire.reply().await? else { return Ok(None) };
        let Grant { access, logs: their_logs } = *grant;
        let ((ended, end), (give_back, given_back)) = (watch::channel(None), oneshot::channel());
        let line = tokio::spawn(async move {
            let last_word = tokio::select! {
                reply = wire.reply() => reply,
                _ = given_back => match wire.send(&Reply::Done).await {
                    Ok(()) => wire.reply().await,
                    Err(fault) => Err(fault),
                },
            };
            ended.send_replace(Some(last_word.err().unwrap_or_else(|| Fault::new("the cluster was given back"))));
        });
        Ok(Some(Self {
            note: note.clone(),
            api: Api::connect(access).await?,
            their_logs,
            our_logs: logs.to_owned(),
            end,
            give_back: Some(give_back).into(),
            _line: AbortOnDropHandle::new(line),
            _tie: tie,
        }))
    }
}

#[async_trait]
impl Cluster for Lease {
    fn api(&self) -> &Api {
        &self.api
    }

    fn logs(&self) -> Option<&Path> {
        Some(&self.their_logs)
    }

    async fn expose(&self, server: SocketAddr) -> Result<SocketAddr, Fault> {
        match self.note.ask(Ask::Expose(server)).await? {
            Reply::Exposed(address) => Ok(address),
            _ => Err(Fault::new("the kept cluster gave no address")),
        }
    }

    async fn start_controllers(&self) -> Result<(), Fault> {
        self.note.ask(Ask::StartControllers).await.map(drop)
    }

    async fn sync_controllers(&self) -> Result<(), Fault> {
        self.note.ask(Ask::SyncControllers).await.map(drop)
    }

    async fn restart(&self, boots: &Semaphore) -> Result<(), Fault> {
        let _turn = boots.acquire().await;
        self.note.ask(Ask::Restart).await.map(drop)
    }

    async fn upgrade(&self, boots: &Semaphore) -> Result<Version, Fault> {
        let _turn = boots.acquire().await;
        match self.note.ask(Ask::Upgrade).await? {
            Reply::Upgraded(version) => Ok(version),
            _ => Err(Fault::new("the kept cluster gave no version")),
        }
    }

    async fn died(&self) -> Fault {
        let end = self.end.clone().wait_for(Option::is_some).await.ok().and_then(|end| end.clone());
        end.unwrap_or_else(|| Fault::new("the cluster is gone"))
    }

    async fn hold(&self) -> bool {
        self.note.ask(Ask::Hold).await.is_ok()
    }

    /// Waits until the keeper knows, so that the next run does not find the cluster in use.
    async fn stop(&self) {
        for log in fs::read_dir(&self.their_logs).into_iter().flatten().flatten() {
            let _ = fs::copy(log.path(), self.our_logs.join(log.file_name()));
        }
        drop(self.give_back.lock().map(|mut sender| sender.take()));
        let _ = tokio::time::timeout(RETURN_LIMIT, self.died()).await;
    }
}
