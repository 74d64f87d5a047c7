//! The `webhook` step: a real TLS webhook, served by the runner.

mod redirect;
mod review;
mod server;

use std::sync::Arc;

use serde_json::{Value, json};
pub use server::WebhookServer;

use self::review::Endpoint;
use super::{
    Session,
    miss::{Halt, Miss},
};
use crate::{
    api::Request,
    fault::Fault,
    host::{Backoff, random_name},
    suite::{Admission, Hook, Step},
};

const PROBE_LABEL: &str = "kubematrix.dev/probe";

/// The apiserver takes up a configuration some time after storing it. So a second webhook in the same configuration
/// matches a dry run of ours, and its first call shows that both are in force.
struct Probe {
    name: String,
    entry: Value,
    witness: Arc<Endpoint>,
}

/// A session's hold on a webhook. When the last session drops it, the webhook allows everything.
pub(super) struct Served {
    endpoint: Arc<Endpoint>,
}

impl Served {
    pub fn mistake(&self) -> Option<Box<Miss>> {
        self.endpoint.mistake().map(|error| Miss::new(format!("a webhook {error}")))
    }
}

impl Drop for Served {
    fn drop(&mut self) {
        self.endpoint.retire();
    }
}

impl Session {
    pub(super) async fn webhook(&mut self, step: &Step, hook: &Arc<Hook>) -> Result<(), Halt> {
        let stage = self.stage.clone();
        let server = stage.webhooks.get_or_try_init(|| WebhookServer::start(&*stage.cluster)).await?;
        let name = format!("{}-{}", self.namespace.name(), self.hooks.len() + 1);
        let endpoint = Arc::new(Endpoint::new(Some(hook.clone()), self.scope.clone()));
        let client_config = server.serve(&name, endpoint.clone());
        self.hooks.push(Arc::new(Served { endpoint: endpoint.clone() }));
        if let Hook::Admission(admission) = &**hook {
            self.register(server, &name, admission, &client_config).await?;
        }
        if let Some(variable) = &step.save {
            self.scope.set_live(variable, move || json!({"clientConfig": client_config, "calls": endpoint.calls()}));
        }
        Ok(())
    }

    async fn register(
        &mut self,
        server: &WebhookServer,
        name: &str,
        admission: &Admission,
        client_config: &Value,
    ) -> Result<(), Halt> {
        let mut wanted = self.entry("webhook", client_config, &admission.rules.render(&self.scope)?);
        if let (Some(settings), Some(fields)) = (&admission.settings, wanted.as_object_mut()) {
            fields.extend(settings.render(&self.scope)?.as_object().cloned().unwrap_or_default());
        }
        let probe = self.probe(server);
        let kind = if admission.mutating { "mutating" } else { "validating" };
        let create = Request::post(
            format!("/apis/admissionregistration.k8s.io/v1/{kind}webhookconfigurations"),
            &json!({"metadata": {"name": name}, "webhooks": [probe.entry, wanted]}),
        );
        let created = self.send(&create).await?;
        if !created.is_success() {
            return Err(Miss::new(format!("got {created}")).seen_in(&create, &created).into());
        }
        self.until_called(&probe).await
    }

    fn entry(&self, role: &str, client_config: &Value, rules: &Value) -> Value {
        json!({
            "name": format!("{role}.kubematrix.dev"),
            "clientConfig": client_config,
            "rules": rules,
            "namespaceSelector": self.namespace.selector(),
            "objectSelector": {"matchExpressions": [{"key": PROBE_LABEL, "operator": "DoesNotExist"}]},
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "timeoutSeconds": 30,
        })
    }

    fn probe(&self, server: &WebhookServer) -> Probe {
        let name = random_name("probe-");
        let witness = Arc::new(Endpoint::new(None, self.scope.clone()));
        let rules =
            json!([{"apiGroups": [""], "apiVersions": ["v1"], "resources": ["configmaps"], "operations": ["CREATE"]}]);
        let mut entry = self.entry("probe", &server.serve(&name, witness.clone()), &rules);
        entry["objectSelector"] = json!({"matchLabels": {PROBE_LABEL: name}});
        Probe { name, entry, witness }
    }

    async fn until_called(&mut self, probe: &Probe) -> Result<(), Halt> {
        let marker = json!({"metadata": {"name": probe.name, "labels": {PROBE_LABEL: probe.name}}});
        let dry_run = Request::post(format!("{}/configmaps", self.namespace.path()), &marker).query("dryRun", "All");
        let mut backoff = Backoff::default();
        loop {
            let response = self.send(&dry_run).await?;
            if !probe.witness.calls().is_empty() {
                return Ok(());
            }
            if response.message().contains("failed calling webhook \"probe.kubematrix.dev\"") {
                return Err(Fault::new(format!("the apiserver cannot reach the runner: {response}")).into());
            }
            self.last_miss = Some(Miss::new("the apiserver has not called it").seen_in(&dry_run, &response));
            backoff.pause().await;
        }
    }
}
