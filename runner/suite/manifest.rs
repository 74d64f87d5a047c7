//! Files of Kubernetes objects.

use serde_json::Value;

use crate::{
    api::Object,
    config::{
        InputError, Problem,
        yaml::{Document, Located},
    },
};

/// The objects of a file in order, with each `List` replaced by its items.
pub fn objects(document: &Document) -> Result<Vec<Located<Object>>, Box<InputError>> {
    let mut objects = Vec::new();
    for Located { value, at } in document.parse_all::<Located<Value>>()? {
        for item in unlist(value) {
            let object = Object::try_from(item).map_err(|cause| {
                document.error(at, Problem::new(cause.to_string()).hint("each document must be a Kubernetes object"))
            })?;
            objects.push(Located { value: object, at });
        }
    }
    Ok(objects)
}

fn unlist(mut value: Value) -> Vec<Value> {
    let is_list = value.get("kind").and_then(Value::as_str).is_some_and(|kind| kind.ends_with("List"));
    match value.get_mut("items") {
        Some(Value::Array(items)) if is_list => std::mem::take(items).into_iter().flat_map(unlist).collect(),
        _ => vec![value],
    }
}
