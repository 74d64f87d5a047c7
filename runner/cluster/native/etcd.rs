//! A client for etcd's JSON gateway, on a cluster's private socket.

use std::{collections::BTreeMap, fs::File, io, os::fd::AsRawFd, path::Path, pin::Pin};

use base64::{Engine, engine::general_purpose::STANDARD};
use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::{body::Incoming, client::conn::http1};
use hyper_util::rt::TokioIo;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufRead, AsyncBufReadExt, Lines},
    net::UnixStream,
};
use tokio_util::{io::StreamReader, task::AbortOnDropHandle};

use super::flags::ETCD_SOCKET;
use crate::model::{Fault, FaultContext};

const ASK: &str = "ask etcd";
/// A key that the apiserver does not use.
const MARKER: &str = "kubematrix-mark";
/// etcd's limit for one transaction.
const MAX_OPERATIONS: usize = 128;

pub(super) struct Etcd {
    sender: http1::SendRequest<Full<Bytes>>,
    _connection: AbortOnDropHandle<hyper::Result<()>>,
}

/// Watches for deleted keys. Comparing two listings would miss a key that was created and deleted between them.
pub(super) struct DeletionWatch {
    lines: Lines<Pin<Box<dyn AsyncBufRead + Send + Sync>>>,
    _client: Etcd,
}

#[derive(Deserialize)]
struct WatchMessage {
    result: WatchResponse,
}

#[derive(Deserialize)]
struct WatchResponse {
    #[serde(default)]
    canceled: bool,
    #[serde(default)]
    events: Vec<KeyEvent>,
}

#[derive(Deserialize)]
struct KeyEvent {
    kv: KeyValue,
}

#[derive(Deserialize)]
pub(super) struct KeyValue {
    key: String,
    pub mod_revision: String,
    /// In base64.
    #[serde(default)]
    pub value: String,
}

#[derive(Deserialize)]
struct KvResponse {
    header: ResponseHeader,
    #[serde(default)]
    kvs: Vec<KeyValue>,
    #[serde(default)]
    responses: Vec<Value>,
}

#[derive(Deserialize)]
struct ResponseHeader {
    revision: String,
}

impl Etcd {
    pub async fn connect(dir: &Path) -> Result<Self, Fault> {
        // A socket's path may have about a hundred bytes. On Linux an open directory has a short one.
        let open = File::open(dir).doing(ASK)?;
        let short = format!("/proc/self/fd/{}", open.as_raw_fd());
        let socket = if cfg!(target_os = "linux") { Path::new(&short) } else { dir }.join(ETCD_SOCKET);
        let stream = UnixStream::connect(socket).await.doing(ASK)?;
        let (sender, connection) = http1::handshake(TokioIo::new(stream)).await.doing(ASK)?;
        Ok(Self { sender, _connection: AbortOnDropHandle::new(tokio::spawn(connection)) })
    }

    pub async fn all(&mut self, with_values: bool) -> Result<BTreeMap<String, KeyValue>, Fault> {
        let everything = json!({"key": "AA==", "range_end": "AA==", "keys_only": !with_values});
        let named = |entry: KeyValue| Ok((entry.name()?, entry));
        self.call("range", &everything).await?.kvs.into_iter().map(named).collect()
    }

    /// Returns the revision of the last deletion, or `None` if all the keys were gone already.
    pub async fn delete(&mut self, keys: &[&str]) -> Result<Option<String>, Fault> {
        let mut revision = None;
        for keys in keys.chunks(MAX_OPERATIONS) {
            let delete = |key: &&str| json!({"request_delete_range": {"key": STANDARD.encode(key)}});
            let transaction = json!({"success": keys.iter().map(delete).collect::<Value>()});
            let KvResponse { header, responses, .. } = self.call("txn", &transaction).await?;
            // etcd leaves the count out when it is 0.
            if responses.iter().any(|response| !response["response_delete_range"]["deleted"].is_null()) {
                revision = Some(header.revision);
            }
        }
        Ok(revision)
    }

    /// Returns the key's new revision.
    pub async fn put(&mut self, entry: &KeyValue) -> Result<String, Fault> {
        let reply = self.call("put", &json!({"key": entry.key, "value": entry.value})).await?;
        Ok(reply.header.revision)
    }

    async fn call(&mut self, method: &str, body: &Value) -> Result<KvResponse, Fault> {
        let reply = self.open(&format!("kv/{method}"), body).await?;
        serde_json::from_slice(&reply.collect().await.doing(ASK)?.to_bytes()).doing(ASK)
    }

    async fn open(&mut self, path: &str, body: &Value) -> Result<Incoming, Fault> {
        let request = http::Request::post(format!("/v3/{path}")).header(http::header::HOST, "localhost");
        self.sender.ready().await.doing(ASK)?;
        let response = self.sender.send_request(request.body(body.to_string().into()).doing(ASK)?).await;
        Ok(response.doing(ASK)?.into_body())
    }
}

impl KeyValue {
    fn name(&self) -> Result<String, Fault> {
        Ok(String::from_utf8_lossy(&STANDARD.decode(&self.key).doing(ASK)?).into_owned())
    }
}

impl DeletionWatch {
    pub async fn watch(dir: &Path) -> Result<Self, Fault> {
        let mut client = Etcd::connect(dir).await?;
        let everything = json!({"create_request": {"key": "AA==", "range_end": "AA==", "filters": ["NOPUT"]}});
        let body = client.open("watch", &everything).await?.map_err(io::Error::other);
        let reader: Pin<Box<dyn AsyncBufRead + Send + Sync>> = Box::pin(StreamReader::new(body.into_data_stream()));
        let mut deletions = Self { lines: reader.lines(), _client: client };
        // The first message says that the watch has begun.
        deletions.next().await?;
        Ok(deletions)
    }

    /// The keys deleted since the last call. Deleting a marker key shows when the watch has caught up.
    pub async fn drain(&mut self, etcd: &mut Etcd) -> Result<Vec<String>, Fault> {
        etcd.call("put", &json!({"key": STANDARD.encode(MARKER)})).await?;
        etcd.delete(&[MARKER]).await?;
        let mut keys = Vec::new();
        loop {
            keys.extend(self.next().await?);
            if let Some(marker) = keys.iter().rposition(|key| key == MARKER) {
                keys.remove(marker);
                return Ok(keys);
            }
        }
    }

    async fn next(&mut self) -> Result<Vec<String>, Fault> {
        let ended = || Fault::exited("etcd has ended a watch");
        let line = self.lines.next_line().await.doing(ASK)?.ok_or_else(ended)?;
        let WatchMessage { result } = serde_json::from_str(&line).doing(ASK)?;
        if result.canceled { Err(ended()) } else { result.events.iter().map(|event| event.kv.name()).collect() }
    }
}
