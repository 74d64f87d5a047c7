//! Lets an apiserver in a container call the runner, which listens on loopback only and so has no route from there.
//!
//! A listener inside the node carries all its connections over one `exec`, as lines of `CONNECTION BASE64`. That needs
//! no mount, no sidecar and no open port on the host. An `exec` for each connection would make the
//! apiserver time out, and its retries would then swamp the machine.

use std::{collections::HashMap, net::SocketAddr, process::Stdio, time::Duration};

use base64::{Engine, engine::general_purpose::STANDARD};
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader, Lines},
    net::{TcpStream, tcp::OwnedReadHalf},
    process::{ChildStdin, ChildStdout},
    sync::mpsc::{self, UnboundedSender},
};
use tokio_util::task::AbortOnDropHandle;

use super::Runtime;
use crate::{
    host::{Process, timeout},
    model::{Fault, FaultContext},
};

const START_LIMIT: Duration = Duration::from_secs(60);
/// The relay answers a plain GET of this itself. All else that it carries is TLS.
const PROBE_PATH: &str = "/kubematrix-relay";
const PROBE_ANSWER: &str = "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok";

/// `$1` is the command that listens, `$2` its address, and `$3` the port in hexadecimal. A line of 3000 bytes in base64
/// is short enough to reach the shared FIFO in one piece. busybox's `cat` would hold a FIFO locked while it waits.
const LISTEN: &str = r#"set -e
rm -rf /tmp/kubematrix-$3; mkdir /tmp/kubematrix-$3; cd /tmp/kubematrix-$3; mkfifo calls
cat >connection <<'END'
exec 2>/dev/null; cd "${0%/*}"; mkfifo $$.down; exec 4<>$$.down
dd bs=64k <&4 &
while data=$(dd bs=3000 count=1 | base64 -w0) && [ -n "$data" ]; do echo "$$ $data" >calls; done
echo $$ >calls; kill $!; rm $$.down
END
exec 3<>calls
ADDRESS=$2 sh -c "$1" >/dev/null 2>&1 &
until grep -q ":$3 [0:]* 0A" /proc/net/tcp /proc/net/tcp6; do kill -0 $!; sleep 0.05 2>/dev/null || sleep 1; done
echo ready; dd bs=64k <&3 &
set +e
while read -r id data; do [ -p $id.down ] && echo "$data" | base64 -d 1<>$id.down; done
kill $!"#;

pub(super) struct NodeRelay(#[expect(dead_code, reason = "held to keep it running")] AbortOnDropHandle<()>);

impl NodeRelay {
    /// `listener` is a shell command that runs `/bin/sh $PWD/connection` for each connection to `$ADDRESS`.
    pub async fn open(
        runtime: Runtime,
        node: &str,
        listener: &str,
        inside: SocketAddr,
        target: SocketAddr,
    ) -> Result<Self, Fault> {
        let address = inside.to_string();
        let port = format!("{:04X}", inside.port());
        let mut command =
            runtime.command(["exec", "--interactive", node, "sh", "-c", LISTEN, "sh", listener, &address, &port]);
        let mut process = Process::spawn(command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()))
            .doing("start the webhook relay")?;
        let failed =
            || Fault::unavailable(format!("cannot relay webhooks: the node's image could not run `{listener}`"));
        let (Some(input), Some(output)) = process.pipes() else { return Err(failed()) };
        let mut calls = BufReader::new(output).lines();
        if !matches!(timeout(START_LIMIT, calls.next_line()).await, Ok(Ok(Some(_)))) {
            return Err(failed());
        }
        let relay = Self(AbortOnDropHandle::new(tokio::spawn(async move {
            let _process = process;
            let (answers, lines) = mpsc::unbounded_channel();
            tokio::join!(from_node(calls, target, answers), to_node(lines, input));
        })));
        probe(runtime, node, inside).await.map(|()| relay)
    }
}

/// A listener may take connections and then drop them, which a test would see as a webhook that fails on this version.
/// kubectl is the one client that both images have.
async fn probe(runtime: Runtime, node: &str, inside: SocketAddr) -> Result<(), Fault> {
    let server = format!("--server=http://{inside}");
    let get = ["exec", node, "kubectl", "--kubeconfig=/dev/null", &server, "get", "--raw", PROBE_PATH];
    let context = "cannot relay webhooks: a call from the node does not reach the runner";
    runtime.run(&get).await.map(drop).map_err(|fault| fault.context(context))
}

/// A failure here shows as the apiserver's failure to call the webhook.
async fn from_node(mut calls: Lines<BufReader<ChildStdout>>, target: SocketAddr, answers: UnboundedSender<String>) {
    let mut connections = HashMap::new();
    while let Ok(Some(line)) = calls.next_line().await {
        let Some((id, data)) = line.split_once(' ') else {
            connections.remove(&line);
            continue;
        };
        let Ok(bytes) = STANDARD.decode(data) else { continue };
        let is_new = !connections.contains_key(id);
        if is_new && bytes.starts_with(format!("GET {PROBE_PATH}").as_bytes()) {
            let _ = answers.send(format!("{id} {}\n", STANDARD.encode(PROBE_ANSWER)));
        } else if is_new && let Ok(stream) = TcpStream::connect(target).await {
            let _ = stream.set_nodelay(true);
            let (reader, writer) = stream.into_split();
            let reading = AbortOnDropHandle::new(tokio::spawn(from_runner(id.to_owned(), reader, answers.clone())));
            connections.insert(id.to_owned(), (writer, reading));
        }
        if let Some((writer, _)) = connections.get_mut(id) {
            let _ = writer.write_all(&bytes).await;
        }
    }
}

async fn from_runner(id: String, mut reader: OwnedReadHalf, answers: UnboundedSender<String>) {
    let mut buffer = vec![0; 16 << 10];
    while let Ok(count @ 1..) = reader.read(&mut buffer).await {
        let _ = answers.send(format!("{id} {}\n", STANDARD.encode(&buffer[..count])));
    }
}

async fn to_node(mut lines: mpsc::UnboundedReceiver<String>, mut input: ChildStdin) {
    while let Some(line) = lines.recv().await
        && input.write_all(line.as_bytes()).await.is_ok()
    {}
}
