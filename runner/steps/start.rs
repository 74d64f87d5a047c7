//! The `start` step: a controller under test, as a local process.

use std::{
    collections::BTreeMap,
    net::{Ipv4Addr, SocketAddr},
    path::Path,
    sync::Arc,
};

use itertools::Itertools;
use kube::ResourceExt;
use regex::Regex;
use serde_json::json;
use tokio::process::Command;

use super::{
    Build, Saved, Step, StepResult, UserCommand,
    account::{Credentials, empty_mount},
    deployment::{Certificates, DeploymentRef, Given, Ports},
    launch::{HttpProbe, Launch, Readiness},
    webhook::{Redirect, ServicePort},
};
use crate::{
    api::Access,
    expression::Scope,
    host::{Mount, Network, Sandbox, free_port},
    model::{Fault, FaultContext},
    proxy::Proxy,
    session::{Background, Failure, Session, StepState},
};

/// Where controller-runtime looks for certificates, under TMPDIR.
const CERTIFICATES: &str = "k8s-webhook-server/serving-certs";

pub struct StartStep {
    pub name: String,
    pub build: Option<Build>,
    pub command: UserCommand,
    pub runs_as: RunsAs,
    pub ports: Vec<String>,
    pub ready: Option<ReadyCheck>,
    pub webhook_port: Option<String>,
}

pub enum RunsAs {
    Admin,
    /// With `in_cluster`, the process finds its credentials where a Pod would.
    Account {
        name: NamespacedName,
        in_cluster: bool,
    },
    Deployment(DeploymentRef),
}

#[derive(derive_more::Display)]
#[display("{namespace}/{name}")]
pub struct NamespacedName {
    pub namespace: String,
    pub name: String,
}

pub enum ReadyCheck {
    Log(Regex),
    Port { name: String, path: Option<String> },
}

/// One run of a `start` step.
struct Starting<'a> {
    step: &'a StartStep,
    session: &'a Session,
    scope: Scope,
    /// The process's own directory.
    dir: &'a Path,
    certificates: Certificates,
    ports: BTreeMap<String, u16>,
    checks: Vec<Readiness>,
    webhook_ports: Vec<u16>,
    proxy: Option<Proxy>,
}

impl StartStep {
    pub fn gets_certificates(&self) -> bool {
        self.webhook_port.is_some() || matches!(self.runs_as, RunsAs::Deployment(_))
    }

    fn has_own_kubeconfig(&self) -> bool {
        matches!(self.runs_as, RunsAs::Admin) && self.command.env.contains_key("KUBECONFIG")
    }

    /// Gives `{ports, certs}`.
    pub(super) async fn run(&self, step: &Step, session: &mut Session, state: &mut StepState) -> StepResult<Saved> {
        state.activity = format!("start {}", self.name);
        let ports = self.ports.iter().map(|name| Ok((name.clone(), free_port()?)));
        let ports: BTreeMap<String, u16> = ports.collect::<Result<_, Fault>>()?;
        let scratch = &session.testbed.dirs.scratch;
        let dir = &tempfile::tempdir_in(scratch).doing("make a directory for the controller")?.keep();
        let certificates = Certificates::new()?;
        certificates.write(&dir.join(CERTIFICATES))?;

        let certs = json!(dir.join(CERTIFICATES).to_string_lossy());
        let saved = json!({"ports": ports, "certs": certs});
        let mut scope = session.scope.clone().with("ports", json!(ports)).with("certs", certs);
        if let Some(build) = &self.build {
            scope.set("bin", json!(build.once(&self.name, session).await?.to_string_lossy()));
        }
        let (checks, webhook_ports, proxy) = Default::default();
        let mut starting =
            Starting { step: self, session, scope, dir, certificates, ports, checks, webhook_ports, proxy };
        let command = starting.command(state).await?;
        let Starting { certificates, mut checks, webhook_ports, proxy, .. } = starting;
        checks.extend(webhook_ports.iter().map(|port| Readiness::Port(*port, None)));

        let log = session.testbed.dirs.logs.new_log(&self.name);
        let launch = Launch { command, checks, timeout: step.timeout, is_anonymous: self.has_own_kubeconfig() };
        let process = session.processes.add(Background::vital(self.name.clone(), log, launch, proxy));
        session.testbed.rig().iter().for_each(|rig| rig.add(&process));
        process.restart(&session.testbed, state).await?;
        for port in webhook_ports {
            certificates.require_served((Ipv4Addr::LOCALHOST, port).into()).await?;
        }
        Ok(Arc::new(saved))
    }
}

