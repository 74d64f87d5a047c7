//! The data in Secrets that are sent to the server, or that come from it.

use serde_json::Value;

use super::{HIDDEN, learn};

const DATA_KEYS: [&str; 2] = ["data", "stringData"];
const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

pub fn is_secrets_path(path: &str) -> bool {
    path.starts_with("/api/") && path.split('?').next().unwrap_or_default().split('/').any(|part| part == "secrets")
}

/// Learns the data in a Secret, or in a list, a watch event or a patch of one, and replaces it with `[hidden]`.
pub fn redact_secret_data(body: &mut Value) {
    // A ServiceAccount's token is found by its shape, and the other data is the namespace's name and a certificate.
    let is_public = body["type"] == "kubernetes.io/service-account-token";
    let patched = body["path"].as_str().unwrap_or_default().trim_start_matches('/');
    let is_patch = DATA_KEYS.iter().any(|key| patched.starts_with(key));
    match body {
        Value::Array(items) => items.iter_mut().for_each(redact_secret_data),
        Value::Object(fields) => {
            for (key, value) in fields {
                match key.as_str() {
                    "data" | "stringData" => hide_data(value, !is_public),
                    "value" if is_patch => hide_data(value, true),
                    LAST_APPLIED => hide_data(value, false),
                    "items" | "object" | "metadata" | "annotations" => redact_secret_data(value),
                    _ => {}
                }
            }
        }
        _ => {}
    }
}

fn hide_data(data: &mut Value, should_learn: bool) {
    match data {
        Value::Object(fields) => fields.values_mut().for_each(|value| hide_data(value, should_learn)),
        Value::Null => {}
        value => {
            if should_learn {
                // The server refuses a number, and quotes it.
                learn(&value.as_str().map_or_else(|| value.to_string(), str::to_owned));
            }
            *value = HIDDEN.into();
        }
    }
}

/// The body of a request about Secrets, or of its answer, as it may be shown.
pub fn redact_body(bytes: &[u8]) -> String {
    match serde_json::from_slice::<Value>(bytes) {
        Ok(mut body) => {
            redact_secret_data(&mut body);
            body.to_string()
        }
        Err(_) if bytes.is_empty() => String::new(),
        Err(_) => HIDDEN.to_owned(),
    }
}

/// Whether a field of a Secret, by its path in a difference, may hold its data.
pub fn is_data_field(path: &str) -> bool {
    path == "the body"
        || path.contains(LAST_APPLIED)
        || path.split(['.', '[']).any(|part| part == "items" || DATA_KEYS.contains(&part))
}
