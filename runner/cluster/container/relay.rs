//! Lets an apiserver in a container call the runner, which listens on loopback only and so has no route from there.
//!
//! A listener inside the node hands each connection to a pair of FIFOs, and the runner reads and writes those through
//! `exec`. That needs no mount, no sidecar and no open port on the host. The copying is left to `dd`, since
//! busybox's `cat` splices, and holds a FIFO locked while it waits.

use std::{
    net::{Ipv4Addr, SocketAddr},
    process::Stdio,
    time::Duration,
};

use tokio::{
    io::{AsyncBufReadExt, BufReader},
    net::TcpStream,
    task::JoinSet,
};
use tokio_util::task::AbortOnDropHandle;

use super::Runtime;
use crate::{
    fault::{Doing, Fault},
    host::Process,
};

/// Inside the node.
pub(super) const ADDRESS: SocketAddr = SocketAddr::new(std::net::IpAddr::V4(Ipv4Addr::LOCALHOST), 19443);
const START_LIMIT: Duration = Duration::from_secs(60);

/// `$1` is the command that listens, `$2` its address, and `$3` the port in hexadecimal.
const LISTEN: &str = r#"set -e
rm -rf /tmp/kubematrix; mkdir /tmp/kubematrix; cd /tmp/kubematrix; mkfifo calls
echo 'exec 2>/dev/null; cd /tmp/kubematrix; mkfifo $$.up $$.down; echo $$ >calls
dd bs=64k <$$.down & dd bs=64k >$$.up; wait; rm $$.*' >connection
exec 3<>calls
ADDRESS=$2 sh -c "$1" >/dev/null 2>&1 &
until grep -q ":$3 [0:]* 0A" /proc/net/tcp /proc/net/tcp6; do kill -0 $!; sleep 0.05 2>/dev/null || sleep 1; done
echo ready; exec dd bs=64k <&3"#;

/// `$1` is the connection's number.
const BRIDGE: &str = "cd /tmp/kubematrix; exec 3<&0; dd bs=64k <&3 >$1.down & dd bs=64k <$1.up; kill $!";

pub(super) struct Relay(#[expect(dead_code, reason = "held to keep it running")] AbortOnDropHandle<()>);

impl Relay {
    /// `listener` is a shell command that runs `/bin/sh /tmp/kubematrix/connection` for each connection to `$ADDRESS`.
    pub async fn open(runtime: Runtime, node: &str, listener: &str, target: SocketAddr) -> Result<Self, Fault> {
        let (address, port) = (ADDRESS.to_string(), format!("{:04X}", ADDRESS.port()));
        let mut command = runtime.command(["exec", node, "sh", "-c", LISTEN, "sh", listener, &address, &port]);
        let mut process = Process::spawn(command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null()))
            .doing("start the webhook relay")?;
        let failed = || Fault::new(format!("cannot relay webhooks: its image could not run `{listener}`"));
        let mut calls = BufReader::new(process.pipes().1.ok_or_else(failed)?).lines();
        if !matches!(tokio::time::timeout(START_LIMIT, calls.next_line()).await, Ok(Ok(Some(_)))) {
            return Err(failed());
        }
        let node = node.to_owned();
        Ok(Self(AbortOnDropHandle::new(tokio::spawn(async move {
            let (_listener, mut bridges) = (process, JoinSet::new());
            while let Ok(Some(number)) = calls.next_line().await {
                while bridges.try_join_next().is_some() {}
                bridges.spawn(bridge(runtime, node.clone(), number, target));
            }
        }))))
    }
}

/// A failure here shows as the apiserver's failure to call the webhook.
async fn bridge(runtime: Runtime, node: String, number: String, target: SocketAddr) -> Option<()> {
    let mut command = runtime.command(["exec", "--interactive", &node, "sh", "-c", BRIDGE, "sh", &number]);
    let mut process =
        Process::spawn(command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null())).ok()?;
    let (input, output) = process.pipes();
    let mut runner = TcpStream::connect(target).await.ok()?;
    runner.set_nodelay(true).ok()?;
    tokio::io::copy_bidirectional(&mut tokio::io::join(output?, input?), &mut runner).await.ok().map(drop)
}
