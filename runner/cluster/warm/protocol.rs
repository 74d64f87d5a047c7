//! What a run and a keeper say to each other: lines of JSON over loopback, each call on a connection of its own.

use std::{
    net::{Ipv4Addr, SocketAddr},
    path::PathBuf,
};

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::TcpStream,
};

use crate::{
    api::Access,
    model::{Fault, FaultContext, Version},
};

const TALK: &str = "talk to a kept cluster's process";
const MOST_BYTES: u64 = 1 << 20;

#[derive(Serialize, Deserialize)]
pub(super) struct Envelope {
    /// From the keeper's record, which only its owner can read.
    pub token: String,
    pub ask: KeeperRequest,
}

#[derive(Serialize, Deserialize)]
pub(super) enum KeeperRequest {
    State,
    /// Answers once it is no longer `Preparing`.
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
    AccessAs(String),
}

#[derive(Serialize, Deserialize)]
pub(super) enum Reply {
    Done,
    State(KeeperState),
    Granted(Box<Grant>),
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
    /// It holds what a failed run left.
    Held,
    Broken(Fault),
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Grant {
    pub access: Access,
    pub logs: PathBuf,
    pub audit: Option<PathBuf>,
    /// For a held cluster: that of the test that failed.
    pub namespace: Option<String>,
}

pub(super) struct Connection(BufReader<TcpStream>);

impl Connection {
    pub fn new(stream: TcpStream) -> Self {
        let _ = stream.set_nodelay(true);
        Self(BufReader::new(stream))
    }

    pub async fn call(port: u16, token: &str, ask: KeeperRequest) -> Result<Self, Fault> {
        let mut connection = Self::new(TcpStream::connect((Ipv4Addr::LOCALHOST, port)).await.doing(TALK)?);
        connection.send(&Envelope { token: token.to_owned(), ask }).await.map(|()| connection)
    }

    pub async fn send(&mut self, message: &impl Serialize) -> Result<(), Fault> {
        let line = serde_json::to_string(message).doing(TALK)? + "\n";
        self.0.write_all(line.as_bytes()).await.doing(TALK)
    }

    pub async fn receive<T: DeserializeOwned>(&mut self) -> Result<T, Fault> {
        let mut line = String::new();
        match (&mut self.0).take(MOST_BYTES).read_line(&mut line).await.doing(TALK)? {
            0 => Err(Fault::exited("the kept cluster was stopped")),
            _ => serde_json::from_str(&line).doing(TALK),
        }
    }

    pub async fn reply(&mut self) -> Result<Reply, Fault> {
        match self.receive().await? {
            Reply::Failed(fault) => Err(fault),
            reply => Ok(reply),
        }
    }

    /// Resolves when the other side says anything, or is gone.
    pub async fn closed(&mut self) {
        let _ = self.0.fill_buf().await;
    }
}
