//! A small kube-rs operator. It gives each Greeting a ConfigMap, and its webhook refuses a Greeting for nobody.
//!
//! Usage: `operator WEBHOOK_PORT CERTIFICATE_FOLDER`

use std::{error::Error, path::Path, sync::Arc};

use bytes::Bytes;
use futures::TryStreamExt;
use http_body_util::{BodyExt, Full};
use hyper::{Request, Response, body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{
    Api, Client, Resource, ResourceExt,
    api::{ApiResource, DynamicObject, GroupVersionKind, Patch, PatchParams, WatchEvent, WatchParams},
};
use rustls::pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject};
use serde_json::{Value, json};
use tokio::net::TcpListener;

/// Each new watch begins with every Greeting, which also retries whatever failed.
const RESYNC_SECONDS: u32 = 5;

type Outcome<T> = Result<T, Box<dyn Error + Send + Sync>>;

#[tokio::main]
async fn main() -> Outcome<()> {
    let mut arguments = std::env::args().skip(1);
    let (Some(port), Some(certificates)) = (arguments.next(), arguments.next()) else {
        return Err("usage: operator WEBHOOK_PORT CERTIFICATE_FOLDER".into());
    };
    let client = Client::try_default().await?;
    tokio::try_join!(control(client), serve(port.parse()?, Path::new(&certificates))).map(drop)
}

async fn control(client: Client) -> Outcome<()> {
    let kind = ApiResource::from_gvk(&GroupVersionKind::gvk("example.kubematrix.dev", "v1", "Greeting"));
    let greetings = Api::<DynamicObject>::all_with(client.clone(), &kind);
    loop {
        let mut events = std::pin::pin!(greetings.watch(&WatchParams::default().timeout(RESYNC_SECONDS), "0").await?);
        while let Some(event) = events.try_next().await? {
            let (WatchEvent::Added(greeting) | WatchEvent::Modified(greeting)) = event else { continue };
            let map = json!({
                "apiVersion": "v1",
                "kind": "ConfigMap",
                "metadata": {"name": greeting.name_any(), "ownerReferences": [greeting.owner_ref(&kind)]},
                "data": {"text": format!("Hello, {}!", greeting.data["spec"]["to"].as_str().unwrap_or_default())},
            });
            let maps = Api::<ConfigMap>::namespaced(client.clone(), &greeting.namespace().unwrap_or_default());
            match maps
                .patch(&greeting.name_any(), &PatchParams::apply("greeter").force(), &Patch::Apply(map))
                .await
            {
                Ok(_) => println!("greeted {}", greeting.name_any()),
                Err(error) => eprintln!("cannot greet {}: {error}", greeting.name_any()),
            }
        }
    }
}

async fn serve(port: u16, certificates: &Path) -> Outcome<()> {
    let certificate = CertificateDer::from_pem_file(certificates.join("tls.crt"))?;
    let key = PrivateKeyDer::from_pem_file(certificates.join("tls.key"))?;
    #[allow(deprecated, reason = "the process has one TLS provider")]
    let tls = rustls::ServerConfig::builder()
        .with_no_client_auth()
        .with_single_cert(vec![certificate], key)?;
    let acceptor = tokio_rustls::TlsAcceptor::from(Arc::new(tls));
    let listener = TcpListener::bind(("127.0.0.1", port)).await?;
    loop {
        let handshake = acceptor.accept(listener.accept().await?.0);
        tokio::spawn(async move {
            let stream = TokioIo::new(handshake.await.ok()?);
            http1::Builder::new().serve_connection(stream, service_fn(admit)).await.ok()
        });
    }
}

async fn admit(request: Request<Incoming>) -> Outcome<Response<Full<Bytes>>> {
    let mut review: Value = serde_json::from_slice(&request.into_body().collect().await?.to_bytes())?;
    let allowed = review["request"]["object"]["spec"]["to"] != "nobody";
    let status = (!allowed).then(|| json!({"code": 403, "message": "greet somebody"}));
    review["response"] = json!({"uid": review["request"]["uid"], "allowed": allowed, "status": status});
    Ok(Response::builder()
        .header("content-type", "application/json")
        .body(review.to_string().into())?)
}
