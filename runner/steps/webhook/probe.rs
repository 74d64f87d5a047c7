//! The apiserver starts to use a webhook configuration some time after storing it. So a second webhook in the same
//! configuration matches a dry run of ours, and its first call shows that both are in force.

use std::sync::Arc;

use serde_json::{Value, json};

use super::review::{Endpoint, PROBE_LABEL};
use crate::{
    api::Request,
    host::{Backoff, random_name},
    model::Fault,
    session::{Failure, Namespace, Session, StepError, StepState},
};

pub(super) struct Probe {
    name: String,
    /// The probe's entry for the `webhooks` of the configuration.
    pub entry: Value,
    endpoint: Arc<Endpoint>,
}

impl Probe {
    pub async fn serve(session: &Session) -> Result<Self, Fault> {
        let name = random_name("probe-");
        let endpoint = Arc::new(Endpoint::new(None, session.scope.clone()));
        let client_config = session.testbed.webhook_server().await?.serve(&name, endpoint.clone());
        let rules =
            json!([{"apiGroups": [""], "apiVersions": ["v1"], "resources": ["configmaps"], "operations": ["CREATE"]}]);
        let mut entry = webhook_entry("probe", &session.namespace, &client_config, &rules);
        entry["objectSelector"] = json!({"matchLabels": {PROBE_LABEL: name}});
        Ok(Self { name, entry, endpoint })
    }

    pub async fn until_called(&self, session: &Session, state: &mut StepState) -> Result<(), StepError> {
        let marker = json!({"metadata": {"name": self.name, "labels": {PROBE_LABEL: self.name}}});
        let dry_run = Request::post(format!("{}/configmaps", session.namespace.path()), &marker).dry_run();
        let mut backoff = Backoff::default();
        loop {
            let call = session.call(dry_run.clone()).await?;
            if !self.endpoint.calls().is_empty() {
                return Ok(());
            }
            if call.response.message().contains("failed calling webhook \"probe.kubematrix.dev\"") {
                return Err(Fault::io(format!("the apiserver cannot reach the runner: {}", call.response)).into());
            }
            state.last_failure = Some(Failure::new("the apiserver has not called it").seen_in(&call));
            backoff.pause().await;
        }
    }
}

/// An entry of a webhook configuration, for the tests of `namespace` and not for probes.
pub(super) fn webhook_entry(role: &str, namespace: &Namespace, client_config: &Value, rules: &Value) -> Value {
    json!({
        "name": format!("{role}.kubematrix.dev"),
        "clientConfig": client_config,
        "rules": rules,
        "namespaceSelector": namespace.selector(),
        "objectSelector": {"matchExpressions": [{"key": PROBE_LABEL, "operator": "DoesNotExist"}]},
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "timeoutSeconds": 30,
    })
}
