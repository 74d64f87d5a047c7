//! The `start` step: a controller under test, as a local process.

use std::{collections::BTreeMap, fs, path::Path, sync::Arc};

use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    Command, in_cluster,
    launch::{Launch, Probe, Ready, address_of},
    webhook,
};
use crate::{
    api::{Request, Resource},
    audit::{grants_of, until_in_force},
    cluster::pki::Authority,
    host::{free_port, write_private},
    model::{Fault, FaultContext, Timeout},
    session::{Background, Failure, NAMESPACES, Session, StepError, StepState},
};

/// Where controller-runtime looks, under TMPDIR.
const CERTIFICATES: &str = "k8s-webhook-server/serving-certs";
const TOKEN_SECONDS: u64 = 24 * 3600;

#[derive(Debug, Clone)]
pub struct Start {
    pub name: String,
    pub command: Command,
    pub service_account: Option<ServiceAccount>,
    /// Whether it finds its credentials where a Pod would.
    pub in_cluster: bool,
    pub ports: Vec<String>,
    pub ready: Option<Ready>,
    pub webhook_port: Option<String>,
}

#[derive(Debug, Clone)]
pub struct ServiceAccount {
    pub namespace: String,
    pub name: String,
}

impl Start {
    /// Gives `{ports, certs}`.
    pub(super) async fn run(
        &self,
        timeout: Timeout,
        session: &mut Session,
        state: &mut StepState,
    ) -> Result<Arc<Value>, StepError> {
        state.activity = format!("start {}", self.name);
        let ports = self.ports.iter().map(|name| Ok((name.clone(), free_port()?)));
        let ports: BTreeMap<String, u16> = ports.collect::<Result<_, Fault>>()?;
        let dir = tempfile::tempdir_in(&session.testbed.dirs.scratch)
            .doing("make a directory for the controller")?
            .keep();
        let certs = dir.join(CERTIFICATES);
        let authority = write_certificates(&certs)?;

        let saved = json!({"ports": ports, "certs": certs.to_string_lossy()});
        let scope = session
            .scope
            .clone()
            .with("ports", saved["ports"].clone())
            .with("certs", saved["certs"].clone());
        let mut command = self.command.prepare(session, &scope).await?;
        command.env("TMPDIR", &dir);
        let command = self.with_credentials(command, session, &dir).await?;
        let webhook = self.webhook_port.as_ref().map(|name| address_of(&ports, name));
        if let Some(address) = webhook {
            webhook::redirect_all(session, state, address, &authority.identity().certificate).await?;
        }

        let probes = self
            .ready
            .iter()
            .map(|ready| ready.probe(&ports))
            .chain(webhook.map(Probe::Open))
            .collect();
        let log = session.testbed.dirs.logs.new_log(&self.name);
        let process =
            session
                .processes
                .add(Background::vital(self.name.clone(), log, Launch { command, probes, timeout }));
        process.restart(&session.testbed, state).await?;
        Ok(Arc::new(saved))
    }

    async fn with_credentials(
        &self,
        mut command: tokio::process::Command,
        session: &Session,
        dir: &Path,
    ) -> Result<tokio::process::Command, StepError> {
        let kubeconfig = dir.join("kubeconfig");
        let Some(account @ ServiceAccount { namespace, .. }) = &self.service_account else {
            // Its own `env` may name another.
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
            let user = account.user();
            let grants = grants_of(session.api(), &user).await?;
            until_in_force(session.api(), &grants).await?;
            recorder.note_account(&user, session.namespace.id(), &self.name, grants);
        }
        match self.in_cluster {
            true => Ok(in_cluster::as_in_pod(&command, &access, &token, namespace, dir).await?),
            false => Ok(command),
        }
    }
}

impl ServiceAccount {
    pub(super) fn user(&self) -> String {
        format!("system:serviceaccount:{}:{}", self.namespace, self.name)
    }

    async fn token(&self, session: &Session) -> Result<String, StepError> {
        #[derive(Deserialize)]
        struct TokenRequest {
            status: Issued,
        }
        #[derive(Deserialize)]
        struct Issued {
            token: String,
        }
        let Self { namespace, name } = self;
        let accounts = format!("{}/serviceaccounts", Resource::item_in(NAMESPACES, namespace));
        let path = format!("{}/token", Resource::item_in(&accounts, name));
        let call = session
            .call(Request::post(path, &json!({"spec": {"expirationSeconds": TOKEN_SECONDS}})))
            .await?;
        Failure::unless_success(&call)
            .map_err(|failure| failure.context(format_args!("no token for {namespace}/{name}")))?;
        Ok(call.response.decode::<TokenRequest>("read a token")?.status.token)
    }
}

/// Gives the authority that signed them.
fn write_certificates(dir: &Path) -> Result<Authority, Fault> {
    fs::create_dir_all(dir).doing("make a directory for the certificates")?;
    let authority = Authority::new("kubematrix controller")?;
    let identity = authority.server("controller", &["127.0.0.1", "localhost"])?;
    write_private(&dir.join("tls.crt"), identity.certificate.as_bytes())?;
    write_private(&dir.join("tls.key"), identity.key.as_bytes())?;
    Ok(authority)
}
