//! Compares the answers that the same requests got from two versions.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use serde_json::Value;

use super::{Aspect, Change, Diff, Direction, VerdictChange, calls::compare_calls, mask::Mask, observe::Side};
use crate::{
    api::Response,
    matching::Ignore,
    results::{Cell, Observation, clip},
};

/// An item of a list is matched with the one that has the same values for these.
const IDENTITIES: [&str; 7] = ["name", "manager", "operation", "subresource", "key", "effect", "type"];
/// Shown whole: one change in them would otherwise take dozens of lines.
const OPAQUE: &str = "fieldsV1";

struct MaskedAnswer {
    status: String,
    warnings: BTreeSet<String>,
    body: Value,
    kind: String,
}

/// What pairs an answer of one version with the other version's.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Key<'a> {
    suite: &'a str,
    test: &'a str,
    source: &'a str,
    /// How many answers that source had before.
    nth: usize,
}

struct Discrepancy {
    subject: Aspect,
    path: String,
    before: Option<String>,
    after: Option<String>,
}

pub(super) fn compare_answers(from: &Side, to: &Side, ignored: &[Ignore]) -> Diff {
    let before = answers(from);
    let after = answers(to);
    let mut groups: BTreeMap<_, Change> = BTreeMap::new();
    let (mut calls, mut compared) = compare_calls(&from.record, &to.record);
    calls.retain(|call| !ignored.iter().any(|rule| rule.covers("", &call.path)));
    for (key @ Key { suite, test, source, .. }, old) in &before {
        let Some(new) = after.get(key) else { continue };
        compared += 1;
        let mut counted = BTreeSet::new();
        for Discrepancy { subject, path, before, after } in differences(old, new) {
            if ignored.iter().any(|rule| rule.covers(&old.kind, &path)) {
                continue;
            }
            let change = Direction::of(before.as_ref(), after.as_ref());
            // Sentences differ from one another; the values of one field are one change.
            let words = (subject != Aspect::Field || path == "message").then(|| (before.clone(), after.clone()));
            let group = (subject, change, path.clone(), words);
            if !counted.insert(group.clone()) {
                continue;
            }
            let example = Some(format!("{suite}/{test} ({source})"));
            let entry = groups.entry(group).or_insert(Change {
                change,
                subject,
                path,
                before,
                after,
                count: 0,
                kinds: Vec::new(),
                example,
            });
            entry.count += 1;
            if !entry.kinds.contains(&old.kind) {
                entry.kinds.push(old.kind.clone());
            }
        }
    }
    let mut changes: Vec<Change> = groups.into_values().chain(calls).collect();
    changes.sort_by_key(|change| (change.subject, std::cmp::Reverse(change.count)));
    Diff {
        from: from.column.version.to_string(),
        to: to.column.version.to_string(),
        compared,
        changes,
        verdicts: verdict_changes(from, to),
    }
}

fn answers(side: &Side) -> BTreeMap<Key<'_>, MaskedAnswer> {
    let mut answers = BTreeMap::new();
    for transcript in &side.transcripts {
        let mut mask = Mask::default();
        let mut counts = HashMap::new();
        for observation in &transcript.observations {
            let count = counts.entry(&observation.source).and_modify(|count| *count += 1).or_insert(0);
            let body = mask.body(&observation.call);
            let answer = MaskedAnswer {
                status: observation.call.response.status.to_string(),
                warnings: observation.call.response.warnings.iter().map(|warning| mask.text(warning)).collect(),
                kind: kind_of(observation, &body),
                body,
            };
            let key =
                Key { suite: &transcript.suite, test: &transcript.test, source: &observation.source, nth: *count };
            answers.insert(key, answer);
        }
    }
    answers
}

fn kind_of(observation: &Observation, body: &Value) -> String {
    let sent: Value = serde_json::from_slice(&observation.call.request.body).unwrap_or_default();
    let kind = [body, &sent]
        .into_iter()
        .find_map(|object| object["kind"].as_str().filter(|kind| *kind != "Status"));
    let kind = kind.map(|kind| kind.trim_end_matches("List")).or(body["details"]["kind"].as_str());
    kind.unwrap_or(observation.call.request.method.as_str()).to_owned()
}

