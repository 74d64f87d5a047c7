//! Compares how two versions answered the calls of the user's commands and processes.

use std::collections::BTreeSet;

use http::StatusCode;
use itertools::Itertools;

use super::{Aspect, Change};
use crate::results::{ApiCall, CallRecord};

/// Statuses that depend on a client's timing: an object that is not there yet, a conflict, a cache that fills.
const TRANSIENT: [u16; 3] = [404, 409, 429];

/// Returns the changes, and the number of calls that were made on both versions.
pub(super) fn compare_calls(from: &CallRecord, to: &CallRecord) -> (Vec<Change>, usize) {
    let [before, after] = [from, to]
        .map(|record| record.calls.iter().into_group_map_by(|&call| (&call.endpoint, &call.verb, &call.caller)));
    let mut changes = Vec::new();
    for key @ (endpoint, verb, caller) in before.keys().chain(after.keys()).collect::<BTreeSet<_>>() {
        let [old, new] = [&before, &after].map(|calls| calls.get(key));
        let is_change = match (old, new) {
            (Some(old), Some(new)) => stable_statuses(old) != stable_statuses(new),
            // A client that stops early, or takes another way, makes other calls. Only a refusal among them says why.
            _ => old.or(new).is_some_and(|calls| calls.iter().any(|call| is_refused(call))),
        };
        if is_change {
            let by = caller.process.as_ref().map(|process| format!(" by {process}")).unwrap_or_default();
            let [old, new] = [old, new].map(|calls| calls.map(|calls| shown(calls)));
            changes.push(Change::new(Aspect::Call, format!("{verb} {endpoint}{by}"), old, new));
        }
    }
    (changes, before.keys().filter(|key| after.contains_key(*key)).count())
}

fn is_refused(call: &ApiCall) -> bool {
    call.not_served || (call.status >= 400 && !TRANSIENT.contains(&call.status))
}

/// Each status that timing cannot explain, and whether the API is deprecated. All successes count as one.
fn stable_statuses(calls: &[&ApiCall]) -> BTreeSet<(u16, bool)> {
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
            ApiCall { denied: true, refusal: None, .. } => format!("{status} (denied by RBAC)"),
            ApiCall { deprecated: true, .. } => format!("{status} (deprecated)"),
            _ => status,
        }
    };
    calls.iter().map(status).sorted().dedup().join(", ")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::results::sample::call;

    fn changes(before: &[u16], after: &[u16]) -> Vec<String> {
        let update = |status: &u16| ApiCall { status: *status, ..call("update", "services") };
        let record =
            |statuses: &[u16]| CallRecord { calls: statuses.iter().map(update).collect(), ..CallRecord::default() };
        let shown = |change: Change| [change.before, change.after].map(Option::unwrap_or_default).join(" → ");
        compare_calls(&record(before), &record(after)).0.into_iter().map(shown).collect()
    }

    #[test]
    fn a_refusal_is_a_change_and_a_lost_race_is_not() {
        assert_eq!(changes(&[422], &[200]), ["422 Unprocessable Entity → 200 OK"]);
        assert_eq!(changes(&[], &[400]), [" → 400 Bad Request"]);
        assert!(changes(&[200, 409], &[200]).is_empty() && changes(&[200], &[]).is_empty());
    }
}
