//! A test's context on a cluster: its namespace, variables and processes, and what it may write.

mod background;
mod cascade;
mod cleanup;
mod crd;
mod diagnostics;
mod environment;
mod failure;
mod gate;
mod kubelet;
mod ledger;
mod log_dir;
pub mod machine;
mod namespace;
mod nodes;
mod ownership;
mod pod_wait;
mod processes;
mod rig;
mod row_result;
mod secret_watch;
mod server_object;
mod shared_creates;
mod step;
mod target;
mod testbed;
mod webhook_server;
mod write_policy;
mod writes;

use std::{
    path::{Path, PathBuf},
    sync::{Arc, OnceLock},
};

pub use background::{Background, Launcher};
use cleanup::Cleanup;
pub use cleanup::{CleanupReport, CleanupScope};
pub use crd::{CrdWrite, until_served};
pub use environment::Environment;
pub use failure::{Failure, NotPassed, Source, StepError, StepOrigin};
pub use gate::Permit;
pub use log_dir::LogDir;
pub use namespace::{Namespace, Naming, SessionKind};
pub use nodes::NodeSnapshot;
pub use pod_wait::PodHistory;
pub use processes::Processes;
pub use rig::FaultRig;
pub use row_result::RowResult;
use serde_json::Value;
pub use server_object::ServerObject;
pub use step::{Limit, RunnableStep, SHORTEST_WAIT, StepState, Timing, run_step};
pub use target::{Changes, Lookup, Target};
pub use testbed::{Dirs, Testbed, TestbedOptions};
use tokio::process::Command;
use tokio_util::task::AbortOnDropHandle;
pub use webhook_server::{Webhook, WebhookServer};
use write_policy::Decision;

pub use crate::api::NAMESPACES;
use crate::{
    api::{Access, Actor, Api, Call, Request},
    audit::{LogPosition, session_group},
    cluster::{Profile, Tenant},
    expression::Scope,
    host::{Captured, Instant},
    judge::Rule,
    model::Fault,
    results::Observation,
};

/// One test, or one setup, on one cluster.
pub struct Session {
    pub testbed: Arc<Testbed>,
    /// The testbed's client, with its own record of how the server delayed it.
    api: Api,
    pub namespace: Namespace,
    pub scope: Scope,
    pub permits: Permits,
    pub processes: Processes,
    /// The session's own webhooks, and those of its setup.
    pub webhooks: Vec<Arc<ServedWebhook>>,
    pub new_kinds: NewKinds,
    /// The server's answers, if the testbed records them.
    pub observations: Vec<Observation>,
    /// On an existing cluster: whether the input's ServiceAccounts may get access outside the run's namespaces.
    pub may_grant_access: bool,
    /// Who the test's requests and commands come from, if its profile's installer is no cluster admin.
    pub tenant: Option<Tenant>,
    /// The namespace and name of each Secret that an installed object asks cert-manager or OpenShift for.
    pub issued_secrets: Vec<(String, String)>,
    /// If false, a list of steps with a `start` runs only the `run` steps at its beginning.
    pub starts_processes: bool,
    /// The input to `check` that a setup is run for.
    pub checked_path: Option<PathBuf>,
    /// Where the audit log was when the session began.
    audit_start: LogPosition,
    /// The ids of the setups' sessions, whose processes work for every test.
    setup_ids: Vec<String>,
    secret_watch: OnceLock<AbortOnDropHandle<()>>,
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
    /// A test sees its `setup`'s variables, webhooks and processes.
    pub async fn open(
        testbed: Arc<Testbed>,
        kind: SessionKind,
        naming: Naming<'_>,
        setup: Option<&Self>,
    ) -> Result<Self, Fault> {
        let namespace = Namespace::create(&testbed, kind, naming, setup.map(|setup| &setup.namespace)).await?;
        let has_tenant = kind == SessionKind::Test && testbed.options.profile.as_ref().is_some_and(Profile::has_tenant);
        let tenant = has_tenant.then(|| Tenant::new(namespace.id()));
        if let Some(tenant) = &tenant {
            tenant.admit_to(testbed.api(), namespace.name()).await?;
        }
        let mut scope = setup.map_or_else(|| testbed.scope(), |setup| setup.scope.clone());
        scope.set("namespace", Value::from(namespace.name()));
        scope.set("id", Value::from(namespace.id()));
        let setup_ids = setup.iter().flat_map(|setup| setup.setup_ids.iter().chain([&setup.namespace.id]));
        Ok(Self {
            api: testbed.api().with_own_delays(),
            audit_start: testbed.audit_mark(),
            setup_ids: setup_ids.cloned().collect(),
            testbed,
            namespace,
            scope,
            permits: Permits::default(),
            processes: setup.map(|setup| setup.processes.clone()).unwrap_or_default(),
            webhooks: setup.map(|setup| setup.webhooks.clone()).unwrap_or_default(),
            new_kinds: NewKinds::default(),
            observations: Vec::new(),
            may_grant_access: true,
            issued_secrets: Vec::new(),
            starts_processes: true,
            checked_path: None,
            tenant,
            secret_watch: OnceLock::new(),
        })
    }

