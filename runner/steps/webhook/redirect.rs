//! Points the webhooks that a run has installed at a local process.

use std::{collections::BTreeMap, net::Ipv4Addr};

use base64::{Engine, engine::general_purpose::STANDARD};
use http::Method;
use serde::Deserialize;
use serde_json::{Value, json};

use super::probe::Probe;
use crate::{
    api::{Request, media},
    model::Fault,
    session::{Failure, Session, StepState},
    steps::StepResult,
};

const CONVERSION_CONFIGS: [&str; 2] = ["/spec/conversion/webhook/clientConfig", "/spec/conversion/webhookClientConfig"];

/// Where a webhook is served.
#[derive(PartialEq, Eq, PartialOrd, Ord, Deserialize)]
pub struct ServicePort {
    pub namespace: String,
    pub name: String,
    /// The server fills in the default.
    pub port: i32,
}

pub struct Redirect<'a, Route> {
    pub session: &'a Session,
    /// The authority that the apiserver is to trust, as PEM.
    pub authority: &'a str,
    /// The port on the machine's loopback that stands in for a Service, or `None` to leave its webhooks alone.
    pub route: Route,
    /// For each port that a webhook now leads to, the apiserver's address for it.
    pub used: BTreeMap<u16, String>,
}

impl<Route: FnMut(&ServicePort) -> Result<Option<u16>, Fault> + Send> Redirect<'_, Route> {
    /// Redirects the admission and conversion webhooks that the session installed. Each keeps its path.
    pub async fn all(mut self, state: &mut StepState) -> StepResult<Vec<u16>> {
        let session = self.session;
        for path in session.created() {
            if path.contains("webhookconfigurations/") {
                let configuration = session.call(Request::get(&path)).await?.response.body();
                let mut webhooks = configuration["webhooks"].as_array().cloned().unwrap_or_default();
                let mut has_changed = false;
                for webhook in &mut webhooks {
                    has_changed |= self.one(webhook.get_mut("clientConfig")).await?;
                }
                if has_changed {
                    let probe = Probe::serve(session).await?;
                    webhooks.insert(0, probe.entry.clone());
                    set_field(session, path, "/webhooks", &webhooks.into()).await?;
                    probe.until_called(session, state).await?;
                }
            } else if path.contains("/customresourcedefinitions/") {
                let mut crd = session.call(Request::get(&path)).await?.response.body();
                for field in CONVERSION_CONFIGS {
                    if self.one(crd.pointer_mut(field)).await? {
                        set_field(session, path.clone(), field, &json!(crd.pointer(field))).await?;
                    }
                }
            }
        }
        Ok(self.used.into_keys().collect())
    }

    /// Gives whether the configuration has changed.
    async fn one(&mut self, client_config: Option<&mut Value>) -> Result<bool, Fault> {
        let Some(client_config) = client_config else { return Ok(false) };
        let Ok(service) = ServicePort::deserialize(&client_config["service"]) else { return Ok(false) };
        let Some(port) = (self.route)(&service)? else { return Ok(false) };
        let address = match self.used.remove(&port) {
            Some(address) => address,
            None => {
                let testbed = &self.session.testbed;
                let front = testbed.rig().map_or(Ok(port), |rig| rig.backlog(port))?;
                testbed
                    .cluster
                    .lifecycle()?
                    .expose((Ipv4Addr::LOCALHOST, front).into())
                    .await?
                    .to_string()
            }
        };
        let url = format!("https://{address}{}", client_config["service"]["path"].as_str().unwrap_or_default());
        *client_config = json!({"url": url, "caBundle": STANDARD.encode(self.authority)});
        self.used.insert(port, address);
        Ok(true)
    }
}

async fn set_field(session: &Session, path: String, field: &str, value: &Value) -> StepResult {
    let patch = json!([{"op": "add", "path": field, "value": value}]);
    let call = session.call(Request::new(Method::PATCH, path).json(media::JSON_PATCH, &patch)).await?;
    Ok(Failure::unless_success(&call)?)
}
