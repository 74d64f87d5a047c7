//! A test's context on a cluster: its namespace, variables and processes, and what it may write.

mod crd;
mod diagnostics;
mod environment;
mod finding;
mod gate;
mod ledger;
mod log_dir;
pub mod machine;
mod miss;
mod namespace;
mod pod_wait;
mod processes;
mod secret_watch;
mod shared_creates;
mod step;
mod target;
mod testbed;
mod webhook_server;
mod write_policy;

use std::{path::PathBuf, sync::Arc};

pub use crd::{CrdWrite, until_served};
pub use environment::Environment;
pub use finding::Finding;
pub use gate::Permit;
pub use log_dir::LogDir;
pub use miss::{Halt, Miss, Origin, Source, Stopped};
pub use namespace::{NAMESPACE_PREFIX, NAMESPACES, Namespace, Owner};
pub use processes::{Background, Processes};
use serde_json::Value;
pub use step::{Limit, Operation, StepState, Timing, run_step};
pub use target::{Changes, Lookup, Target};
pub use testbed::{Dirs, Features, Testbed};
pub use webhook_server::{Webhook, WebhookServer};

use crate::{
    api::{Api, Call, Request},
    expression::Scope,
    model::Fault,
    results::Observation,
};

/// One test, or one setup, on one cluster.
pub struct Session {
    pub testbed: Arc<Testbed>,
    /// The testbed's, with a record of its own of how the server delayed it.
    api: Api,
    pub namespace: Namespace,
    pub scope: Scope,
    pub permits: Permits,
    pub processes: Processes,
    /// Its own, and those of its setup.
    pub webhooks: Vec<Arc<ServedWebhook>>,
    pub new_kinds: NewKinds,
    /// The server's answers, if the testbed records them.
    pub observations: Vec<Observation>,
}

/// What keeps the apiserver from being replaced under a test.
#[derive(Default)]
pub struct Permits {
    pub restart: Option<Permit>,
    /// Held until the test reaches its `upgrade` step.
    pub upgrade: Option<Permit>,
}

/// The garbage collector ignores the objects of a CRD until it has noticed the CRD.
#[derive(Default)]
pub struct NewKinds {
    /// Whether CRDs were installed since the controllers last started.
    pub installed: bool,
    pub test_needs_controllers: bool,
}

/// A webhook that is retired when the last session that has it ends.
pub struct ServedWebhook(pub Arc<dyn Webhook>);

impl Session {
    /// Creates a namespace, or uses the one that is `named`. A test sees its `setup`'s variables, webhooks and
    /// processes.
    pub async fn open(
        testbed: Arc<Testbed>,
        owner: Owner,
        named: Option<&str>,
        setup: Option<&Self>,
    ) -> Result<Self, Fault> {
        let namespace = Namespace::create(&testbed, owner, named, setup.map(|setup| &setup.namespace)).await?;
        let mut scope = setup.map_or_else(|| testbed.scope(), |setup| setup.scope.clone());
        scope.set("namespace", Value::from(namespace.name()));
        scope.set("id", Value::from(namespace.id()));
        Ok(Self {
            api: testbed.api().with_own_delays(),
            testbed,
            namespace,
            scope,
            permits: Permits::default(),
            processes: setup.map(|setup| setup.processes.inherit()).unwrap_or_default(),
            webhooks: setup.map(|setup| setup.webhooks.clone()).unwrap_or_default(),
            new_kinds: NewKinds::default(),
            observations: Vec::new(),
        })
    }

    /// Deletes what the session created, and then its namespace.
    pub async fn clean_up(mut self) -> Result<(), Fault> {
        self.webhooks.clear();
        self.processes = Processes::default();
        self.testbed.ledger.remove(&self.testbed, Some(self.namespace.id())).await
    }

    pub fn api(&self) -> &Api {
        &self.api
    }

    /// Sends a request on the test's behalf, if the write policy allows it, and notes what it creates.
    pub async fn call(&self, request: Request) -> Result<Call, Halt> {
        if let Some(reason) = write_policy::refusal(&self.testbed, &request).await? {
            return Err(Halt::Skipped(reason));
        }
        let id = self.namespace.id();
        let send = self.testbed.send(&self.api, id, &request);
        let response = match self.namespace.owner() {
            Owner::Suite => self.testbed.shared_creates.once(id, &request, send).await?,
            Owner::Cluster | Owner::Test => send.await?,
        };
        Ok(Call { request, response })
    }

    /// Keeps an answer for `diff`. `source` must be the same on every version.
    pub fn record(&mut self, source: impl ToString, call: &Call) {
        if self.testbed.features.records {
            self.observations.push(Observation { source: source.to_string(), call: call.clone() });
        }
    }

    /// The paths of the objects that it has created.
    pub fn created(&self) -> Vec<String> {
        self.testbed.ledger.paths_of(self.namespace.id())
    }

    /// Whether an object at `path` would be a setup's or, on a cluster of our own, anyone's but this session's.
    pub fn may_update_anothers(&self, path: &str) -> bool {
        let creator = self.testbed.ledger.creator_of(path);
        creator.map_or(self.testbed.cluster.is_disposable(), |creator| creator != self.namespace.id())
    }

    /// For a command of the test's. `default_namespace` goes into the kubeconfig, which the first command writes.
    pub fn environment(&self, default_namespace: &str) -> Result<Environment, Fault> {
        let kubeconfig = self.kubeconfig();
        if !kubeconfig.exists() {
            secret_watch::start(&self.testbed);
            self.api().access.write(&kubeconfig, default_namespace)?;
        }
        let Dirs { scratch, programs, .. } = &self.testbed.dirs;
        let mut environment = Environment::new(&kubeconfig, programs, scratch, self.testbed.version())?;
        environment.set("NAMESPACE", self.namespace.name());
        Ok(environment)
    }

    /// Learns the Secrets that its commands made, in case the watch has not brought them yet.
    pub async fn learn_secrets(&self) {
        if self.kubeconfig().exists() {
            secret_watch::list(&self.testbed, &self.namespace).await;
        }
    }

    fn kubeconfig(&self) -> PathBuf {
        self.testbed.dirs.scratch.join(format!("{}.kubeconfig", self.namespace.id()))
    }
}

impl Drop for ServedWebhook {
    fn drop(&mut self) {
        self.0.retire();
    }
}
