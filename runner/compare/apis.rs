//! Compares what two versions serve, by their OpenAPI documents.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;

use super::{Aspect, Change, Diff, Direction, observe::Side};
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
    kind: Option<Kind>,
}

#[derive(Deserialize)]
struct Kind {
    group: String,
    version: String,
    kind: String,
}

#[derive(Deserialize)]
struct Schema {
    #[serde(default)]
    properties: BTreeMap<String, Schema>,
    #[serde(default)]
    required: Vec<String>,
    #[serde(rename = "type")]
    kind: Option<String>,
    #[serde(rename = "$ref")]
    reference: Option<String>,
    items: Option<Box<Schema>>,
}

pub(super) fn compare_apis(from: &Side, to: &Side, ignored: &[Ignore]) -> Result<Diff, Fault> {
    let old = OpenApi::of(from)?;
    let new = OpenApi::of(to)?;
    let mut changes = Vec::new();
    let mut add = |subject, path: String, before: Option<String>, after: Option<String>| {
        if before != after && !ignored.iter().any(|rule| rule.covers("", &path)) {
            let change = Direction::of(before.as_ref(), after.as_ref());
            changes.push(Change { change, subject, path, before, after, count: 1, kinds: Vec::new(), example: None });
        }
    };
    let old_kinds = old.kinds();
    let new_kinds = new.kinds();
    for api in old_kinds.keys().chain(new_kinds.keys()).collect::<BTreeSet<_>>() {
        let before = old_kinds.get(api).cloned().unwrap_or_default();
        let after = new_kinds.get(api).cloned().unwrap_or_default();
        let only = |ours: &BTreeSet<&str>, theirs| {
            Some(Vec::from_iter(ours.difference(theirs).copied()).join(", ")).filter(|kinds| !kinds.is_empty())
        };
        add(Aspect::Api, api.clone(), only(&before, &after), None);
        add(Aspect::Api, api.clone(), None, only(&after, &before));
    }
    let mut compared = 0;
    for (name, before, after) in old
        .definitions
        .iter()
        .filter_map(|(name, old)| Some((name, old, new.definitions.get(name)?)))
    {
        compared += 1;
        for field in before.properties.keys().chain(after.properties.keys()).collect::<BTreeSet<_>>() {
            add(
                Aspect::Field,
                format!("{}.{field}", last_parts(name, 3)),
                before.describe(field),
                after.describe(field),
            );
        }
    }
    changes.sort_by_key(|change| (change.subject, change.change));
    Ok(Diff {
        from: from.column.version.to_string(),
        to: to.column.version.to_string(),
        compared,
        changes,
        verdicts: Vec::new(),
    })
}

impl OpenApi {
    fn of(side: &Side) -> Result<Self, Fault> {
        let what = format!("read the OpenAPI document of {}", side.column);
        let last = side.transcripts.iter().flat_map(|transcript| &transcript.observations).next_back();
        last.ok_or_else(|| Fault::bad_reply(format!("cannot {what}")))?.call.response.decode(what)
    }

    /// By API version.
    fn kinds(&self) -> BTreeMap<String, BTreeSet<&str>> {
        let mut kinds = BTreeMap::<_, BTreeSet<_>>::new();
        // A subresource may have a kind from another group, such as Scale.
        let resources = self.paths.iter().filter(|(path, _)| !path.contains("{name}/"));
        for operation in resources.flat_map(|(_, item)| [&item.get, &item.post]).flatten() {
            if let Some(Kind { group, version, kind }) = &operation.kind {
                kinds
                    .entry(format!("{group}/{version}").trim_start_matches('/').to_owned())
                    .or_default()
                    .insert(&**kind);
            }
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
