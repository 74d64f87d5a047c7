//! `deployment` in `start`: reads from the cluster what a Deployment would give its container.

mod certificates;
mod container;
mod ports;

use std::{collections::BTreeMap, path::PathBuf, time::Duration};

pub use certificates::{CERT_MANAGER, Certificates, issued_secret};
pub use container::{PodContainer, Sources};
use k8s_openapi::api::{
    apps::v1::Deployment,
    core::v1::{Pod, PodTemplateSpec},
};
use kube::{ResourceExt, core::Selector};
pub(super) use ports::Ports;
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::json;

use super::{NamespacedName, StepResult};
use crate::{
    api::{Request, Resource},
    expression::Text,
    host::{Backoff, Instant, Mount},
    model::{Fault, FaultContext, Problem},
    session::{Failure, NAMESPACES, Session, StepState},
};

/// A Pod that takes longer is refused, or has no controller to create it.
const POD_LIMIT: Duration = Duration::from_secs(5);

pub struct DeploymentRef {
    pub name: NamespacedName,
    pub container: Option<String>,
    /// In place of the container's arguments.
    pub args: Option<Vec<Text>>,
}

/// What the container gets.
pub(super) struct Given {
    pub environment: BTreeMap<String, String>,
    pub arguments: Vec<String>,
    pub mounts: BTreeMap<PathBuf, Mount>,
}

impl DeploymentRef {
    /// Where nodes are real, this also ends the Deployment's own Pods, whose work would pass for the process's.
    pub(super) async fn container(&self, session: &Session) -> StepResult<PodContainer> {
        let NamespacedName { namespace, name } = &self.name;
        let deployments = format!("{}/deployments", Resource::item_in("/apis/apps/v1/namespaces", namespace));
        let path = Resource::item_in(&deployments, name);
        let call = session.call(Request::get(&path)).await?;
        Failure::unless_success(&call)
            .map_err(|failure| failure.context(format_args!("no Deployment {}", self.name)))?;
        let deployment: Deployment = call.response.decode("read a Deployment")?;
        let selector = deployment.spec.selector.clone();
        let selector = Selector::try_from(selector).doing("read a Deployment's selector")?.to_string();
        let list_pods = async || session.api().list::<Pod>(self.list("pods").query("labelSelector", &selector)).await;

        let mut container =
            PodContainer::of(pod_of(deployment), self.container.as_deref()).map_err(|problem| self.refuse(&problem))?;
        let (capabilities, mut backoff) = (session.testbed.capabilities, Backoff::default());
        if capabilities.runs_containers() {
            let scaled = session.call(Request::merge_patch(path, &json!({"spec": {"replicas": 0}}))).await?;
            Failure::unless_success(&scaled)?;
            while !list_pods().await?.is_empty() {
                backoff.pause().await;
            }
        } else if capabilities.has_controllers() && container.asks_for_own_name() {
            // Some controllers look up their own Pod.
            let deadline = Instant::now() + POD_LIMIT;
            while container.pod.metadata.uid.is_none() && Instant::now() < deadline {
                match list_pods().await?.into_iter().next() {
                    Some(pod) => container.pod.metadata = pod.metadata,
                    None => backoff.pause().await,
                }
            }
        }
        Ok(container)
    }

    /// Waits for a missing ConfigMap or Secret, as a kubelet does.
    pub(super) async fn given(
        &self,
        container: &PodContainer,
        token: &str,
        certificates: &Certificates,
        session: &Session,
        state: &mut StepState,
    ) -> StepResult<Given> {
        let mut backoff = Backoff::up_to(Duration::from_millis(500));
        loop {
            let mut sources = Sources { token: token.to_owned(), ..Sources::default() };
            self.all(session, "configmaps")
                .await?
                .into_iter()
                .for_each(|map| sources.add_config_map(map));
            self.all(session, "secrets")
                .await?
                .into_iter()
                .for_each(|secret| sources.add_secret(secret));
            let issued = session.issued_secrets.iter().filter(|(namespace, _)| *namespace == self.name.namespace);
            certificates.provide(&mut sources, issued.map(|(_, name)| name));
            let resolved = container.environment(&sources).and_then(|environment| {
                Ok(Given {
                    arguments: container.arguments(&environment),
                    mounts: container.mounts(&sources)?,
                    environment,
                })
            });
            match resolved {
                Ok(given) => return Ok(given),
                Err(problem) => state.last_failure = Some(self.refuse(&problem)),
            }
            backoff.pause().await;
        }
    }

    pub(super) async fn mounts_token(&self, container: &PodContainer, session: &Session) -> Result<bool, Fault> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Account {
            automount_service_account_token: Option<bool>,
        }
        let path = Resource::item_in(&self.list("serviceaccounts").path, container.account());
        let account: Account = session.api().get(path).await?.decode("read a ServiceAccount")?;
        Ok(container.spec.automount_service_account_token.or(account.automount_service_account_token) != Some(false))
    }

    pub(super) async fn all<T: DeserializeOwned>(&self, session: &Session, resource: &str) -> Result<Vec<T>, Fault> {
        session.api().list(self.list(resource)).await
    }

    fn list(&self, resource: &str) -> Request {
        Request::get(format!("{}/{resource}", Resource::item_in(NAMESPACES, &self.name.namespace)))
    }

    pub(super) fn refuse(&self, problem: &Problem) -> Box<Failure> {
        Failure::new(problem.one_line()).context(format_args!("Deployment {}", self.name))
    }
}

impl PodContainer {
    fn asks_for_own_name(&self) -> bool {
        let sources = self.container.env.iter().flatten().filter_map(|variable| variable.value_from.as_ref());
        let mut fields = sources.filter_map(|source| source.field_ref.as_ref());
        fields.any(|field| ["metadata.name", "metadata.uid"].contains(&&*field.field_path))
    }
}

/// A Pod from the Deployment's template, with the Deployment's name.
pub fn pod_of(deployment: Deployment) -> Pod {
    let (name, namespace) = (deployment.name_any(), deployment.namespace());
    let PodTemplateSpec { metadata, spec } = deployment.spec.template;
    let mut metadata = metadata.unwrap_or_default();
    (metadata.name, metadata.namespace) = (Some(name), namespace);
    Pod { metadata, spec, status: None }
}
