//! A client for etcd's JSON gateway, on a cluster's private socket.

use std::{fs::File, os::fd::AsRawFd, path::Path};

use base64::{Engine, engine::general_purpose::STANDARD};
use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::client::conn::http1;
use hyper_util::rt::TokioIo;
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json};
use tokio::net::UnixStream;
use tokio_util::task::AbortOnDropHandle;

use super::flags::ETCD_SOCKET;
use crate::model::{Doing, Fault};

const ASK: &str = "ask etcd";
/// etcd's own limit.
const MOST_OPERATIONS: usize = 128;

pub(super) struct Etcd {
    sender: http1::SendRequest<Full<Bytes>>,
    _connection: AbortOnDropHandle<hyper::Result<()>>,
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
        let named = |stored: Stored| {
            Ok((String::from_utf8_lossy(&STANDARD.decode(&stored.key).doing(ASK)?).into_owned(), stored))
        };
        self.call::<Reply>("range", &everything).await?.kvs.into_iter().map(named).collect()
    }

    pub async fn delete(&mut self, keys: &[String]) -> Result<(), Fault> {
        for keys in keys.chunks(MOST_OPERATIONS) {
            let deletes: Value = keys
                .iter()
                .map(|key| json!({"request_delete_range": {"key": STANDARD.encode(key)}}))
                .collect();
            self.call::<Reply>("txn", &json!({"success": deletes})).await?;
        }
        Ok(())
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
        let request = http::Request::post(format!("/v3/kv/{method}")).header(http::header::HOST, "localhost");
        self.sender.ready().await.doing(ASK)?;
        let response = self
            .sender
            .send_request(request.body(body.to_string().into()).doing(ASK)?)
            .await
            .doing(ASK)?;
        serde_json::from_slice(&response.into_body().collect().await.doing(ASK)?.to_bytes()).doing(ASK)
    }
}
