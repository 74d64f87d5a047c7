//! Says where two objects differ, and never what they hold. No I/O.

use serde_json::Value;

/// The path to a difference. A difference in the spec says more than one in the labels, so it comes first.
pub(super) fn first_change(old: &Value, new: &Value) -> Option<String> {
    match (old, new) {
        _ if old == new => None,
        (Value::Object(a), Value::Object(b)) => {
            let mut keys: Vec<&String> = a.keys().chain(b.keys()).collect();
            keys.sort_by_key(|key| *key == "metadata");
            keys.iter().find_map(|key| Some(format!(".{key}{}", first_change(&old[key], &new[key])?)))
        }
        (Value::Array(a), Value::Array(b)) if a.len() == b.len() => {
            (0..a.len()).find_map(|index| Some(format!("[{index}]{}", first_change(&old[index], &new[index])?)))
        }
        _ => Some(String::new()),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_path_leads_to_the_first_change_and_prefers_the_spec() {
        let old = json!({"metadata": {"a": 1}, "spec": {"args": [1, 2]}});
        let table = [
            (old.clone(), None),
            (json!({"metadata": {"a": 2}, "spec": {"args": [1, 2]}}), Some(".metadata.a")),
            (json!({"metadata": {"a": 2}, "spec": {"args": [1, 3]}}), Some(".spec.args[1]")),
            (json!({"metadata": {"a": 1}, "spec": {"args": [1]}}), Some(".spec.args")),
            (json!({"metadata": {"a": 1}, "spec": {"args": [1, 2], "b": 1}}), Some(".spec.b")),
        ];
        for (new, expected) in table {
            assert_eq!(first_change(&old, &new).as_deref(), expected, "{new}");
        }
    }
}