    /// Deletes what the session created, and only then ends its processes.
    pub async fn clean_up(mut self, scope: CleanupScope) -> CleanupReport {
        self.webhooks.clear();
        let ran_commands = self.kubeconfig().exists();
        let cleanup = Cleanup::new(&self.testbed, Some(self.namespace.id()), &self.processes, ran_commands);
        let cleaned = cleanup.run(scope).await;
        self.close().await;
        cleaned
    }

    /// Ends the session's processes, and leaves its objects.
    pub async fn close(mut self) {
        std::mem::take(&mut self.processes).stop().await;
    }

    pub fn api(&self) -> &Api {
        &self.api
    }

    /// Sends a request on the test's behalf, if the write policy allows it, and notes what it creates.
    pub async fn call(&self, request: Request) -> Result<Call, StepError> {
        let call = self.call_for_tool(request).await?;
        let Some(reason) = write_policy::name_is_taken(&self.testbed, &call) else { return Ok(call) };
        Err(StepError::Skipped(Rule::SharedCluster.skip(reason)))
    }

    /// Like [`Self::call`], for kubectl or helm, which cope with an object that exists already.
    pub async fn call_for_tool(&self, request: Request) -> Result<Call, StepError> {
        match write_policy::review(self, &request).await? {
            Decision::Send => {}
            Decision::Skip(reason) => return Err(StepError::Skipped(Rule::SharedCluster.skip(reason))),
            Decision::Refused(response) => return Ok(Call { request, response }),
        }
        let actor = self.tenant.as_ref().filter(|_| !request.is_impersonating()).map(Tenant::actor);
        let request = request.acting_as(actor.as_ref());
        let id = self.namespace.id();
        let send = self.testbed.send(&self.api, id, &request);
        let response = match self.namespace.kind {
            SessionKind::Suite => self.testbed.shared_creates.once(id, &request, send).await?,
            SessionKind::Cluster | SessionKind::Test => send.await?,
        };
        Ok(Call { request, response })
    }

    /// Keeps an answer for `diff`. `source` must be the same on every version.
    pub fn record(&mut self, source: impl ToString, call: &Call) {
        if self.testbed.options.records {
            self.observations.push(Observation { source: source.to_string(), call: call.clone() });
        }
    }

    /// The paths of the objects that the session has created, oldest first.
    pub fn created(&self) -> Vec<String> {
        let newest_first = self.testbed.ledger.of(Some(self.namespace.id()));
        newest_first.into_iter().rev().map(|created| created.object.path).collect()
    }

    /// The variables for a test's command. The first command writes the kubeconfig, with its `default_namespace`.
    pub async fn environment(&self, default_namespace: &str) -> Result<Environment, Fault> {
        let kubeconfig = self.kubeconfig();
        if !kubeconfig.exists() {
            self.watch_secrets();
            self.access(None).await?.write(&kubeconfig, self.usable_namespace(default_namespace))?;
        }
        let Dirs { scratch, programs, .. } = &self.testbed.dirs;
        let mut environment = Environment::new(&kubeconfig, programs, scratch, self.testbed.version())?;
        environment.set("NAMESPACE", self.namespace.name());
        environment.set_profile(self.testbed.options.profile.as_ref().map(|profile| &profile.id));
        Ok(environment)
    }

    /// `wanted`, unless a tenant has no rights there.
    pub fn usable_namespace<'a>(&'a self, wanted: &'a str) -> &'a str {
        if self.tenant.is_some() { self.namespace.name() } else { wanted }
    }

    /// Credentials by which the audit log recognises the session's commands, or its `process` of that name.
    pub async fn access(&self, process: Option<&str>) -> Result<Access, Fault> {
        self.access_of(self.tenant.as_ref(), process).await
    }

    pub async fn access_as(&self, actor: &Actor) -> Result<Access, Fault> {
        Ok(self.access_of(None, None).await?.acting_as(actor))
    }

    async fn access_of(&self, tenant: Option<&Tenant>, process: Option<&str>) -> Result<Access, Fault> {
        let group = session_group(self.namespace.id(), process);
        let own = match self.testbed.recorder.is_some() || tenant.is_some() {
            true => self.testbed.cluster.lifecycle()?.access_as(&group, tenant).await?,
            false => None,
        };
        Ok(own.unwrap_or_else(|| Access::clone(&self.api.access)))
    }

    /// Runs a command of the test's to its end or to `deadline`, and then ends whatever it left running.
    pub async fn capture(
        &self,
        command: &Command,
        deadline: Instant,
        log: Option<&Path>,
    ) -> Result<Captured, StepError> {
        let captured = self.testbed.commands.capture(command, deadline, log).await;
        captured.map_err(|cause| StepError::cannot_start(command, &cause))
    }

    fn kubeconfig(&self) -> PathBuf {
        self.testbed.dirs.scratch.join(format!("{}.kubeconfig", self.namespace.id()))
    }
}

/// A setup's controller, or that of an interrupted test, is needed until the cluster has been cleaned up.
impl Drop for Session {
    fn drop(&mut self) {
        self.testbed.adopted.lock().absorb(std::mem::take(&mut self.processes));
    }
}

impl Drop for ServedWebhook {
    fn drop(&mut self) {
        self.0.retire();
    }
}
