//! Points the webhooks that a run has installed at a local process.

use std::net::SocketAddr;

use base64::{Engine, engine::general_purpose::STANDARD};
use http::Method;
use serde_json::{Value, json};

use super::probe::Probe;
use crate::{
    api::{Request, media},
    session::{Failure, Session, StepState},
    steps::StepResult,
};

const CONVERSION_CONFIGS: [&str; 2] = ["/spec/conversion/webhook/clientConfig", "/spec/conversion/webhookClientConfig"];

/// Every admission or conversion webhook that the session installed, and that names a Service, keeps its path and gets
/// `server` in place of the Service.
pub async fn redirect_all(session: &Session, state: &mut StepState, server: SocketAddr, ca_pem: &str) -> StepResult {
    let address = session.testbed.cluster.lifecycle()?.expose(server).await?;
    let redirect = |client_config: Option<&mut Value>| {
        let Some(client_config) = client_config.filter(|config| config["service"].is_object()) else { return false };
        let url = format!("https://{address}{}", client_config["service"]["path"].as_str().unwrap_or_default());
        *client_config = json!({"url": url, "caBundle": STANDARD.encode(ca_pem)});
        true
    };
    let mut found_any = false;
    for path in session.created() {
        if path.contains("webhookconfigurations/") {
            let configuration = session.call(Request::get(&path)).await?.response.body();
            let mut webhooks = configuration["webhooks"].as_array().cloned().unwrap_or_default();
            let changed = webhooks.iter_mut().map(|webhook| redirect(webhook.get_mut("clientConfig")));
            if changed.filter(|changed| *changed).count() > 0 {
                let probe = Probe::serve(session).await?;
                webhooks.insert(0, probe.entry.clone());
                set_field(session, path, "/webhooks", &webhooks.into()).await?;
                probe.until_called(session, state).await?;
                found_any = true;
            }
        } else if path.contains("/customresourcedefinitions/") {
            let mut crd = session.call(Request::get(&path)).await?.response.body();
            if let Some(field) = CONVERSION_CONFIGS.into_iter().find(|field| redirect(crd.pointer_mut(field))) {
                set_field(session, path, field, &json!(crd.pointer(field))).await?;
                found_any = true;
            }
        }
    }
    if !found_any {
        let message = "`webhookPort` is set, but no webhook with a Service was installed before this step";
        return Err(Failure::new(message).into());
    }
    Ok(())
}

async fn set_field(session: &Session, path: String, field: &str, value: &Value) -> StepResult {
    let patch = json!([{"op": "add", "path": field, "value": value}]);
    let call = session.call(Request::new(Method::PATCH, path).json(media::JSON_PATCH, &patch)).await?;
    Ok(Failure::unless_success(&call)?)
}
