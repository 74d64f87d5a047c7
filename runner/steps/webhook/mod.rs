//! The `webhook` step: a real TLS webhook, served by the runner.

mod probe;
mod redirect;
mod review;

use std::sync::Arc;

pub(super) use redirect::redirect_all;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use self::{
    probe::{Probe, webhook_entry},
    review::Endpoint,
};
use super::Step;
use crate::{
    api::Request,
    expression::{Expression, Template, Text},
    session::{Failure, ServedWebhook, Session, StepError, StepState},
};

#[derive(Debug, Clone)]
pub enum Hook {
    Admission(Box<Admission>),
    Conversion(Vec<Conversion>),
}

#[derive(Debug, Clone)]
pub struct Admission {
    pub mutating: bool,
    pub rules: Template,
    pub settings: Option<Template>,
    pub when: Option<Expression>,
    pub deny: Option<Text>,
    pub patch: Option<Template>,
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

pub(super) async fn serve(
    hook: &Arc<Hook>,
    step: &Step,
    session: &mut Session,
    state: &mut StepState,
) -> Result<(), StepError> {
    let name = format!("{}-{}", session.namespace.name(), session.webhooks.len() + 1);
    let endpoint = Arc::new(Endpoint::new(Some(hook.clone()), session.scope.clone()));
    let client_config = session.testbed.webhook_server().await?.serve(&name, endpoint.clone());
    session.webhooks.push(Arc::new(ServedWebhook(endpoint.clone())));
    if let Hook::Admission(admission) = &**hook {
        admission.register(&name, &client_config, session, state).await?;
    }
    if let Some(variable) = &step.save {
        session
            .scope
            .set_live(variable, move || json!({"clientConfig": client_config, "calls": endpoint.calls()}));
    }
    Ok(())
}

impl Admission {
    async fn register(
        &self,
        name: &str,
        client_config: &Value,
        session: &Session,
        state: &mut StepState,
    ) -> Result<(), StepError> {
        let mut entry =
            webhook_entry("webhook", &session.namespace, client_config, &self.rules.render(&session.scope)?);
        if let (Some(settings), Some(fields)) = (&self.settings, entry.as_object_mut()) {
            fields.extend(settings.render(&session.scope)?.as_object().cloned().unwrap_or_default());
        }
        let probe = Probe::serve(session).await?;
        let kind = if self.mutating { "mutating" } else { "validating" };
        let create = Request::post(
            format!("/apis/admissionregistration.k8s.io/v1/{kind}webhookconfigurations"),
            &json!({"metadata": {"name": name}, "webhooks": [probe.entry, entry]}),
        );
        Failure::unless_success(&session.call(create).await?)?;
        probe.until_called(session, state).await
    }
}
