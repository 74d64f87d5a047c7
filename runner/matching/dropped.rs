//! Finds the fields that a server accepted and did not keep. A changed or added value is no drop.

use std::fmt;

use serde_json::Value;

/// Fields that the server owns, or moves elsewhere.
const NOT_KEPT: [&str; 9] = [
    "status",
    "stringData",
    "metadata.creationTimestamp",
    "metadata.deletionTimestamp",
    "metadata.generation",
    "metadata.managedFields",
    "metadata.namespace",
    "metadata.resourceVersion",
    "metadata.selfLink",
];

/// A field that was dropped from one place or more.
pub struct Dropped {
    /// The first place that the field was dropped from.
    pub path: String,
    places: usize,
}

/// Gives one entry for each field name, however many places it was dropped from.
pub fn dropped_fields(sent: &Value, stored: &Value) -> Vec<Dropped> {
    missing_fields(sent, stored, is_zero_value)
}

/// Like [`dropped_fields`], for a custom resource, in which the server keeps zero values too.
pub fn pruned_fields(earlier: &Value, now: &Value) -> Vec<Dropped> {
    let mut fields = missing_fields(earlier, now, Value::is_null);
    fields.retain(|field| !field.path.starts_with("metadata."));
    fields
}

fn missing_fields(sent: &Value, stored: &Value, may_vanish: fn(&Value) -> bool) -> Vec<Dropped> {
    let mut paths = Vec::new();
    walk("", sent, Some(stored), may_vanish, &mut paths);
    let mut fields = Vec::new();
    while let Some(first) = paths.first().cloned() {
        let places = paths.extract_if(.., |path| field_name(path) == field_name(&first)).count();
        fields.push(Dropped { path: first, places });
    }
    fields
}

impl fmt::Display for Dropped {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { path, places } = self;
        match places {
            1 => write!(f, "the server dropped {path}"),
            _ => write!(f, "the server dropped {} in {places} places, such as {path}", field_name(path)),
        }
    }
}

fn field_name(path: &str) -> &str {
    path.rsplit('.').next().unwrap_or(path)
}

fn walk(path: &str, sent: &Value, stored: Option<&Value>, may_vanish: fn(&Value) -> bool, found: &mut Vec<String>) {
    match (sent, stored) {
        _ if NOT_KEPT.contains(&path) => {}
        (_, None | Some(Value::Null)) => found.extend((!may_vanish(sent)).then(|| path.to_owned())),
        (Value::Object(fields), Some(Value::Object(kept))) => {
            for (key, value) in fields {
                walk(format!("{path}.{key}").trim_start_matches('.'), value, kept.get(key), may_vanish, found);
            }
        }
        (Value::Array(items), Some(Value::Array(kept))) => {
            for (index, item) in items.iter().enumerate().filter(|(_, item)| !kept.contains(item)) {
                // Admission may put items of its own first.
                let name = item.get("name");
                let same_place = kept.get(index).filter(|other| name.is_none() || other.get("name") == name);
                let counterpart =
                    same_place.or_else(|| kept.iter().find(|other| name.is_some() && other.get("name") == name));
                walk(&format!("{path}[{index}]"), item, counterpart, may_vanish, found);
            }
        }
        _ => {}
    }
}

/// Go leaves a zero value out of its JSON, so its absence tells nothing.
fn is_zero_value(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::Bool(flag) => !flag,
        Value::Number(number) => number.as_f64() == Some(0.0),
        Value::String(text) => text.is_empty(),
        Value::Array(items) => items.is_empty(),
        Value::Object(fields) => fields.values().all(is_zero_value),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn dropped(sent: &Value, stored: &Value) -> Vec<String> {
        dropped_fields(sent, stored).iter().map(ToString::to_string).collect()
    }

    #[test]
    fn defaults_quantities_zero_values_and_status_are_no_drops() {
        let sent = json!({"spec": {"cpu": "0.5", "on": false, "empty": {"a": []}, "list": [{"name": "b"}]}, "status": {"a": 1}});
        let stored = json!({"spec": {"cpu": "500m", "more": 1, "list": [{"name": "a"}, {"name": "b", "more": 1}]}});
        assert_eq!(dropped(&sent, &stored), [""; 0]);
    }

    #[test]
    fn drops_of_one_field_are_one_warning() {
        let sent = json!({"spec": {"zone": "UTC", "list": [{"rules": [1]}, {"rules": [2]}]}});
        let expected =
            ["the server dropped spec.zone", "the server dropped rules in 2 places, such as spec.list[0].rules"];
        assert_eq!(dropped(&sent, &json!({"spec": {"list": [{}, {}]}})), expected);
    }
}
