//! Learns the data of Secrets that commands and controllers create, so that it can be kept out of their output.

use std::time::Duration;

use tokio_util::task::AbortOnDropHandle;

use super::{Session, Stage};
use crate::{
    api::{Opened, Request},
    host::Backoff,
    secrets,
};

const SELECTOR: &str = "type!=kubernetes.io/service-account-token";
const LIST_LIMIT: Duration = Duration::from_secs(10);

impl Stage {
    /// A Secret may be gone before its command ends. On a cluster that is not ours, others' Secrets are not read.
    pub(super) fn watch_secrets(&self) {
        let api = self.api().clone();
        let watch = async move {
            let request = Request::get("/api/v1/secrets")
                .query("watch", "true")
                .query("resourceVersion", "0")
                .query("fieldSelector", SELECTOR);
            let mut backoff = Backoff::up_to(Duration::from_secs(1));
            loop {
                if let Ok(Opened::Stream(_, mut events)) = api.open(&request).await {
                    while let Ok(Some(event)) = events.next().await {
                        secrets::shown_body(&event);
                    }
                }
                backoff.pause().await;
            }
        };
        if self.cluster.is_disposable() {
            self.secrets_watch.get_or_init(|| AbortOnDropHandle::new(tokio::spawn(watch)));
        }
    }
}

impl Session {
    /// For those that the watch has not brought yet. The client learns from every answer about Secrets.
    pub async fn note_secrets(&self) {
        if self.kubeconfig().exists() {
            let own = format!("{}/secrets", self.namespace.path());
            let list = Request::get(if self.stage.cluster.is_disposable() { "/api/v1/secrets" } else { &own });
            let _ =
                tokio::time::timeout(LIST_LIMIT, self.stage.api().send(&list.query("fieldSelector", SELECTOR))).await;
        }
    }
}
