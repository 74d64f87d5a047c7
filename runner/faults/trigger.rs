//! Which write or change sets a fault off.

use super::{Change, ObjectName, Traffic};
use crate::model::{Injection, InjectionKind, WriteVerb};

/// A controller may write its objects in another order on each run. Counting them all would then hit some twice and
/// others never, so where clean runs agree on a name, only what happens to that object is counted.
#[derive(Debug, Clone)]
pub struct Trigger {
    pub fault: Injection,
    object: Option<ObjectName>,
    /// How many more are to pass before the one that it names.
    earlier: usize,
}

impl Trigger {
    pub(super) fn of(fault: &Injection, clean: [&Traffic; 2]) -> Self {
        let earlier = usize::try_from(fault.occurrence.get() - 1).unwrap_or(usize::MAX);
        let [first, second] = clean.map(|traffic| {
            let all = if fault.kind == InjectionKind::Expire { &traffic.events } else { &traffic.writes };
            let is_alike = |change: &&Change| (change.verb, &change.resource) == (fault.verb, &fault.resource);
            Vec::from_iter(all.iter().filter(is_alike).map(|change| &change.object))
        });
        let by_name = first.get(earlier).filter(|object| !object.is_generated()).and_then(|object| {
            let own = first.iter().take(earlier).filter(|other| *other == object).count();
            (second.iter().filter(|other| *other == object).count() > own).then(|| ((*object).clone(), own))
        });
        let (object, own) = by_name.unzip();
        Self { fault: fault.clone(), object, earlier: own.unwrap_or(earlier) }
    }

    /// Whether this is the one, if it changes something.
    pub fn is_due(&self, verb: WriteVerb, resource: &str, object: &ObjectName) -> bool {
        self.earlier == 0 && self.counts(verb, resource, object)
    }

    /// As [`Self::is_due`], before the server has seen the write. A create in YAML or CBOR does not tell its name by then.
    pub fn may_be_due(&self, verb: WriteVerb, resource: &str, object: &ObjectName) -> bool {
        let is_unnamed = verb == WriteVerb::Create && object.name == "*";
        self.is_due(verb, resource, self.object.as_ref().filter(|_| is_unnamed).unwrap_or(object))
    }

    /// Gives whether this was the one.
    pub fn note(&mut self, Change { verb, resource, object, .. }: &Change) -> bool {
        let (counts, earlier) = (self.counts(*verb, resource, object), self.earlier);
        self.earlier = earlier.saturating_sub(counts.into());
        counts && earlier == 0
    }

    fn counts(&self, verb: WriteVerb, resource: &str, object: &ObjectName) -> bool {
        (self.fault.verb, self.fault.resource.as_str()) == (verb, resource)
            && self.object.as_ref().is_none_or(|own| own == object)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::InjectionSpec;

    /// Each run is the names of the objects that it updates.
    fn hit(occurrence: u8, runs: [&str; 3]) -> Option<usize> {
        let [first, second, faulty] = runs.map(|names| {
            let writes = Vec::from_iter(names.split(' ').map(|name| format!("update {name} 1")));
            Traffic::of(&Vec::from_iter(writes.iter().map(String::as_str)))
        });
        let fault = format!("crash:update:pods:{occurrence}").parse::<InjectionSpec>().unwrap().0;
        let mut trigger = Trigger::of(&fault, [&first, &second]);
        faulty.writes.iter().position(|write| trigger.note(write))
    }

    #[test]
    fn a_fault_follows_its_object_when_the_order_changes() {
        let runs = ["a b a c", "c a a b", "b c a a"];
        assert_eq!([1, 2, 3, 4, 5].map(|occurrence| hit(occurrence, runs)), [Some(2), Some(0), Some(3), Some(1), None]);
    }

    #[test]
    fn a_create_with_no_name_yet_may_be_due_and_the_delete_of_a_collection_is_not() {
        let clean = Traffic::of(&["create a 1", "create b 2", "delete * 3", "delete b 4"]);
        let trigger = |spec: &str| Trigger::of(&spec.parse::<InjectionSpec>().unwrap().0, [&clean; 2]);
        let objects = ["a", "b", "b-*", "*"].map(|name| ObjectName::new("pods", None, name, None));
        let ask = |spec, question: fn(&Trigger, WriteVerb, &str, &ObjectName) -> bool| {
            let trigger = trigger(spec);
            objects.each_ref().map(|object| question(&trigger, trigger.fault.verb, "pods", object))
        };
        assert_eq!(ask("throttle:create:pods:2", Trigger::may_be_due), [false, true, false, true]);
        assert_eq!(ask("throttle:create:pods:2", Trigger::is_due), [false, true, false, false]);
        assert_eq!(ask("throttle:delete:pods:2", Trigger::may_be_due), [false, true, false, false]);
    }

    #[test]
    fn names_that_differ_between_runs_are_counted_together() {
        assert_eq!(hit(2, ["a x1", "a x2", "a x3"]), Some(1));
        assert_eq!(hit(2, ["a x-*", "a x-*", "x-* a"]), Some(1));
    }
}
