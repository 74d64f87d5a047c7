//! A client that passes on another's requests as they are, and adds only its TLS identity.

use bytes::Bytes;
use http::{Uri, header, request::Parts};
use http_body_util::Full;
use hyper::body::Incoming;
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::{
    client::legacy::{Client, connect::HttpConnector},
    rt::TokioExecutor,
};
use kube::{client::ConfigExt, config::KubeConfigOptions};
use tower::BoxError;

use super::Access;
use crate::model::{Fault, FaultContext};

pub struct RawClient {
    client: Client<HttpsConnector<HttpConnector>, Full<Bytes>>,
    server: Uri,
}

impl RawClient {
    pub async fn new(access: &Access) -> Result<Self, Fault> {
        let config =
            kube::Config::from_custom_kubeconfig(access.kubeconfig.clone(), &KubeConfigOptions::default()).await;
        let config = config.doing("read the kubeconfig")?;
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        let tls = config.rustls_client_config().doing("set up a proxy")?;
        let https = HttpsConnectorBuilder::new()
            .with_tls_config(tls)
            .https_only()
            .enable_http1()
            .wrap_connector(tcp);
        Ok(Self { client: Client::builder(TokioExecutor::new()).build(https), server: config.cluster_url })
    }

    pub async fn send(&self, mut head: Parts, body: Bytes) -> Result<http::Response<Incoming>, BoxError> {
        let mut uri = self.server.clone().into_parts();
        uri.path_and_query = head.uri.path_and_query().cloned();
        head.uri = uri.try_into()?;
        head.headers.remove(header::HOST);
        head.headers.remove(header::TRANSFER_ENCODING);
        Ok(self.client.request(http::Request::from_parts(head, Full::new(body))).await?)
    }
}
