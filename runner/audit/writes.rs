//! The recent writes of started processes.

use std::{collections::VecDeque, fmt, sync::Arc};

use super::{
    LogPosition,
    event::{AuditEvent, truncated},
};
use crate::{
    api::Resource,
    host::{Instant, has_random_part},
    results::Caller,
};

const MAX_WRITES: usize = 50_000;
/// Creating these stores nothing.
const REVIEW_GROUPS: [&str; 2] = ["authentication.k8s.io", "authorization.k8s.io"];

/// A write, whether or not the server accepted it.
pub struct Write {
    pub mark: LogPosition,
    /// When the log was read.
    pub at: Instant,
    pub caller: Caller,
    pub sessions: Vec<String>,
    pub object: WrittenObject,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct WrittenObject {
    pub group: String,
    pub version: String,
    pub resource: String,
    pub namespace: Option<String>,
    /// `None` for a generated name, or a whole collection.
    pub name: Option<String>,
}

#[derive(Default)]
pub(super) struct WriteLog {
    /// Oldest first.
    writes: VecDeque<Arc<Write>>,
}

impl WriteLog {
    pub fn add(&mut self, event: &AuditEvent, caller: &Caller, sessions: &[String], mark: LogPosition) {
        let is_write = event.is_write();
        let is_lease = event.object_ref.as_ref().is_some_and(|object| object.resource == "leases");
        let is_election = is_lease || event.request_object.as_ref().is_some_and(|content| content.is_leader_lock());

        let is_counted =
            is_write && caller.process.is_some() && !is_election && !event.is_connection() && !event.is_dry_run();
        if let Some(object) =
            WrittenObject::of(event).filter(|object| is_counted && !REVIEW_GROUPS.contains(&&*object.group))
        {
            if self.writes.len() == MAX_WRITES {
                self.writes.pop_front();
            }
            let write = Write { mark, at: Instant::now(), caller: caller.clone(), sessions: sessions.to_vec(), object };
            self.writes.push_back(Arc::new(write));
        }
    }

    pub fn since(&self, mark: LogPosition) -> Vec<Arc<Write>> {
        self.writes
            .range(self.writes.partition_point(|write| write.mark <= mark)..)
            .cloned()
            .collect()
    }
}

impl WrittenObject {
    pub(super) fn of(event: &AuditEvent) -> Option<Self> {
        let object = event.object_ref.as_ref()?;
        Some(Self {
            group: truncated(&object.api_group),
            version: truncated(&object.api_version),
            resource: truncated(&object.resource),
            namespace: event.namespace().filter(|_| object.resource != "namespaces"),
            name: object.name.as_deref().map(truncated),
        })
    }

    pub fn path(&self) -> String {
        let root = if self.group.is_empty() { "/api".to_owned() } else { Resource::item_in("/apis", &self.group) };
        let namespace = self.namespace.iter().flat_map(|namespace| ["namespaces", namespace]);
        let parts = [&*self.version]
            .into_iter()
            .chain(namespace)
            .chain([&*self.resource])
            .chain(self.name.as_deref());
        parts.fold(root, |path, part| Resource::item_in(&path, part))
    }
}

/// Leaves out the names that are others on each run.
impl fmt::Display for WrittenObject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.resource)?;
        self.name
            .iter()
            .filter(|name| !has_random_part(name))
            .try_for_each(|name| write!(f, "/{name}"))?;
        self.namespace
            .iter()
            .filter(|name| !has_random_part(name))
            .try_for_each(|name| write!(f, " in {name}"))
    }
}
