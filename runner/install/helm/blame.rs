//! Finds the objects that helm's refusal of a release is about. helm says so in words alone. No I/O.

use itertools::Itertools;
use serde_json::Value;

use crate::model::Object;

/// The part of helm's `error` that is about `object`, if any is.
pub(super) fn complaint_about(error: &str, object: &Object) -> Option<String> {
    let (kind, name) = (object.kind(), object.name().unwrap_or_default());
    let invalid: Vec<&str> = error.split("ValidationError(").skip(1).filter(|one| is_invalid(object, one)).collect();
    if !invalid.is_empty() {
        let causes = invalid.iter().map(|one| one.split(", error validating").next().unwrap_or(one));
        let causes = causes.map(|one| one.trim_end_matches([',', ' ', ']']));
        return Some(causes.map(|one| format!("ValidationError({one}")).join(", "));
    }
    let (prefix, suffix) = (format!("{kind}/"), format!("/{name}"));
    let is_named = error.contains(&format!("{kind} \"{name}\" in namespace"))
        || error.contains(&format!("{} {name} failed", kind.to_lowercase()))
        || error.contains(&format!("name: {name}, kind: {kind},"))
        || error.split_whitespace().any(|word| word.starts_with(&prefix) && word.ends_with(&suffix));
    is_named.then(|| error.to_owned())
}

pub(super) fn cannot_map(error: &str, object: &Object) -> bool {
    error.contains(&format!("no matches for kind \"{}\" in version \"{}\"", object.kind(), object.api_version()))
}

/// `complaint` is such as `Deployment.spec.containers[0]): unknown field "a" in …`, and names no object.
fn is_invalid(object: &Object, complaint: &str) -> bool {
    let Some((path, cause)) = complaint.split_once("): ") else { return false };
    let value = path.strip_prefix(object.kind()).and_then(|path| value_at(object.value(), path));
    let Some(value) = value else { return false };
    let quoted = |opening: &str| cause.strip_prefix(opening)?.split('"').nth(1);
    match (quoted("unknown field"), quoted("missing required field")) {
        (Some(field), _) => value.get(field).is_some(),
        (_, Some(field)) => value[field].is_null(),
        _ => match cause.split_once("got \"").and_then(|(_, got)| got.split('"').next()) {
            Some("string") => value.is_string(),
            Some("map") => value.is_object(),
            Some("array") => value.is_array(),
            Some("boolean") => value.is_boolean(),
            Some("integer" | "number") => value.is_number(),
            _ => true,
        },
    }
}

/// Follows a path such as `.spec.containers[0]`, in which a key may itself have dots.
fn value_at<'a>(value: &'a Value, path: &str) -> Option<&'a Value> {
    if path.is_empty() {
        return Some(value);
    }
    if let Some((index, rest)) = path.strip_prefix('[').and_then(|path| path.split_once(']')) {
        return value_at(value.get(index.parse::<usize>().ok()?)?, rest);
    }
    let path = path.strip_prefix('.')?;
    let mut fields = value.as_object()?.iter();
    fields.find_map(|(key, field)| value_at(field, path.strip_prefix(key.as_str())?))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn job(name: &str, spec: Value) -> Object {
        let job = json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": name}, "spec": spec});
        job.try_into().unwrap()
    }

    #[test]
    fn a_validation_error_is_about_the_objects_that_have_that_mistake() {
        let error = r#"error validating data: [ValidationError(Job.spec.all[1]): unknown field "x" in a.B, ValidationError(Job.spec): missing required field "all" in a.C]"#;
        let about = |spec| complaint_about(error, &job("a", spec));
        assert_eq!(
            about(json!({"all": [{}, {"x": 1}]})).unwrap(),
            r#"ValidationError(Job.spec.all[1]): unknown field "x" in a.B"#
        );
        assert!(about(json!({})).unwrap().ends_with(r#"missing required field "all" in a.C"#));
        assert_eq!(about(json!({"all": [{"x": 1}, {}]})), None);
    }

    #[test]
    fn a_name_must_be_the_whole_name() {
        for error in [
            r#"Job "db" in namespace "a" exists"#,
            "* job db failed: BackoffLimitExceeded",
            "resource Job/a/db not ready.",
        ] {
            assert!(complaint_about(error, &job("db", json!({}))).is_some(), "{error}");
            assert!(complaint_about(error, &job("b", json!({}))).is_none(), "{error}");
        }
    }
}
