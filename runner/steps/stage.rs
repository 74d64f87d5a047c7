use std::{path::PathBuf, sync::Arc};

use serde_json::Value;
use tokio::sync::{OnceCell, Semaphore};

use super::{gate::Gate, webhook::WebhookServer};
use crate::{api::Api, cluster::Cluster, config::ServerVersion, expression::Scope};

/// What all the tests on one cluster share.
pub struct Stage {
    pub cluster: Arc<dyn Cluster>,
    pub version: ServerVersion,
    pub has_controllers: bool,
    pub scratch: PathBuf,
    /// A restart is as heavy as a boot, and waits its turn like one.
    pub boots: Arc<Semaphore>,
    pub gate: Gate,
    pub webhooks: OnceCell<WebhookServer>,
}

impl Stage {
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
