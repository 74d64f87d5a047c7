//! Compares how two versions answered the calls of the user's commands and processes.

use std::collections::{BTreeMap, BTreeSet};

use http::StatusCode;

use super::{Aspect, Change, Direction};
use crate::results::{ApiCall, CallRecord, Caller, Endpoint};

/// Whether a client meets these depends on its timing: an object that is not there yet, a conflict, a cache that fills.
const TRANSIENT: [u16; 3] = [404, 409, 429];

type Key<'a> = (&'a Endpoint, &'a str, &'a Caller);

/// Also gives how many calls both made.
pub(super) fn compare_calls(from: &CallRecord, to: &CallRecord) -> (Vec<Change>, usize) {
    let [before, after] = [from, to].map(by_key);
    let mut changes = Vec::new();
    for key @ (endpoint, verb, caller) in before.keys().chain(after.keys()).collect::<BTreeSet<_>>() {
        let [old, new] = [&before, &after].map(|calls| calls.get(key));
        let counts = match (old, new) {
            (Some(old), Some(new)) => lasting(old) != lasting(new),
            // A client that stops early, or takes another way, makes other calls. Only a refusal among them says why.
            _ => old.or(new).is_some_and(|calls| calls.iter().any(|call| is_refused(call))),
        };
        if counts {
            let by = caller.process.as_ref().map(|process| format!(" by {process}")).unwrap_or_default();
            changes.push(Change {
                change: Direction::of(old, new),
                subject: Aspect::Call,
                path: format!("{verb} {endpoint}{by}"),
                before: old.map(|calls| shown(calls)),
                after: new.map(|calls| shown(calls)),
                count: 1,
                kinds: Vec::new(),
                example: None,
            });
        }
    }
    (changes, before.keys().filter(|key| after.contains_key(*key)).count())
}

fn is_refused(call: &ApiCall) -> bool {
    call.not_served || (call.status >= 400 && !TRANSIENT.contains(&call.status))
}

fn by_key(record: &CallRecord) -> BTreeMap<Key<'_>, Vec<&ApiCall>> {
    let mut calls: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for call in &record.calls {
        calls.entry((&call.endpoint, &*call.verb, &call.caller)).or_default().push(call);
    }
    calls
}

/// Each status that timing cannot explain, and whether the API is deprecated. All successes count as one.
fn lasting(calls: &[&ApiCall]) -> BTreeSet<(u16, bool)> {
    let has_succeeded = calls.iter().any(|call| call.status < 400);
    let status = |call: &ApiCall| match call.status {
        status if status < 400 || (has_succeeded && TRANSIENT.contains(&status)) => 200,
        status => status,
    };
    calls.iter().map(|call| (status(call), call.deprecated)).collect()
}

fn shown(calls: &[&ApiCall]) -> String {
    let status = |call: &&ApiCall| {
        let status =
            StatusCode::from_u16(call.status).map_or_else(|_| call.status.to_string(), |known| known.to_string());
        match call {
            ApiCall { not_served: true, .. } => format!("{status} (not served)"),
            ApiCall { denied: true, .. } => format!("{status} (denied by RBAC)"),
            ApiCall { deprecated: true, .. } => format!("{status} (deprecated)"),
            _ => status,
        }
    };
    Vec::from_iter(calls.iter().map(status).collect::<BTreeSet<_>>()).join(", ")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::results::sample::call;

    fn changes(before: &[u16], after: &[u16]) -> Vec<String> {
        let [from, to] = [before, after].map(|statuses| CallRecord {
            calls: statuses
                .iter()
                .map(|status| ApiCall { status: *status, ..call("update", "services") })
                .collect(),
            ..CallRecord::default()
        });
        let shown = |change: Change| [change.before, change.after].map(Option::unwrap_or_default).join(" → ");
        compare_calls(&from, &to).0.into_iter().map(shown).collect()
    }

    #[test]
    fn a_refusal_is_a_change_and_a_lost_race_is_not() {
        assert_eq!(changes(&[422], &[200]), ["422 Unprocessable Entity → 200 OK"]);
        assert_eq!(changes(&[], &[400]), [" → 400 Bad Request"]);
        assert!(changes(&[200, 409], &[200]).is_empty() && changes(&[200], &[]).is_empty());
    }
}
