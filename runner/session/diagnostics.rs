//! Adds to a failure what helps to explain it.

use std::time::Duration;

use serde::Deserialize;

use super::{Miss, Origin, Session};
use crate::{api::Request, host::timeout, results::Failure};

const LIST_LIMIT: Duration = Duration::from_secs(30);
const WORKLOADS: [&str; 5] = [
    "/api/v1/pods",
    "/apis/apps/v1/deployments",
    "/apis/apps/v1/statefulsets",
    "/apis/apps/v1/daemonsets",
    "/apis/batch/v1/jobs",
];

#[derive(Deserialize)]
struct List {
    items: Vec<Item>,
}

#[derive(Deserialize)]
struct Item {
    metadata: Metadata,
}

#[derive(Deserialize)]
struct Metadata {
    namespace: String,
}

/// `step` is what the failure is about, unless the miss names a part of it.
pub(super) async fn explain(session: &Session, mut miss: Box<Miss>, step: Origin, took: Duration) -> Box<Failure> {
    let Origin { activity, place } = miss.origin.take().unwrap_or(step);
    let mut miss = miss.context(activity);
    if session.testbed.has_upgrade_ahead() {
        miss.message += &format!(" (on {}, before the upgrade)", session.testbed.version());
    }
    if miss.timed_out && lacked_pods(session, &miss).await {
        miss.message += " (Pods do not run on a native cluster; if the test needs them, use --provider kind or k3s)";
    }
    let waited = miss.timed_out.then_some(took);
    let mut failure = miss.into_failure(&place);
    failure.waited = waited;
    session.processes.exits().for_each(|exit| failure.append_log(&exit));
    failure
}

/// Whether a step that timed out may have been waiting for a Pod, on a cluster where none runs.
async fn lacked_pods(session: &Session, miss: &Miss) -> bool {
    let about_spec = miss.differences.iter().any(|difference| !difference.path.starts_with("status"));
    if session.testbed.features.has_pods || about_spec || miss.still_exists {
        return false;
    }
    // An operator under test would be outside the tests' namespaces.
    let is_relevant = |item: &Item| {
        item.metadata.namespace == session.namespace.name() || !item.metadata.namespace.starts_with("km-")
    };
    for path in WORKLOADS {
        let response = timeout(LIST_LIMIT, session.api().send(&Request::get(path))).await;
        let list = response.ok().and_then(|response| response.ok()?.decode::<List>("list workloads").ok());
        if list.is_some_and(|list| list.items.iter().any(is_relevant)) {
            return true;
        }
    }
    false
}
