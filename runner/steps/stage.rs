use std::{path::PathBuf, sync::Arc};

use serde_json::Value;
use tokio::sync::{OnceCell, Semaphore};
use tokio_util::task::TaskTracker;

use super::{gate::Gate, ledger::Ledger, webhook::WebhookServer};
use crate::{
    api::{Api, Request, Response},
    cluster::Cluster,
    config::ServerVersion,
    expression::Scope,
    fault::{Doing, Fault},
};

/// What all the tests on one cluster share.
pub struct Stage {
    pub cluster: Arc<dyn Cluster>,
    pub gate: Gate,
    pub(super) version: ServerVersion,
    pub(super) has_controllers: bool,
    pub(super) has_pods: bool,
    pub(super) is_bare: bool,
    pub(super) folders: Folders,
    /// A restart is as heavy as a boot, and waits its turn like one.
    pub(super) boots: Arc<Semaphore>,
    pub(super) webhooks: OnceCell<WebhookServer>,
    pub(super) ledger: Ledger,
    in_flight: TaskTracker,
}

pub struct Features {
    pub has_controllers: bool,
    pub has_pods: bool,
    /// As under envtest, its namespaces get no ServiceAccount.
    pub is_bare: bool,
}

pub struct Folders {
    pub scratch: PathBuf,
    pub logs: PathBuf,
    /// Links to this version's kubectl and control plane.
    pub programs: PathBuf,
}

impl Stage {
    pub fn new(
        cluster: Arc<dyn Cluster>,
        version: ServerVersion,
        Features { has_controllers, has_pods, is_bare }: Features,
        folders: Folders,
        boots: Arc<Semaphore>,
    ) -> Self {
        let (gate, webhooks, ledger, in_flight) = Default::default();
        Self { cluster, gate, version, has_controllers, has_pods, is_bare, folders, boots, webhooks, ledger, in_flight }
    }

    /// Sends a request and notes what it created, even if the caller is cancelled while it is under way.
    pub(super) async fn send(self: &Arc<Self>, owner: &str, request: &Request) -> Result<Response, Fault> {
        let (stage, owner, request) = (self.clone(), owner.to_owned(), request.clone());
        let sending = self.in_flight.spawn(async move {
            stage.api().send(&request).await.inspect(|response| stage.ledger.track(&owner, &request, response))
        });
        sending.await.doing("send a request")?
    }

    /// Removes all that the run created, for a cluster that outlives it.
    pub async fn clean_up(&self) -> Result<(), Fault> {
        self.in_flight.close();
        // A watch sent by a `request` step never ends.
        let _ = tokio::time::timeout(std::time::Duration::from_secs(10), self.in_flight.wait()).await;
        self.ledger.remove(self, None).await
    }

    pub fn api(&self) -> &Api {
        self.cluster.api()
    }

    pub(super) fn scope(&self) -> Scope {
        let text = |(name, value): (std::ffi::OsString, std::ffi::OsString)| {
            Some((name.into_string().ok()?, value.into_string().ok()?))
        };
        let env: Value = std::env::vars_os().filter_map(text).collect();
        Scope::default().with("env", env).with("version", Value::from(self.version.release.to_string()))
    }
}
