//! The `start` step: a controller under test, as a local process.

use std::{collections::BTreeMap, fs, path::Path, sync::Arc};

use serde_json::{Value, json};
use tokio::process::Command;

use super::{
    Saved, Step, StepResult, UserCommand, in_cluster,
    launch::{Launch, ReadyCheck, address_of},
    webhook,
};
use crate::{
    api::{Request, Resource},
    audit::{grants_of, wait_for_authorizer},
    cluster::pki::Authority,
    host::{free_port, write_private},
    model::{Fault, FaultContext},
    session::{Background, Failure, NAMESPACES, Session, StepState},
};

/// Where controller-runtime looks for certificates, under TMPDIR.
const CERTIFICATES: &str = "k8s-webhook-server/serving-certs";
const TOKEN_SECONDS: u64 = 24 * 3600;

pub struct StartStep {
    pub name: String,
    pub command: UserCommand,
    pub service_account: Option<ServiceAccount>,
    /// Whether the process finds its credentials where a Pod would.
    pub in_cluster: bool,
    pub ports: Vec<String>,
    pub ready: Option<ReadyCheck>,
    pub webhook_port: Option<String>,
}

pub struct ServiceAccount {
    pub namespace: String,
    pub name: String,
}

impl StartStep {
    /// Gives `{ports, certs}`.
    pub(super) async fn run(&self, step: &Step, session: &mut Session, state: &mut StepState) -> StepResult<Saved> {
        state.activity = format!("start {}", self.name);
        let ports = self.ports.iter().map(|name| Ok((name.clone(), free_port()?)));
        let ports: BTreeMap<String, u16> = ports.collect::<Result<_, Fault>>()?;
        let scratch = &session.testbed.dirs.scratch;
        let dir = tempfile::tempdir_in(scratch).doing("make a directory for the controller")?.keep();
        let certs = dir.join(CERTIFICATES);
        let authority = write_certificates(&certs)?;

        let certs = json!(certs.to_string_lossy());
        let saved = json!({"ports": ports, "certs": certs});
        let scope = session.scope.clone().with("ports", json!(ports)).with("certs", certs);
        let mut command = self.command.prepare(session, &scope).await?;
        command.env("TMPDIR", &dir);
        let command = self.with_credentials(command, session, &dir).await?;
        let mut checks = Vec::from_iter(self.ready.clone());
        if let Some(name) = &self.webhook_port {
            webhook::redirect_all(session, state, address_of(&ports, name), &authority.identity().certificate).await?;
            checks.push(ReadyCheck::Port { name: name.clone(), path: None });
        }

        let log = session.testbed.dirs.logs.new_log(&self.name);
        let launch = Launch { command, ports, checks, timeout: step.timeout };
        let process = session.processes.add(Background::vital(self.name.clone(), log, launch));
        process.restart(&session.testbed, state).await?;
        Ok(Arc::new(saved))
    }

    async fn with_credentials(&self, mut command: Command, session: &Session, dir: &Path) -> StepResult<Command> {
        let kubeconfig = dir.join("kubeconfig");
        let Some(account @ ServiceAccount { namespace, name }) = &self.service_account else {
            // The step's `env` may name another kubeconfig.
            if !self.command.env.contains_key("KUBECONFIG") {
                session.access(Some(&self.name)).await?.write(&kubeconfig, session.namespace.name())?;
                command.env("KUBECONFIG", kubeconfig);
            }
            return Ok(command);
        };
        let token = account.token(session).await?;
        let access = session.api().access.with_token(&token);
        access.write(&kubeconfig, namespace)?;
        command.env("KUBECONFIG", kubeconfig).env("NAMESPACE", namespace);
        if let Some(recorder) = &session.testbed.recorder {
            let user = format!("system:serviceaccount:{namespace}:{name}");
            let grants = grants_of(session.api(), &user).await?;
            wait_for_authorizer(session.api(), &grants).await?;
            recorder.note_account(&user, session.namespace.id(), &self.name, grants);
        }
        match self.in_cluster {
            true => Ok(in_cluster::as_in_pod(&command, &access, &token, namespace, dir).await?),
            false => Ok(command),
        }
    }
}

impl ServiceAccount {
    async fn token(&self, session: &Session) -> StepResult<String> {
        let Self { namespace, name } = self;
        let accounts = format!("{}/serviceaccounts", Resource::item_in(NAMESPACES, namespace));
        let path = format!("{}/token", Resource::item_in(&accounts, name));
        let request = Request::post(path, &json!({"spec": {"expirationSeconds": TOKEN_SECONDS}}));
        let call = session.call(request).await?;
        Failure::unless_success(&call)
            .map_err(|failure| failure.context(format!("no token for {namespace}/{name}")))?;
        let issued: Value = call.response.decode("read a token")?;
        Ok(serde_json::from_value(issued["status"]["token"].clone()).doing("read a token")?)
    }
}

/// Gives the authority that signed the certificates.
fn write_certificates(dir: &Path) -> Result<Authority, Fault> {
    fs::create_dir_all(dir).doing("make a directory for the certificates")?;
    let authority = Authority::new("kubematrix controller")?;
    let identity = authority.server("controller", &["127.0.0.1", "localhost"])?;
    write_private(&dir.join("tls.crt"), identity.certificate.as_bytes())?;
    write_private(&dir.join("tls.key"), identity.key.as_bytes())?;
    Ok(authority)
}
