//! What a run and a keeper say to each other: lines of JSON over loopback, each request on a connection of its own.

use std::{
    net::{Ipv4Addr, SocketAddr},
    path::PathBuf,
};

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::TcpStream,
};

use super::KeeperInfo;
use crate::{
    api::Access,
    model::{Fault, FaultContext, Version},
};

const TALK: &str = "talk to a kept cluster's process";
const MAX_MESSAGE_BYTES: u64 = 1 << 20;

/// Keep these field names and `Stop`, so that `down` can end the keeper of another release.
#[derive(Serialize, Deserialize)]
pub(super) struct Envelope {
    /// From the keeper's record, which only its owner can read.
    pub token: String,
    pub ask: KeeperRequest,
}

#[derive(Serialize, Deserialize)]
pub(super) enum KeeperRequest {
    State,
    /// As `State`, but answered once the keeper is no longer `Preparing`.
    Settled,
    /// The cluster is the caller's for as long as the connection is open.
    Lease,
    /// As `Lease`, but for a held cluster, which is shared and left as it is.
    Visit,
    Stop,
    /// Keeps the cluster as it is after the run. A visitor starts in this namespace.
    Hold(String),
    StartControllers,
    ResyncControllers,
    Restart,
    Upgrade,
    Expose(SocketAddr),
    AccessAs(String, Option<crate::cluster::Tenant>),
}

#[derive(Serialize, Deserialize)]
pub(super) enum KeeperReply {
    Done,
    State(KeeperState),
    Granted(Box<LeaseGrant>),
    Upgraded(Version),
    Exposed(SocketAddr),
    Access(Option<Box<Access>>),
    Failed(Fault),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum KeeperState {
    Preparing,
    Free,
    InUse,
    /// The cluster is kept as a failed run left it.
    Held,
    Broken(Fault),
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct LeaseGrant {
    pub access: Access,
    pub logs: PathBuf,
    pub audit: Option<PathBuf>,
    /// For a held cluster: the namespace of the test that failed.
    pub namespace: Option<String>,
}

pub(super) struct Connection(BufReader<TcpStream>);

impl Connection {
    pub fn new(stream: TcpStream) -> Self {
        let _ = stream.set_nodelay(true);
        Self(BufReader::new(stream))
    }

    pub async fn open(keeper: &KeeperInfo, request: KeeperRequest) -> Result<Self, Fault> {
        let mut connection = Self::new(TcpStream::connect((Ipv4Addr::LOCALHOST, keeper.port)).await.doing(TALK)?);
        connection.send(&Envelope { token: keeper.token.clone(), ask: request }).await?;
        Ok(connection)
    }

    pub async fn send(&mut self, message: &impl Serialize) -> Result<(), Fault> {
        let line = serde_json::to_string(message).doing(TALK)? + "\n";
        self.0.write_all(line.as_bytes()).await.doing(TALK)
    }

    pub async fn receive<T: DeserializeOwned>(&mut self) -> Result<T, Fault> {
        let mut line = String::new();
        match (&mut self.0).take(MAX_MESSAGE_BYTES).read_line(&mut line).await.doing(TALK)? {
            0 => Err(Fault::exited("the kept cluster was stopped")),
            _ => serde_json::from_str(&line).doing(TALK),
        }
    }

    pub async fn reply(&mut self) -> Result<KeeperReply, Fault> {
        match self.receive().await? {
            KeeperReply::Failed(fault) => Err(fault),
            reply => Ok(reply),
        }
    }

    /// Resolves when the other side says anything, or is gone.
    pub async fn closed(&mut self) {
        let _ = self.0.fill_buf().await;
    }
}
