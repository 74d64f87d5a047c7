//! Compares the answers that the same requests got from two versions.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use serde_json::Value;

use super::{Aspect, Change, Diff, VerdictChange, calls::compare_calls, mask::Mask, observe::Side};
use crate::{
    api::{Request, Response},
    matching::Ignore,
    results::{Cell, Observation, Transcript, clip},
};

/// Two items of a list are paired if they have the same values for these keys.
const ITEM_KEYS: [&str; 7] = ["name", "manager", "operation", "subresource", "key", "effect", "type"];
/// This field is shown whole: one change in it would otherwise take dozens of lines.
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

pub(super) fn compare_answers(from: &Side, to: &Side, ignored: &[Ignore]) -> Diff {
    let [before, after] = [from, to].map(answers);
    let mut groups: BTreeMap<_, Change> = BTreeMap::new();
    let (mut calls, mut compared) = compare_calls(&from.record, &to.record);
    calls.retain(|call| !ignored.iter().any(|rule| rule.covers("", &call.path)));
    for (key @ Key { suite, test, source, .. }, old) in &before {
        let Some(new) = after.get(key) else { continue };
        compared += 1;
        let mut counted = BTreeSet::new();
        for change in differences(old, new) {
            // Each message is a change of its own; the values of one field are one change.
            let messages = change.is_message().then(|| (change.before.clone(), change.after.clone()));
            let group = (change.subject, change.change, change.path.clone(), messages);
            if ignored.iter().any(|rule| rule.covers(&old.kind, &change.path)) || !counted.insert(group.clone()) {
                continue;
            }
            let example = Some(format!("{suite}/{test} ({source})"));
            let entry = groups.entry(group).or_insert(Change { count: 0, example, ..change });
            entry.count += 1;
            if !entry.kinds.contains(&old.kind) {
                entry.kinds.push(old.kind.clone());
            }
        }
    }
    let mut changes: Vec<Change> = groups.into_values().chain(calls).collect();
    changes.sort_by_key(|change| (change.subject, std::cmp::Reverse(change.count)));
    Diff { verdicts: verdict_changes(from, to), ..Diff::new(from, to, compared, changes) }
}

fn answers(side: &Side) -> BTreeMap<Key<'_>, MaskedAnswer> {
    let mut answers = BTreeMap::new();
    for Transcript { suite, test, observations, .. } in &side.transcripts {
        let mut mask = Mask::default();
        let mut counts = HashMap::new();
        for Observation { source, call } in observations {
            let nth = *counts.entry(source).and_modify(|count| *count += 1).or_insert(0);
            let body = mask.body(call);
            let status = call.response.status.to_string();
            let warnings = call.response.warnings.iter().map(|warning| mask.text(warning)).collect();
            let kind = kind_of(&call.request, &body);
            answers.insert(Key { suite, test, source, nth }, MaskedAnswer { status, warnings, body, kind });
        }
    }
    answers
}

fn kind_of(request: &Request, body: &Value) -> String {
    let sent: Value = serde_json::from_slice(&request.body).unwrap_or_default();
    let [in_answer, in_request] = [body, &sent].map(|object| object["kind"].as_str().filter(|kind| *kind != "Status"));
    let kind = in_answer
        .or(in_request)
        .map(|kind| kind.trim_end_matches("List"))
        .or(body["details"]["kind"].as_str());
    kind.unwrap_or(request.method.as_str()).to_owned()
}

fn differences(old: &MaskedAnswer, new: &MaskedAnswer) -> Vec<Change> {
    let mut found = Vec::new();
    let warning = |before, after| Change::new(Aspect::Warning, "warning".into(), before, after);
    found.extend(old.warnings.difference(&new.warnings).map(|text| warning(Some(text.clone()), None)));
    found.extend(new.warnings.difference(&old.warnings).map(|text| warning(None, Some(text.clone()))));
    if old.status == new.status {
        walk("", Some(&old.body), Some(&new.body), &mut found);
        return found;
    }
    let status_line = |answer: &MaskedAnswer| match Response::message_in(&answer.body) {
        "" => Some(answer.status.clone()),
        message => Some(format!("{}: {}", answer.status, without_name(message, &answer.body))),
    };
    found.push(Change::new(Aspect::Status, "status code".into(), status_line(old), status_line(new)));
    found
}

/// Takes the object's name out of a message, so that the same refusal of many objects is one line.
fn without_name(message: &str, status: &Value) -> String {
    let name = status["details"]["name"].as_str().map(|name| format!("\"{name}\""));
    clip(&name.map_or_else(|| message.to_owned(), |name| message.replacen(&name, "\"…\"", 1)))
}

fn walk(path: &str, before: Option<&Value>, after: Option<&Value>, found: &mut Vec<Change>) {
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
            let (old, new) = (by_identity(old), by_identity(new));
            for key in old.keys().chain(new.keys().filter(|key| !old.contains_key(*key))) {
                walk(&path, old.get(key).copied(), new.get(key).copied(), found);
            }
        }
        _ => {
            let shown = |value: Option<&Value>| value.map(|value| clip(&value.to_string()));
            let path = if path.is_empty() { "the body" } else { path }.to_owned();
            found.push(Change::new(Aspect::Field, path, shown(before), shown(after)));
        }
    }
}

fn by_identity(items: &[Value]) -> BTreeMap<(String, usize), &Value> {
    let mut counts = HashMap::new();
    let keyed = items.iter().map(|item| {
        let own = item.get("metadata").unwrap_or(item);
        let identity = ITEM_KEYS.map(|key| own[key].as_str().unwrap_or_default()).join("/");
        let count = *counts.entry(identity.clone()).and_modify(|count| *count += 1).or_insert(0);
        ((identity, count), item)
    });
    keyed.collect()
}

fn verdict_changes(from: &Side, to: &Side) -> Vec<VerdictChange> {
    let after: HashMap<_, _> = to.cells.iter().map(|cell| ((&cell.suite, &cell.test), cell)).collect();
    let change = |Cell { suite, test, status, message, .. }: &Cell| {
        let (new, worked_before) = (after.get(&(suite, test))?, status.works()?);
        let message = Mask::default().text(if worked_before { &new.message } else { message }.as_deref()?);
        let change = VerdictChange { suite: suite.clone(), test: test.clone(), worked_before, message };
        (new.status.works()? != worked_before).then_some(change)
    };
    from.cells.iter().filter_map(change).collect()
}
