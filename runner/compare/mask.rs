//! Takes out of an answer what varies by nature, and keeps its shape.

use std::{
    collections::BTreeSet,
    time::{Duration, SystemTime},
};

use http::{Method, StatusCode};
use lazy_regex::{Captures, Lazy, Regex, regex};
use serde_json::{Map, Value};

use crate::{api::Call, secrets};

/// The values of these keys are allocated, counted or random.
const VARYING_KEYS: [&str; 15] = [
    "resourceVersion",
    "generation",
    "observedGeneration",
    "continue",
    "remainingItemCount",
    "nodePort",
    "healthCheckNodePort",
    "caBundle",
    "certificate",
    "token",
    "serverAddress",
    "podIP",
    "hostIP",
    "clusterIP",
    "clusterIPs",
];
const CONTROLLERS: [&str; 6] =
    ["kube-controller-manager", "kube-apiserver", "kube-scheduler", "kubelet", "k3s", "before-first-apply"];
/// Prefixes of the annotations that controllers add to an object, sooner or later.
const CONTROLLER_ANNOTATIONS: [&str; 6] = [
    "deployment.kubernetes.io/",
    "node.alpha.kubernetes.io/",
    "volumes.kubernetes.io/",
    "pv.kubernetes.io/",
    "endpoints.kubernetes.io/",
    "kubernetes.io/service-account.uid",
];
static REPLACEMENTS: [(&Lazy<Regex>, &str); 7] = [
    (regex!(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}"), "<uid>"),
    (regex!(r"\b(km|probe)-[b-z]{10}"), "$1-<id>"),
    (regex!(r"\b(kube-api-access|[a-z0-9]+-token)-[b-z2-9]{5}\b"), "$1-<id>"),
    (regex!(r"\b(127\.96\.\d+\.\d+|127\.0\.0\.1:\d+)"), "<address>"),
    (regex!(r"\b0x[0-9a-f]{8,}\b"), "<pointer>"),
    (regex!(r"(?s)-----BEGIN .*-----END [A-Z ]+-----"), "<certificate>"),
    (regex!(r#"(?i)(resource ?version[a-z \\":(]{0,24})\d+"#), "$1<number>"),
];

/// Masks the answers to one test, and remembers the objects that the test has created.
#[derive(Default)]
pub(super) struct Mask {
    uids: BTreeSet<String>,
    /// Each generated name, and what stands for it.
    generated: Vec<(String, String)>,
}

impl Mask {
    pub fn body(&mut self, Call { request, response }: &Call) -> Value {
        let mut body = response.body();
        let is_new = response.status == StatusCode::CREATED;
        if request.method != Method::GET {
            self.remember(&body["metadata"]);
        }
        if request.parameter("watch").is_some() && body["object"].is_object() {
            body = body["object"].take();
        }
        if let Some(items) = body.get_mut("items").and_then(Value::as_array_mut) {
            // What controllers and other tests create comes and goes.
            items.retain(|item| item["metadata"]["uid"].as_str().is_some_and(|uid| self.uids.contains(uid)));
            items.iter_mut().for_each(|item| remove_controller_changes(item, false));
        }
        remove_controller_changes(&mut body, is_new);
        if secrets::is_secrets_path(&request.path) {
            secrets::redact_secret_data(&mut body);
        }
        self.value(body)
    }

    pub fn text(&self, text: &str) -> String {
        let mut text = secrets::redact(text);
        for (name, mask) in &self.generated {
            text = text.replace(name, mask);
        }
        for (pattern, mask) in REPLACEMENTS {
            if pattern.is_match(&text) {
                text = pattern.replace_all(&text, mask).into_owned();
            }
        }
        // An older time was written by the test, and how it comes back matters.
        let yesterday = humantime::format_rfc3339(SystemTime::now() - Duration::from_secs(24 * 3600)).to_string();
        let time = |found: &Captures<'_>| match found.get(1).map(|day| day.as_str()) >= yesterday.get(..10) {
            true => "<time>".to_owned(),
            false => found[0].to_owned(),
        };
        let times = regex!(r"(\d{4}-\d\d-\d\d)[T ]\d\d:\d\d:\d\d(\.\d+)?");
        times.replace_all(&text, time).into_owned()
    }

    fn remember(&mut self, metadata: &Value) {
        self.uids.extend(metadata["uid"].as_str().map(str::to_owned));
        if let (Some(name), Some(prefix)) = (metadata["name"].as_str(), metadata["generateName"].as_str()) {
            self.generated.push((name.to_owned(), format!("{prefix}<generated>")));
        }
    }

    fn value(&self, value: Value) -> Value {
        let field = |(key, value): (String, Value)| {
            let value = if VARYING_KEYS.contains(&key.as_str()) { mask_varying(value) } else { value };
            (self.text(&key), self.value(value))
        };
        match value {
            Value::String(text) => self.text(&text).into(),
            Value::Array(items) => items.into_iter().map(|item| self.value(item)).collect(),
            Value::Object(fields) => fields.into_iter().map(field).collect(),
            other => other,
        }
    }
}

fn mask_varying(value: Value) -> Value {
    match value {
        Value::Array(items) => items.into_iter().map(mask_varying).collect(),
        Value::String(text) if text.is_empty() || text == "None" => text.into(),
        Value::String(_) | Value::Number(_) => "<varies>".into(),
        other => other,
    }
}

/// Removes what depends on whether a controller got there first. No controller has yet seen a new object.
fn remove_controller_changes(object: &mut Value, is_new: bool) {
    let Some(fields) = object.as_object_mut().filter(|_| !is_new) else { return };
    if fields.get("kind").is_some_and(|kind| kind == "Status") {
        return sort_causes(fields);
    }
    fields.retain(|key, _| key != "status" && key != "secrets");
    if let Some(Value::Object(metadata)) = fields.get_mut("metadata") {
        if let Some(Value::Array(entries)) = metadata.get_mut("managedFields") {
            entries.retain(|entry| !entry["manager"].as_str().is_some_and(|name| CONTROLLERS.contains(&name)));
        }
        if let Some(Value::Object(annotations)) = metadata.get_mut("annotations") {
            annotations.retain(|key, _| !CONTROLLER_ANNOTATIONS.iter().any(|start| key.starts_with(start)));
        }
        metadata.retain(|_, value| {
            !value.as_object().is_some_and(Map::is_empty) && !value.as_array().is_some_and(Vec::is_empty)
        });
    }
}

/// A server lists the causes of a refusal in the order of a Go map.
fn sort_causes(status: &mut Map<String, Value>) {
    let causes = status.get_mut("details").and_then(|details| details.as_object_mut()?.remove("causes"));
    let describe = |cause: &Value| ["field", "message"].map(|key| cause[key].as_str().unwrap_or_default()).join(": ");
    let causes: BTreeSet<String> = causes.iter().filter_map(Value::as_array).flatten().map(describe).collect();
    if causes.len() > 1 {
        status.insert("message".into(), Vec::from_iter(causes).join("; ").into());
    }
}
