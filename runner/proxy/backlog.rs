//! Holds the apiserver's calls to a webhook while its process restarts. A test that was refused just then would fail
//! for the downtime, which is no bug of the controller's.

use std::{io, net::Ipv4Addr};

use tokio::{
    net::{TcpSocket, TcpStream},
    task::JoinSet,
};
use tokio_util::task::AbortOnDropHandle;

use crate::{
    host::Backoff,
    model::{Fault, FaultContext},
};

pub struct Backlog {
    pub port: u16,
    _task: AbortOnDropHandle<()>,
}

impl Backlog {
    /// Leads to `port` on loopback.
    pub fn before(port: u16) -> Result<Self, Fault> {
        let listen = || {
            let socket = TcpSocket::new_v4()?;
            socket.bind((Ipv4Addr::LOCALHOST, 0).into())?;
            Ok::<_, io::Error>((socket.local_addr()?.port(), socket.listen(1024)?))
        };
        let (own, listener) = listen().doing("listen for a webhook's calls")?;
        let accept = async move {
            let mut calls = JoinSet::new();
            while let Ok((caller, _)) = listener.accept().await {
                while calls.try_join_next().is_some() {}
                calls.spawn(pass_on(caller, port));
            }
        };
        Ok(Self { port: own, _task: AbortOnDropHandle::new(tokio::spawn(accept)) })
    }
}

async fn pass_on(mut caller: TcpStream, port: u16) -> io::Result<()> {
    let mut backoff = Backoff::default();
    let mut server = loop {
        match TcpStream::connect((Ipv4Addr::LOCALHOST, port)).await {
            Ok(server) => break server,
            Err(_) => backoff.pause().await,
        }
    };
    caller.set_nodelay(true).and(server.set_nodelay(true))?;
    tokio::io::copy_bidirectional(&mut caller, &mut server).await.map(drop)
}
