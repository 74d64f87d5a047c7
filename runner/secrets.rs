//! Keeps tokens, keys and Secret data out of whatever gets published.

use serde_json::Value;

const HIDDEN: &str = "[hidden]";

/// Hides the data of a Secret, or of a list of them.
pub fn blank(secret: &mut Value) {
    for key in ["data", "stringData"] {
        let values = secret.get_mut(key).and_then(Value::as_object_mut).into_iter().flat_map(|data| data.values_mut());
        values.for_each(|value| *value = HIDDEN.into());
    }
    secret.get_mut("items").and_then(Value::as_array_mut).into_iter().flatten().for_each(blank);
}