fn differences(old: &MaskedAnswer, new: &MaskedAnswer) -> Vec<Discrepancy> {
    let mut found = Vec::new();
    let warning = |before, after| Discrepancy { subject: Aspect::Warning, path: "warning".into(), before, after };
    found.extend(old.warnings.difference(&new.warnings).map(|text| warning(Some(text.clone()), None)));
    found.extend(new.warnings.difference(&old.warnings).map(|text| warning(None, Some(text.clone()))));
    if old.status == new.status {
        walk("", Some(&old.body), Some(&new.body), &mut found);
        return found;
    }
    let said = |answer: &MaskedAnswer| match Response::message_in(&answer.body) {
        "" => Some(answer.status.clone()),
        message => Some(format!("{}: {}", answer.status, without_name(message, &answer.body))),
    };
    found.push(Discrepancy {
        subject: Aspect::Status,
        path: "status code".into(),
        before: said(old),
        after: said(new),
    });
    found
}

/// So that one refusal of many objects is one line.
fn without_name(message: &str, status: &Value) -> String {
    let name = status["details"]["name"].as_str().map(|name| format!("\"{name}\""));
    clip(&name.map_or_else(|| message.to_owned(), |name| message.replacen(&name, "\"…\"", 1)))
}

fn walk(path: &str, before: Option<&Value>, after: Option<&Value>, found: &mut Vec<Discrepancy>) {
    match (before, after) {
        _ if before == after => {}
        (Some(Value::Object(old)), Some(Value::Object(new))) if !path.ends_with(OPAQUE) => {
            for key in old.keys().chain(new.keys().filter(|key| !old.contains_key(*key))) {
                walk(format!("{path}.{key}").trim_start_matches('.'), old.get(key), new.get(key), found);
            }
        }
        (Some(Value::Array(old)), Some(Value::Array(new))) if old.iter().chain(new).all(Value::is_object) => {
            // The items of a list are reported as objects in their own right.
            let path = if path == "items" { String::new() } else { format!("{path}[]") };
            let old = by_identity(old);
            let new = by_identity(new);
            for key in old.keys().chain(new.keys().filter(|key| !old.contains_key(*key))) {
                walk(&path, old.get(key).copied(), new.get(key).copied(), found);
            }
        }
        _ => {
            let shown = |value: Option<&Value>| value.map(|value| clip(&value.to_string()));
            let path = if path.is_empty() { "the body" } else { path }.to_owned();
            found.push(Discrepancy { subject: Aspect::Field, path, before: shown(before), after: shown(after) });
        }
    }
}

fn by_identity(items: &[Value]) -> BTreeMap<(String, usize), &Value> {
    let mut counts = HashMap::new();
    let keyed = items.iter().map(|item| {
        let own = item.get("metadata").unwrap_or(item);
        let identity = IDENTITIES.map(|key| own[key].as_str().unwrap_or_default()).join("/");
        let count = *counts.entry(identity.clone()).and_modify(|count| *count += 1).or_insert(0);
        ((identity, count), item)
    });
    keyed.collect()
}

fn verdict_changes(from: &Side, to: &Side) -> Vec<VerdictChange> {
    let after: HashMap<_, _> = to.cells.iter().map(|cell| ((&cell.suite, &cell.test), cell)).collect();
    let turn = |old: &Cell| {
        let new = after.get(&(&old.suite, &old.test))?;
        let worked_before = old.status.works()?;
        let message = Mask::default().text(if worked_before { new } else { old }.message.as_deref()?);
        (new.status.works()? != worked_before).then(|| VerdictChange {
            suite: old.suite.clone(),
            test: old.test.clone(),
            worked_before,
            message,
        })
    };
    from.cells.iter().filter_map(turn).collect()
}
