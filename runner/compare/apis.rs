//! Compares what two versions serve, by their OpenAPI documents.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use kube::core::GroupVersionKind;
use serde::Deserialize;

use super::{Aspect, Change, Diff, observe::Side};
use crate::{matching::Ignore, model::Fault};

#[derive(Deserialize)]
struct OpenApi {
    paths: BTreeMap<String, PathItem>,
    definitions: BTreeMap<String, Schema>,
}

#[derive(Deserialize)]
struct PathItem {
    get: Option<PathOperation>,
    post: Option<PathOperation>,
}

#[derive(Deserialize)]
struct PathOperation {
    #[serde(rename = "x-kubernetes-group-version-kind")]
    gvk: Option<GroupVersionKind>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Schema {
    properties: BTreeMap<String, Schema>,
    required: Vec<String>,
    #[serde(rename = "type")]
    kind: Option<String>,
    #[serde(rename = "$ref")]
    reference: Option<String>,
    items: Option<Box<Schema>>,
}

pub(super) fn compare_apis(from: &Side, to: &Side, ignored: &[Ignore]) -> Result<Diff, Fault> {
    let (old, new) = (OpenApi::of(from)?, OpenApi::of(to)?);
    let mut changes = Vec::new();
    let mut add = |subject, path: String, before: Option<String>, after: Option<String>| {
        if before != after && !ignored.iter().any(|rule| rule.covers("", &path)) {
            changes.push(Change::new(subject, path, before, after));
        }
    };
    let (old_kinds, new_kinds) = (old.kinds(), new.kinds());
    for api in old_kinds.keys().chain(new_kinds.keys()).collect::<BTreeSet<_>>() {
        let [before, after] = [&old_kinds, &new_kinds].map(|kinds| kinds.get(api).cloned().unwrap_or_default());
        let listed = |kinds: BTreeSet<&str>| Some(kinds.iter().join(", ")).filter(|text| !text.is_empty());
        add(Aspect::Api, api.clone(), listed(&before - &after), None);
        add(Aspect::Api, api.clone(), None, listed(&after - &before));
    }
    let mut compared = 0;
    for (name, before) in &old.definitions {
        let Some(after) = new.definitions.get(name) else { continue };
        compared += 1;
        for field in before.properties.keys().chain(after.properties.keys()).collect::<BTreeSet<_>>() {
            let path = format!("{}.{field}", last_parts(name, 3));
            add(Aspect::Field, path, before.describe(field), after.describe(field));
        }
    }
    changes.sort_by_key(|change| (change.subject, change.change));
    Ok(Diff::new(from, to, compared, changes))
}

impl OpenApi {
    fn of(side: &Side) -> Result<Self, Fault> {
        let what = format!("read the OpenAPI document of {}", side.column);
        let last = side.transcripts.iter().flat_map(|transcript| &transcript.observations).next_back();
        last.ok_or_else(|| Fault::bad_reply(format!("cannot {what}")))?.call.response.decode(what)
    }

    /// The kinds that are served, by apiVersion.
    fn kinds(&self) -> BTreeMap<String, BTreeSet<&str>> {
        let mut kinds = BTreeMap::<_, BTreeSet<_>>::new();
        // A subresource may have a kind from another group, such as Scale.
        let resources = self.paths.iter().filter(|(path, _)| !path.contains("{name}/"));
        let operations = resources.flat_map(|(_, item)| [&item.get, &item.post]).flatten();
        for gvk in operations.filter_map(|operation| operation.gvk.as_ref()) {
            kinds.entry(gvk.api_version()).or_default().insert(&*gvk.kind);
        }
        kinds
    }
}

impl Schema {
    fn describe(&self, field: &String) -> Option<String> {
        let required = if self.required.contains(field) { ", required" } else { "" };
        Some(format!("{}{required}", self.properties.get(field)?.type_name()))
    }

    fn type_name(&self) -> String {
        match (&self.items, &self.reference) {
            (Some(items), _) => format!("[]{}", items.type_name()),
            (_, Some(reference)) => last_parts(reference, 1).to_owned(),
            _ => self.kind.clone().unwrap_or_default(),
        }
    }
}

/// `core.v1.PodSpec` of `io.k8s.api.core.v1.PodSpec`.
fn last_parts(name: &str, count: usize) -> &str {
    name.rmatch_indices('.').nth(count - 1).map_or(name, |(dot, _)| &name[dot + 1..])
}
