//! Learns the data of Secrets that commands and controllers create, so that it can be kept out of their output.

use std::time::Duration;

use tokio_util::task::AbortOnDropHandle;

use super::{Namespace, Session, Testbed};
use crate::{
    api::{Api, Opened, Request},
    host::{Backoff, timeout},
    secrets,
};

const SELECTOR: &str = "type!=kubernetes.io/service-account-token";
const ALL_SECRETS: &str = "/api/v1/secrets";
const LIST_LIMIT: Duration = Duration::from_secs(10);

/// A Secret may be gone before its command ends. On a cluster that is not ours, other people's Secrets are not read.
pub(super) fn start(session: &Session) {
    let Session { testbed, namespace, .. } = session;
    let running = if testbed.capabilities.is_shared() { &session.secret_watch } else { &testbed.secret_watch };
    running
        .get_or_init(|| AbortOnDropHandle::new(tokio::spawn(watch(testbed.api().clone(), path(testbed, namespace)))));
}

fn path(testbed: &Testbed, namespace: &Namespace) -> String {
    match testbed.capabilities.is_shared() {
        true => format!("{}/secrets", namespace.path()),
        false => ALL_SECRETS.to_owned(),
    }
}

/// The client learns from every answer about Secrets, so asking is enough.
pub(super) async fn list(testbed: &Testbed, namespace: &Namespace) {
    let request = Request::get(path(testbed, namespace)).query("fieldSelector", SELECTOR);
    let _ = timeout(LIST_LIMIT, testbed.api().send(&request)).await;
}

async fn watch(api: Api, path: String) {
    let request = Request::get(path)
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
}
