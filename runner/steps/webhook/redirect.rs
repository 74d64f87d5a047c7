//! Points the webhooks that a run has installed at a local process.

use std::net::SocketAddr;

use base64::{Engine, engine::general_purpose::STANDARD};
use http::Method;
use serde_json::{Value, json};

use super::WebhookServer;
use crate::{
    api::{Request, media},
    steps::{
        Session,
        miss::{Halt, Miss},
    },
};

impl Session {
    /// Every admission or conversion webhook that this session installed, and that names a Service, keeps its path and
    /// gets `server` in place of the Service.
    pub(in crate::steps) async fn redirect_webhooks(
        &mut self,
        server: SocketAddr,
        authority: &str,
    ) -> Result<(), Halt> {
        let stage = self.stage.clone();
        let address = stage.cluster.expose(server).await?;
        let redirect = |client_config: Option<&mut Value>| {
            let client_config = client_config.filter(|config| config["service"].is_object())?;
            let url = format!("https://{address}{}", client_config["service"]["path"].as_str().unwrap_or_default());
            *client_config = json!({"url": url, "caBundle": STANDARD.encode(authority)});
            Some(())
        };
        let mut redirected = 0;
        for path in stage.ledger.paths_of(self.namespace.id()) {
            let is_configuration = path.contains("webhookconfigurations/");
            if !is_configuration && !path.contains("/customresourcedefinitions/") {
                continue;
            }
            let mut object = self.send(&Request::get(&path)).await?.body();
            let (patch, probe) = if is_configuration {
                let mut webhooks = object["webhooks"].as_array().cloned().unwrap_or_default();
                if webhooks.iter_mut().filter_map(|webhook| redirect(webhook.get_mut("clientConfig"))).count() == 0 {
                    continue;
                }
                let own = stage.webhooks.get_or_try_init(|| WebhookServer::start(&*stage.cluster)).await?;
                let probe = self.probe(own);
                webhooks.insert(0, probe.entry.clone());
                (json!([{"op": "add", "path": "/webhooks", "value": webhooks}]), Some(probe))
            } else {
                let places = ["/spec/conversion/webhook/clientConfig", "/spec/conversion/webhookClientConfig"];
                let Some(place) = places.into_iter().find(|place| redirect(object.pointer_mut(place)).is_some()) else {
                    continue;
                };
                (json!([{"op": "add", "path": place, "value": object.pointer(place)}]), None)
            };
            let request = Request::new(Method::PATCH, path).json(media::JSON_PATCH, &patch);
            let response = self.send(&request).await?;
            if !response.is_success() {
                return Err(Miss::new(format!("got {response}")).seen_in(&request, &response).into());
            }
            if let Some(probe) = probe {
                self.until_called(&probe).await?;
            }
            redirected += 1;
        }
        match redirected {
            0 => {
                Err(Miss::new("`webhookPort` is set, but no webhook with a Service was installed before this step")
                    .into())
            }
            _ => Ok(()),
        }
    }
}
