//! What the started processes did and saw during one run of a test.

use std::collections::HashSet;

use super::ObjectName;
use crate::model::WriteVerb;

#[derive(Debug, Clone, Default)]
pub struct Traffic {
    /// The writes that changed something, without Events and leader election.
    pub writes: Vec<Change>,
    /// The changes that watches showed, each once.
    pub events: Vec<Change>,
    /// Whether a process lists in a way that lets the server answer with an older state.
    pub accepts_stale: bool,
    /// For a `stale` fault: how many of `writes` came before the restart.
    pub stale_from: Option<usize>,
}

#[derive(Debug, Clone)]
pub struct Change {
    pub verb: WriteVerb,
    /// With any subresource.
    pub resource: String,
    pub object: ObjectName,
    pub uid: Option<String>,
    pub revision: Option<u64>,
    /// An apply or an update may create an object too.
    pub creates: bool,
    /// The request had a resourceVersion.
    pub may_conflict: bool,
}

impl Traffic {
    /// Each creation and deletion. A controller that sees an old state cannot help making objects for it, and then
    /// removing them again, so after such a restart only its deletions of older objects count.
    pub(super) fn creations_and_deletions(&self) -> impl Iterator<Item = (WriteVerb, &ObjectName)> {
        let (before, after) = self.writes.split_at(self.stale_from.unwrap_or(usize::MAX).min(self.writes.len()));
        let passing: HashSet<_> = after.iter().filter(|write| write.creates).map(|write| &write.uid).collect();
        let counted = before.iter().chain(after.iter().filter(move |write| !passing.contains(&write.uid)));
        counted.filter_map(|write| match write.verb {
            _ if write.creates => Some((WriteVerb::Create, &write.object)),
            // With no uid it was a whole collection, which may have been empty.
            WriteVerb::Delete if write.uid.is_some() => Some((WriteVerb::Delete, &write.object)),
            _ => None,
        })
    }
}

#[cfg(test)]
impl Traffic {
    /// Each write is `VERB NAME UID`, to a Pod. `stale` marks the restart.
    pub(super) fn of(writes: &[&str]) -> Self {
        let change = |text: &&str| {
            let [verb, name, uid] = text.split(' ').collect::<Vec<_>>()[..] else { return None };
            let verb: WriteVerb = serde_json::from_value(verb.into()).unwrap();
            let (object, uid) = (ObjectName::new("pods", None, name, None), Some(uid.to_owned()));
            let (creates, may_conflict) = (verb == WriteVerb::Create, verb == WriteVerb::Update);
            Some(Change { verb, resource: "pods".into(), object, uid, revision: None, creates, may_conflict })
        };
        let stale_from = writes.iter().position(|text| *text == "stale");
        Self { writes: writes.iter().filter_map(change).collect(), stale_from, ..Self::default() }
    }
}