impl Starting<'_> {
    async fn command(&mut self, state: &mut StepState) -> StepResult<Command> {
        let Self { step, session, dir, .. } = *self;
        self.checks.extend(step.ready.as_ref().map(|check| match check {
            ReadyCheck::Log(pattern) => Readiness::Log(pattern.clone()),
            ReadyCheck::Port { name, path } => {
                let request = |path| HttpProbe { is_tls: false, path, headers: Vec::new(), passing: 200..300 };
                Readiness::Port(self.ports.get(name).copied().unwrap_or_default(), path.clone().map(request))
            }
        }));
        if let Some(name) = &step.webhook_port {
            let port = self.ports.get(name).copied();
            self.redirect(state, |_| Ok(port)).await?;
            if self.webhook_ports.is_empty() {
                return Err(Failure::new(
                    "`webhookPort` is set, but no webhook with a Service was installed before this step",
                )
                .into());
            }
        }
        let account = match &step.runs_as {
            RunsAs::Deployment(deployment) => return self.as_container(deployment, state).await,
            RunsAs::Account { name, in_cluster } => Some((name, *in_cluster)),
            RunsAs::Admin => None,
        };
        let mut command = step.command.prepare(session, &self.scope, &[]).await?;
        command.env("TMPDIR", dir);
        let Some((account, in_cluster)) = account else {
            if !step.has_own_kubeconfig() {
                let access = session.access(Some(&step.name)).await?;
                self.through_proxy(access, None)
                    .await?
                    .write(&dir.join("kubeconfig"), session.namespace.name())?;
                command.env("KUBECONFIG", dir.join("kubeconfig"));
            }
            return Ok(command);
        };
        let credentials = self.credentials(account).await?;
        self.give(&credentials, &mut command)?;
        if !in_cluster {
            return Ok(command);
        }
        let (host, port, _) = credentials.access.server()?;
        command.envs(service_variables(&host, port));
        Ok(Sandbox { mounts: credentials.mounts()?, ..Sandbox::default() }
            .wrap(&command, dir)
            .await?)
    }

    async fn as_container(&mut self, deployment: &DeploymentRef, state: &mut StepState) -> StepResult<Command> {
        let Self { step, session, dir, .. } = *self;
        let container = deployment.container(session).await?;
        let account =
            NamespacedName { namespace: deployment.name.namespace.clone(), name: container.account().to_owned() };
        let credentials = self.credentials(&account).await?;
        let Given { environment, mut arguments, mut mounts } = deployment
            .given(&container, &credentials.token, &self.certificates, session, state)
            .await?;

        let mut ports = Ports(self.ports.values().map(|port| (*port, *port)).collect());
        let probe = container.readiness().map_err(|problem| deployment.refuse(&problem))?;
        if let Some((port, request)) = probe.filter(|_| step.ready.is_none()) {
            self.checks.push(Readiness::Port(ports.publish(port)?, request));
        }
        let routes = container.service_ports(&deployment.all(session, "services").await?);
        self.redirect(state, |service| routes.get(service).map(|port| ports.publish(*port)).transpose())
            .await?;

        let container_values = environment.values().chain(&arguments).cloned().collect();
        mounts.entry("/tmp".into()).or_insert(Mount::Dir);
        if let Some(own) = &deployment.args {
            arguments = own.iter().map(|word| word.render(&self.scope)).try_collect()?;
        }
        let mut command = step.command.prepare(session, &self.scope, &arguments).await?;
        self.give(&credentials, &mut command)?;
        if deployment.mounts_token(&container, session).await? {
            mounts.extend(credentials.mounts()?);
        } else {
            command.env("KUBECONFIG", "/dev/null");
            mounts.extend([empty_mount()]);
        }
        let (host, port, _) = credentials.access.server()?;
        let address = host
            .parse()
            .ok()
            .map(|host| SocketAddr::new(host, port))
            .filter(|address| address.ip().is_loopback());
        let server = address
            .ok_or_else(|| Fault::unavailable(format!("`deployment` needs an apiserver on loopback, not on {host}")))?;
        let own = [("TMPDIR".to_owned(), "/tmp".to_owned()), ("HOSTNAME".to_owned(), container.pod.name_any())];
        // The image's PATH would not lead to this machine's programs.
        let is_given = |(name, _): &(String, String)| name != "PATH" && !step.command.env.contains_key(name);
        command.envs(own.into_iter().chain(service_variables(&host, port)).chain(environment).filter(is_given));
        Ok(Sandbox { mounts, network: Some(Network { server, published: ports.0 }), container_values }
            .wrap(&command, dir)
            .await?)
    }

    async fn credentials(&mut self, account: &NamespacedName) -> StepResult<Credentials> {
        let own = Credentials::issue(account, &self.step.name, self.session).await?;
        Ok(Credentials { access: self.through_proxy(own.access, Some(&own.token)).await?, ..own })
    }

    /// Without `--faults` there is no proxy.
    async fn through_proxy(&mut self, own: Access, token: Option<&str>) -> Result<Access, Fault> {
        let testbed = &self.session.testbed;
        let Some(rig) = testbed.rig() else { return Ok(own) };
        let proxy = Proxy::start(rig.injector.clone(), &own, token, testbed.api().clone()).await?;
        Ok(self.proxy.insert(proxy).access.clone())
    }

    async fn redirect(
        &mut self,
        state: &mut StepState,
        route: impl FnMut(&ServicePort) -> Result<Option<u16>, Fault> + Send,
    ) -> StepResult {
        let redirect =
            Redirect { session: self.session, authority: &self.certificates.authority, route, used: BTreeMap::new() };
        self.webhook_ports.extend(redirect.all(state).await?);
        Ok(())
    }

    fn give(&self, Credentials { namespace, access, .. }: &Credentials, command: &mut Command) -> Result<(), Fault> {
        let kubeconfig = self.dir.join("kubeconfig");
        command.env("KUBECONFIG", &kubeconfig).env("NAMESPACE", namespace);
        access.write(&kubeconfig, namespace)
    }
}

fn service_variables(host: &str, port: u16) -> [(String, String); 3] {
    [("HOST", host.to_owned()), ("PORT", port.to_string()), ("PORT_HTTPS", port.to_string())]
        .map(|(name, value)| (format!("KUBERNETES_SERVICE_{name}"), value))
}
