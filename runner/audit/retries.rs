//! The calls that a process is expected to try again. A process that backs off is quiet, but not at rest.

use std::{collections::BTreeMap, time::Duration};

use itertools::Itertools;

use super::{WrittenObject, event::AuditEvent};
use crate::{host::Instant, results::Caller};

/// Leader election asks for its Lease at least every 4.4 s by default.
const FIRST_WAIT: Duration = Duration::from_secs(5);
/// With its jitter, an informer's pause can be this many times its last.
const GROWTH: u32 = 4;

#[derive(Clone)]
pub struct Retry {
    pub object: WrittenObject,
    /// What keeps the process from resting.
    pub cause: String,
    last: Instant,
    /// If no further try has come by then, the process has given up.
    due: Instant,
}

/// By session and process. A process that has made no call has no entry.
#[derive(Default)]
pub(super) struct Retries(BTreeMap<(String, String), Vec<Retry>>);

impl Retries {
    pub fn add(&mut self, event: &AuditEvent, is_denied: bool, caller: &Caller, sessions: &[String]) {
        let now = Instant::now();
        for (process, session) in caller.processes().cartesian_product(sessions) {
            let retries = self.0.entry((session.clone(), process.to_owned())).or_default();
            let Some(object) = WrittenObject::of(event) else { continue };
            let (verb, status) = (&event.verb, event.response_status.code);
            let is_refused = match status {
                403 => is_denied,
                404 => verb == "list" || verb == "watch",
                // A simulated node refuses every exec, which is no fault of the process.
                400 | 415 | 422 | 500 => event.is_write() && !event.is_dry_run() && !event.is_connection(),
                _ => false,
            };
            let part = event
                .object_ref
                .as_ref()
                .map(|object| &object.subresource)
                .filter(|part| !part.is_empty());
            let part = part.map(|part| format!("the {part} of ")).unwrap_or_default();
            let refusal = format!("its `{verb}` of {part}{object} is still refused");
            let is_lease = object.resource == "leases";
            let cause = match status {
                _ if is_refused => Some(refusal.clone()),
                200 if is_lease && verb == "get" => Some("it is still waiting for its Lease".to_owned()),
                _ => None,
            };
            let is_same = |retry: &Retry| retry.object == object && (is_lease || retry.cause == refusal);
            let earlier = retries.iter().find(|retry| is_same(retry) && retry.due > now);
            let wait = earlier.map(|retry| (now - retry.last) * GROWTH).unwrap_or_default().max(FIRST_WAIT);
            retries.retain(|retry| retry.due > now && !is_same(retry));
            retries.extend(cause.map(|cause| Retry { object, cause, last: now, due: now + wait }));
        }
    }

    /// `None` if the process has made no call at all.
    pub fn pending(&self, session: &str, process: &str) -> Option<Vec<Retry>> {
        let retries = self.0.get(&(session.to_owned(), process.to_owned()))?;
        Some(retries.iter().filter(|retry| retry.due > Instant::now()).cloned().collect())
    }
}
