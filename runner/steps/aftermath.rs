//! What is gathered after a step has failed, to explain it.

use std::time::Duration;

use serde::Deserialize;
use tokio::time::{Instant, timeout};

use super::{Session, miss::Miss};
use crate::{api::Request, host::Process, results::clip, suite::Step};

const COLLECTOR_LIMIT: Duration = Duration::from_secs(30);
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

impl Session {
    /// The output of the step's collectors, and of any command in the background that has ended.
    pub(super) async fn collect(&self, step: &Step) -> Option<String> {
        let mut parts: Vec<String> = self.processes.iter().filter_map(|process| process.last_words()).collect();
        for command in &step.on_failure {
            let Ok((mut process, shown)) = self.prepare(command, &self.scope) else { continue };
            let output = match Process::capture(&mut process, Instant::now() + COLLECTOR_LIMIT).await {
                Ok(captured) => captured.text(),
                Err(cause) => cause.to_string(),
            };
            parts.push(clip(&format!("$ {shown}\n{output}")));
        }
        (!parts.is_empty()).then(|| parts.join("\n"))
    }

    /// Whether a step that waited in vain may have been waiting for a Pod, on a cluster where none runs.
    pub(super) async fn lacked_pods(&self, miss: &Miss) -> bool {
        let about_spec = miss.differences.iter().any(|difference| !difference.path.starts_with("status"));
        if self.stage.features.has_pods || about_spec || miss.lingers {
            return false;
        }
        // Outside the tests' namespaces is where an operator under test would be.
        let concerns = |item: &Item| {
            item.metadata.namespace == self.namespace.name() || !item.metadata.namespace.starts_with("km-")
        };
        for path in WORKLOADS {
            let response = timeout(COLLECTOR_LIMIT, self.stage.api().send(&Request::get(path))).await;
            let list = response.ok().and_then(|response| response.ok()?.decode::<List>("list workloads").ok());
            if list.is_some_and(|list| list.items.iter().any(concerns)) {
                return true;
            }
        }
        false
    }
}
