//! The data in Secrets that are sent to the server, or that come from it.

use serde_json::Value;

use super::{HIDDEN, learn};

const DATA_KEYS: [&str; 2] = ["data", "stringData"];
const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

pub fn is_secrets_path(path: &str) -> bool {
    path.starts_with("/api/") && path.split('?').next().unwrap_or_default().split('/').any(|part| part == "secrets")
}

/// Notes the data in a Secret, or in a list, a watch event or a patch of one, and takes it out.
pub fn take_from(body: &mut Value) {
    // Its token has a shape of its own, and its other data is the namespace's name and a certificate.
    let is_public = body["type"] == "kubernetes.io/service-account-token";
    let is_patch = body["path"]
        .as_str()
        .is_some_and(|path| DATA_KEYS.iter().any(|key| path.trim_start_matches('/').starts_with(key)));
    match body {
        Value::Array(items) => items.iter_mut().for_each(take_from),
        Value::Object(fields) => {
            for (key, value) in fields {
                match key.as_str() {
                    "data" | "stringData" => take(value, !is_public),
                    "value" if is_patch => take(value, true),
                    LAST_APPLIED => take(value, false),
                    "items" | "object" | "metadata" | "annotations" => take_from(value),
                    _ => {}
                }
            }
        }
        _ => {}
    }
}

fn take(data: &mut Value, note: bool) {
    match data {
        Value::Object(fields) => fields.values_mut().for_each(|value| take(value, note)),
        Value::Null => {}
        value => {
            if note {
                // The server refuses a number, and quotes it.
                learn(&value.as_str().map_or_else(|| value.to_string(), str::to_owned));
            }
            *value = HIDDEN.into();
        }
    }
}

/// The body of a request about Secrets, or of its answer, as it may be shown.
pub fn shown_body(bytes: &[u8]) -> String {
    match serde_json::from_slice::<Value>(bytes) {
        Ok(mut body) => {
            take_from(&mut body);
            body.to_string()
        }
        Err(_) if bytes.is_empty() => String::new(),
        Err(_) => HIDDEN.to_owned(),
    }
}

/// Whether a field of a Secret, by its path in a difference, may hold its data.
pub fn is_data(path: &str) -> bool {
    path == "the body"
        || path.contains(LAST_APPLIED)
        || path.split(['.', '[']).any(|part| part == "items" || DATA_KEYS.contains(&part))
}
