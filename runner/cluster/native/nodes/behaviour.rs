//! What a simulated Pod's containers do once they have started, and the annotation by which a test chooses that.

use k8s_openapi::{
    api::core::v1::{Namespace, Pod},
    apimachinery::pkg::apis::meta::v1::ObjectMeta,
};
use kube::ResourceExt;
use tokio::sync::watch;

use super::controller::{Controller, Requeue};
use crate::{api::Api, model::Fault};

const ANNOTATION: &str = "kubematrix.dev/simulate";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Behaviour {
    Run,
    Unready,
    /// Exit with this code. The Pod's `restartPolicy` decides what follows.
    Exit(i32),
    /// Exit with 0, unless that would only start the container again.
    Finish,
}

/// Wakes the kubelets when a namespace's annotation changes.
pub(super) struct Namespaces {
    pub changes: watch::Sender<()>,
}

pub(super) fn annotation(metadata: &ObjectMeta) -> Option<&str> {
    metadata.annotations.as_ref()?.get(ANNOTATION).map(String::as_str)
}

impl Behaviour {
    /// An error says what is wrong with the annotation.
    pub fn of(pod: &Pod, namespace: &ObjectMeta) -> Result<Self, String> {
        for text in [&pod.metadata, namespace].into_iter().filter_map(annotation) {
            let (word, selector) = text.trim().split_once(' ').unwrap_or((text.trim(), ""));
            let unknown = || {
                format!(
                    "{ANNOTATION} is `{text}`; write run, unready, succeed, fail or crash-loop, and then any LABEL=VALUE"
                )
            };
            let behaviour = match word {
                "run" => Self::Run,
                "unready" => Self::Unready,
                "succeed" => Self::Exit(0),
                "fail" | "crash-loop" => Self::Exit(1),
                _ => return Err(unknown()),
            };
            let pairs = selector.split([' ', ',']).filter(|pair| !pair.is_empty());
            let labels: Vec<_> =
                pairs.map(|pair| pair.split_once('=').ok_or_else(unknown)).collect::<Result<_, _>>()?;
            if labels.iter().all(|(key, value)| pod.labels().get(*key).is_some_and(|own| own == value)) {
                return Ok(behaviour);
            }
        }
        Ok(if is_meant_to_finish(pod) { Self::Finish } else { Self::Run })
    }

    pub fn with_policy(self, restart_policy: &str) -> Self {
        match self {
            Self::Finish if restart_policy == "Always" => Self::Run,
            Self::Finish => Self::Exit(0),
            chosen => chosen,
        }
    }
}

/// A bare Pod that is never restarted may be a one-off task, or a server or a `sleep` that a test needs.
fn is_meant_to_finish(pod: &Pod) -> bool {
    let Some(spec) = &pod.spec else { return false };
    let commands = spec.containers.iter().flat_map(|container| [&container.command, &container.args]);
    let words: Vec<&String> = commands.flatten().flatten().collect();
    pod.owner_references().iter().any(|owner| owner.kind == "Job")
        || pod.annotations().contains_key("helm.sh/hook")
        || (!words.is_empty() && !words.iter().any(|word| word.contains("sleep")))
}

impl Controller for Namespaces {
    type Object = Namespace;
    type Memory = Option<String>;

    async fn sync(&self, _: &Api, namespace: &Namespace, known: &mut Option<String>) -> Result<Requeue, Fault> {
        let now = annotation(&namespace.metadata).map(str::to_owned);
        if now != *known {
            *known = now;
            self.changes.send_replace(());
        }
        Ok(Requeue::Never)
    }
}
