//! Learns the data of Secrets that commands and controllers create, so that it can be kept out of their output.

use std::time::Duration;

use tokio_util::task::AbortOnDropHandle;

use super::Session;
use crate::{
    api::{Api, Opened, Request},
    host::{Backoff, timeout},
    secrets,
};

const LIST_LIMIT: Duration = Duration::from_secs(10);

impl Session {
    /// It takes a watch, since a Secret may be gone before the command that created it ends.
    pub(super) fn watch_secrets(&self) {
        let task = if self.testbed.capabilities.is_shared() { &self.secret_watch } else { &self.testbed.secret_watch };
        let request = self.list_secrets().query("watch", "true").query("resourceVersion", "0");
        task.get_or_init(|| AbortOnDropHandle::new(tokio::spawn(watch(self.testbed.api().clone(), request))));
    }

    /// Catches up on the Secrets that the watch has not delivered yet. The client learns from every list of Secrets.
    pub async fn learn_secrets(&self) {
        if self.kubeconfig().exists() {
            let _ = timeout(LIST_LIMIT, self.testbed.api().send(&self.list_secrets())).await;
        }
    }

    /// On a shared cluster, other people's Secrets are not read.
    fn list_secrets(&self) -> Request {
        let scope = if self.testbed.capabilities.is_shared() { self.namespace.path() } else { "/api/v1".to_owned() };
        Request::get(format!("{scope}/secrets")).query("fieldSelector", "type!=kubernetes.io/service-account-token")
    }
}

async fn watch(api: Api, request: Request) {
    let mut backoff = Backoff::up_to(Duration::from_secs(1));
    loop {
        if let Ok(Opened::Stream(_, mut events)) = api.open(&request).await {
            while let Ok(Some(event)) = events.next().await {
                secrets::redact_body(&event);
            }
        }
        backoff.pause().await;
    }
}
