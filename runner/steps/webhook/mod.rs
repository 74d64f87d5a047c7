//! The `webhook` step: a real TLS webhook, served by the runner.

mod probe;
mod redirect;
mod review;

use std::sync::Arc;

pub(super) use redirect::{Redirect, ServicePort};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use self::{
    probe::{Probe, webhook_entry},
    review::Endpoint,
};
use super::{Step, StepResult};
use crate::{
    api::Request,
    expression::{Expression, Template, Text},
    input::Located,
    model::OneOrMany,
    session::{Failure, ServedWebhook, Session, StepState},
};

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(rename = "WebhookEntry", deny_unknown_fields)]
pub struct WebhookStep {
    #[serde(rename = "type")]
    pub kind: HookType,
    /// Which requests an admission webhook gets, as in a webhook configuration.
    pub rules: Option<Template>,
    /// More fields of the webhook's entry in its configuration, such as `matchPolicy`.
    pub settings: Option<Template>,
    /// Deny or patch only if this is true; allow otherwise. It also sees `request`.
    pub when: Option<Located<Expression>>,
    /// Refuse the request with this message.
    pub deny: Option<Located<Text>>,
    /// For a mutating webhook: the operations of a JSON patch.
    pub patch: Option<Template>,
    /// For a conversion webhook: what to change between versions.
    pub convert: Option<OneOrMany<Conversion>>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum HookType {
    Validating,
    Mutating,
    Conversion,
}

/// How a conversion webhook turns one version into another, besides changing `apiVersion`.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Conversion {
    /// The version of the object that comes in, such as `v1alpha1`. Default: any.
    pub from: Option<String>,
    /// The version asked for.
    pub to: String,
    /// A merge patch, in which expressions also see `object`.
    pub patch: Template,
}

impl WebhookStep {
    pub fn conversions(&self) -> &[Conversion] {
        self.convert.as_ref().map_or(&[], |conversions| &conversions.0)
    }

    pub(super) async fn serve(
        self: &Arc<Self>,
        step: &Step,
        session: &mut Session,
        state: &mut StepState,
    ) -> StepResult {
        let name = format!("{}-{}", session.namespace.name(), session.webhooks.len() + 1);
        let endpoint = Arc::new(Endpoint::new(Some(self.clone()), session.scope.clone()));
        let client_config = session.testbed.webhook_server().await?.serve(&name, endpoint.clone());
        session.webhooks.push(Arc::new(ServedWebhook(endpoint.clone())));
        // The loader ensures that every admission webhook has `rules`, and that no conversion webhook has.
        if let Some(rules) = &self.rules {
            let mut entry =
                webhook_entry("webhook", &session.namespace, &client_config, &rules.render(&session.scope)?);
            if let (Some(settings), Some(fields)) = (&self.settings, entry.as_object_mut()) {
                fields.extend(settings.render(&session.scope)?.as_object().cloned().unwrap_or_default());
            }
            let probe = Probe::serve(session).await?;
            let kind = if self.kind == HookType::Mutating { "mutating" } else { "validating" };
            let path = format!("/apis/admissionregistration.k8s.io/v1/{kind}webhookconfigurations");
            let configuration = json!({"metadata": {"name": name}, "webhooks": [probe.entry, entry]});
            Failure::unless_success(&session.call(Request::post(path, &configuration)).await?)?;
            probe.until_called(session, state).await?;
        }
        if let Some(variable) = &step.save {
            let read = move || json!({"clientConfig": client_config, "calls": endpoint.calls()});
            session.scope.set_live(variable, read);
        }
        Ok(())
    }
}
