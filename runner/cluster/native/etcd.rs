//! A client for etcd's JSON gateway, on a cluster's private socket.

use std::{fs::File, os::fd::AsRawFd, path::Path};

use base64::{Engine, engine::general_purpose::STANDARD};
use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::{body::Incoming, client::conn::http1};
use hyper_util::rt::TokioIo;
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json};
use tokio::net::UnixStream;
use tokio_util::task::AbortOnDropHandle;

use super::flags::ETCD_SOCKET;
use crate::model::{Fault, FaultContext};

const ASK: &str = "ask etcd";
/// Outside the apiserver's keys.
const MARK: &str = "kubematrix-mark";
/// etcd's own limit.
const MOST_OPERATIONS: usize = 128;

pub(super) struct Etcd {
    sender: http1::SendRequest<Full<Bytes>>,
    _connection: AbortOnDropHandle<hyper::Result<()>>,
}

/// Tells of every key that is deleted, which a comparison misses if it was also created meanwhile.
pub(super) struct Deletions {
    stream: Incoming,
    unread: Vec<u8>,
    _client: Etcd,
}

#[derive(Deserialize)]
struct Message {
    result: WatchResponse,
}

#[derive(Deserialize)]
struct WatchResponse {
    #[serde(default)]
    canceled: bool,
    #[serde(default)]
    events: Vec<Event>,
}

#[derive(Deserialize)]
struct Event {
    kv: Stored,
}

#[derive(Deserialize)]
pub(super) struct Stored {
    key: String,
    pub mod_revision: String,
    /// In base64.
    #[serde(default)]
    pub value: String,
}

#[derive(Deserialize)]
struct Reply {
    header: Header,
    #[serde(default)]
    kvs: Vec<Stored>,
    #[serde(default)]
    responses: Vec<Operation>,
}

#[derive(Deserialize)]
struct Operation {
    response_delete_range: Deletion,
}

#[derive(Deserialize)]
struct Deletion {
    /// Left out if it is 0.
    deleted: Option<String>,
}

#[derive(Deserialize)]
struct Header {
    revision: String,
}

impl Etcd {
    pub async fn connect(dir: &Path) -> Result<Self, Fault> {
        // A socket's path may have about a hundred bytes. On Linux an open directory has a short one.
        let open = File::open(dir).doing(ASK)?;
        let short = format!("/proc/self/fd/{}", open.as_raw_fd());
        let socket = if cfg!(target_os = "linux") { Path::new(&short) } else { dir }.join(ETCD_SOCKET);
        let (sender, connection) = http1::handshake(TokioIo::new(UnixStream::connect(socket).await.doing(ASK)?))
            .await
            .doing(ASK)?;
        Ok(Self { sender, _connection: AbortOnDropHandle::new(tokio::spawn(connection)) })
    }

    pub async fn all(&mut self, with_values: bool) -> Result<Vec<(String, Stored)>, Fault> {
        let everything = json!({"key": "AA==", "range_end": "AA==", "keys_only": !with_values});
        let named = |stored: Stored| Ok((stored.name()?, stored));
        self.call::<Reply>("range", &everything).await?.kvs.into_iter().map(named).collect()
    }

    /// Gives the revision of the last deletion, unless all were gone already.
    pub async fn delete(&mut self, keys: &[&str]) -> Result<Option<String>, Fault> {
        let mut revision = None;
        for keys in keys.chunks(MOST_OPERATIONS) {
            let deletes: Value = keys
                .iter()
                .map(|key| json!({"request_delete_range": {"key": STANDARD.encode(key)}}))
                .collect();
            let Reply { header, responses, .. } = self.call("txn", &json!({"success": deletes})).await?;
            if responses.iter().any(|one| one.response_delete_range.deleted.is_some()) {
                revision = Some(header.revision);
            }
        }
        Ok(revision)
    }

    /// Gives the key's new revision.
    pub async fn put(&mut self, stored: &Stored) -> Result<String, Fault> {
        Ok(self
            .call::<Reply>("put", &json!({"key": stored.key, "value": stored.value}))
            .await?
            .header
            .revision)
    }

    async fn call<T: DeserializeOwned>(&mut self, method: &str, body: &Value) -> Result<T, Fault> {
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

impl Stored {
    fn name(&self) -> Result<String, Fault> {
        Ok(String::from_utf8_lossy(&STANDARD.decode(&self.key).doing(ASK)?).into_owned())
    }
}

impl Deletions {
    pub async fn watch(dir: &Path) -> Result<Self, Fault> {
        let mut client = Etcd::connect(dir).await?;
        let everything = json!({"create_request": {"key": "AA==", "range_end": "AA==", "filters": ["NOPUT"]}});
        let stream = client.open("watch", &everything).await?;
        let mut deletions = Self { stream, unread: Vec::new(), _client: client };
        // The first message says that the watch has begun.
        deletions.next().await?;
        Ok(deletions)
    }

    /// Those since it was last asked. It deletes a key of its own, to know when it has heard of them all.
    pub async fn until_now(&mut self, etcd: &mut Etcd) -> Result<Vec<String>, Fault> {
        etcd.call::<Reply>("put", &json!({"key": STANDARD.encode(MARK)})).await?;
        etcd.delete(&[MARK]).await?;
        let mut keys = Vec::new();
        loop {
            keys.extend(self.next().await?);
            if let Some(mark) = keys.iter().rposition(|key| key == MARK) {
                keys.remove(mark);
                return Ok(keys);
            }
        }
    }

    async fn next(&mut self) -> Result<Vec<String>, Fault> {
        let ended = || Fault::exited("etcd has ended a watch");
        loop {
            if let Some(end) = memchr::memchr(b'\n', &self.unread) {
                let line: Vec<u8> = self.unread.drain(..=end).collect();
                let Message { result } = serde_json::from_slice(&line).doing(ASK)?;
                return if result.canceled {
                    Err(ended())
                } else {
                    result.events.iter().map(|event| event.kv.name()).collect()
                };
            }
            let frame = self.stream.frame().await.ok_or_else(ended)?.doing(ASK)?;
            self.unread.extend_from_slice(&frame.into_data().unwrap_or_default());
        }
    }
}
