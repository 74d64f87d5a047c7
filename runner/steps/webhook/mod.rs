//! The `webhook` step: a real TLS webhook, served by the runner.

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
    host::Backoff,
    suite::{Admission, Hook, Step},
};

const PROBE_LABEL: &str = "kubematrix.dev/probe";

/// A session's hold on a webhook. When its owner drops it, the webhook allows everything.
pub(super) struct Served {
    endpoint: Arc<Endpoint>,
    owned: bool,
}

impl Served {
    pub fn borrowed(&self) -> Self {
        Self { endpoint: self.endpoint.clone(), owned: false }
    }

    pub fn mistake(&self) -> Option<Box<Miss>> {
        self.endpoint.mistake().map(|error| Miss::new(format!("a webhook {error}")))
    }
}

impl Drop for Served {
    fn drop(&mut self) {
        if self.owned {
            self.endpoint.retire();
        }
    }
}

impl Session {
    pub(super) async fn webhook(&mut self, step: &Step, hook: &Arc<Hook>) -> Result<(), Halt> {
        let stage = self.stage.clone();
        let server = stage.webhooks.get_or_try_init(|| WebhookServer::start(&*stage.cluster)).await?;
        let name = format!("{}-{}", self.namespace.name(), self.hooks.len() + 1);
        let endpoint = Arc::new(Endpoint::new(Some(hook.clone()), self.scope.clone()));
        let client_config = server.serve(&name, endpoint.clone());
        self.hooks.push(Served { endpoint: endpoint.clone(), owned: true });
        if let Hook::Admission(admission) = &**hook {
            self.register(server, &name, admission, &client_config).await?;
        }
        if let Some(variable) = &step.save {
            self.scope.set_live(variable, move || json!({"clientConfig": client_config, "calls": endpoint.calls()}));
        }
        Ok(())
    }

    /// The apiserver takes up a configuration some time after storing it. So a second webhook in the same
    /// configuration matches a dry run of ours, and its first call shows that both are in force.
    async fn register(
        &mut self,
        server: &WebhookServer,
        name: &str,
        admission: &Admission,
        client_config: &Value,
    ) -> Result<(), Halt> {
        let entry = |role: &str, client_config: &Value, rules: Value| {
            json!({
                "name": format!("{role}.kubematrix.dev"),
                "clientConfig": client_config,
                "rules": rules,
                "namespaceSelector": self.namespace.selector(),
                "admissionReviewVersions": ["v1"],
                "sideEffects": "None",
                "timeoutSeconds": 30,
            })
        };
        let mut wanted = entry("webhook", client_config, admission.rules.render(&self.scope)?);
        wanted["objectSelector"] = json!({"matchExpressions": [{"key": PROBE_LABEL, "operator": "DoesNotExist"}]});
        if let (Some(settings), Some(fields)) = (&admission.settings, wanted.as_object_mut()) {
            fields.extend(settings.render(&self.scope)?.as_object().cloned().unwrap_or_default());
        }
        let witness = Arc::new(Endpoint::new(None, self.scope.clone()));
        let rules =
            json!([{"apiGroups": [""], "apiVersions": ["v1"], "resources": ["configmaps"], "operations": ["CREATE"]}]);
        let mut probe = entry("probe", &server.serve(&format!("{name}-probe"), witness.clone()), rules);
        probe["objectSelector"] = json!({"matchLabels": {PROBE_LABEL: name}});

        let kind = if admission.mutating { "mutating" } else { "validating" };
        let create = Request::post(
            format!("/apis/admissionregistration.k8s.io/v1/{kind}webhookconfigurations"),
            &json!({"metadata": {"name": name}, "webhooks": [probe, wanted]}),
        );
        let created = self.send(&create).await?;
        if !created.is_success() {
            return Err(Miss::new(format!("got {created}")).seen_in(&create, &created).into());
        }

        let marker = json!({"metadata": {"name": name, "labels": {PROBE_LABEL: name}}});
        let dry_run = Request::post(format!("{}/configmaps", self.namespace.path()), &marker).query("dryRun", "All");
        let mut backoff = Backoff::default();
        loop {
            let response = self.send(&dry_run).await?;
            if !witness.calls().is_empty() {
                return Ok(());
            }
            if response.message().contains("failed calling webhook \"probe.kubematrix.dev\"") {
                return Err(
                    crate::fault::Fault::new(format!("the apiserver cannot reach the runner: {response}")).into()
                );
            }
            self.last_miss = Some(Miss::new("the apiserver has not called it").seen_in(&dry_run, &response));
            backoff.pause().await;
        }
    }
}
