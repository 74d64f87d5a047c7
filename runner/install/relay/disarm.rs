//! A webhook whose backend does not run would refuse every write that it is for. So it is stored with a selector that
//! no object matches, which changes nothing about whether the server accepts it.

use std::{collections::BTreeMap, net::IpAddr};

use http::Method;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::core::{Selector, SelectorExt};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    api::{Request, ResourcePath, media},
    install::{Installation, Installer},
    model::Fault,
};

const LABEL: &str = "kubematrix.dev/not-exercised";

/// Disarms the webhooks in `request`, if it writes any. `has_backend` gets a `clientConfig.service` and says whether a
/// real cluster would have that Service. If not, the webhook is left to fail.
pub fn rewrite(request: Request, has_backend: impl Fn(&Value) -> bool) -> Request {
    if !is_about_webhooks(request.bare_path()) {
        return request;
    }
    let Ok(mut body) = serde_json::from_slice::<Value>(&request.body) else { return request };
    for webhook in body.get_mut("webhooks").and_then(Value::as_array_mut).into_iter().flatten() {
        let config = &webhook["clientConfig"];
        let is_out_of_reach = match config["url"].as_str() {
            Some(url) => !is_loopback(url),
            // A patch of the selector alone would take the label away.
            None if config.is_null() => webhook.get("objectSelector").is_some() && webhook.get("$patch").is_none(),
            None => config["service"].is_object() && has_backend(&config["service"]),
        };
        let is_well_formed = |selector: &Value| selector.is_null() || selector.is_object();
        let selector = &webhook["objectSelector"];
        if is_out_of_reach && is_well_formed(selector) && is_well_formed(&selector["matchLabels"]) {
            json_patch::merge(webhook, &json!({"objectSelector": {"matchLabels": {LABEL: "true"}}}));
        }
    }
    Request { body: body.to_string().into(), ..request }
}

impl Installer<'_> {
    /// Lets the webhooks of `installation` be called again.
    pub async fn rearm_webhooks(&self, installation: &Installation) -> Result<(), Fault> {
        let api = self.session.api();
        let paths = installation.rows.iter().filter_map(|row| row.stored_at.as_ref());
        for path in paths.filter(|path| is_about_webhooks(path)) {
            let rearm = |one: &Value| json!({"name": one["name"], "objectSelector": {"matchLabels": {LABEL: null}}});
            let webhooks: Vec<Value> = disarmed(&api.get(path).await?.body()).map(rearm).collect();
            if !webhooks.is_empty() {
                let patch =
                    Request::new(Method::PATCH, path).json(media::STRATEGIC_PATCH, &json!({"webhooks": webhooks}));
                api.require(patch, "restore a webhook").await?;
            }
        }
        Ok(())
    }
}

/// The name of a disarmed webhook in `configuration` that would have been called about `request`, which is in `namespace`.
pub fn would_be_called<'a>(configuration: &'a Value, request: &Request, namespace: &Value) -> Option<&'a str> {
    let address = ResourcePath::of(request.bare_path())?;
    let object: Value = serde_json::from_slice(&request.body).unwrap_or_default();
    let operations: &[&str] = match request.method {
        Method::POST => &["CREATE"],
        // A server-side apply, which may be either.
        Method::PATCH if object["kind"].is_string() => &["CREATE", "UPDATE"],
        _ => &["UPDATE"],
    };
    let has = |list: &Value, wanted: &str| {
        list.as_array()
            .is_some_and(|items| items.iter().any(|item| item == wanted || item == "*" || item == "*/*"))
    };
    let selects = |selector: &Value, object: &Value| {
        let mut labels = BTreeMap::deserialize(&object["metadata"]["labels"]).unwrap_or_default();
        labels.insert(LABEL.to_owned(), "true".to_owned());
        Selector::try_from(LabelSelector::deserialize(selector).unwrap_or_default())
            .is_ok_and(|selector| selector.matches(&labels))
    };
    let covers_request = |rule: &Value| {
        has(&rule["apiGroups"], address.group)
            && has(&rule["resources"], address.resource)
            && operations.iter().any(|operation| has(&rule["operations"], operation))
    };
    let is_called = |webhook: &&Value| {
        webhook["rules"].as_array().into_iter().flatten().any(covers_request)
            && selects(&webhook["objectSelector"], &object)
            && (address.namespace.is_none() || selects(&webhook["namespaceSelector"], namespace))
    };
    disarmed(configuration).find(is_called)?["name"].as_str()
}

pub fn is_about_webhooks(path: &str) -> bool {
    ResourcePath::of(path).is_some_and(|address| {
        address.group == "admissionregistration.k8s.io" && address.resource.ends_with("webhookconfigurations")
    })
}

fn disarmed(configuration: &Value) -> impl Iterator<Item = &Value> {
    let webhooks = configuration["webhooks"].as_array().into_iter().flatten();
    webhooks.filter(|webhook| !webhook["objectSelector"]["matchLabels"][LABEL].is_null())
}

/// A webhook on loopback may be a process that the setup has started.
fn is_loopback(url: &str) -> bool {
    let is_local = |host: &str| {
        host == "localhost" || host.trim_matches(['[', ']']).parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
    };
    url::Url::parse(url).is_ok_and(|url| url.host_str().is_some_and(is_local))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_webhook_that_could_answer_on_a_real_cluster_and_not_here_is_disarmed() {
        let webhooks = [
            json!({"name": "pod", "clientConfig": {"service": {"name": "here"}}, "objectSelector": {"matchLabels": {"a": "b"}}}),
            json!({"name": "far", "clientConfig": {"url": "https://hooks.example.com"}}),
            json!({"name": "nowhere", "clientConfig": {"service": {"name": "absent"}}}),
            json!({"name": "local", "clientConfig": {"url": "https://127.0.0.1:9443/a"}}),
            json!({"name": "patched", "objectSelector": null}),
            json!({"name": "malformed", "clientConfig": {"service": {"name": "here"}}, "objectSelector": "a"}),
        ];
        let path = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations";
        let request = rewrite(Request::post(path, &json!({"webhooks": webhooks})), |service| service["name"] == "here");
        let sent: Value = serde_json::from_slice(&request.body).unwrap();
        assert!(disarmed(&sent).map(|webhook| &webhook["name"]).eq(["pod", "far", "patched"]));
        assert_eq!(sent["webhooks"][0]["objectSelector"]["matchLabels"]["a"], "b");
    }
}
