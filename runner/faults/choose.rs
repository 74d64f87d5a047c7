//! Which faults to try on one test.

use std::{
    collections::{HashMap, HashSet},
    num::NonZero,
    time::Duration,
};

use itertools::Itertools;

use super::{Change, Traffic};
use crate::{
    matching::Ignore,
    model::{Injection, InjectionKind, WriteVerb},
};

/// Later writes of one verb to one object are taken for repeats.
const MOST_FOR_ONE_OBJECT: usize = 4;

#[derive(Debug, Clone)]
pub struct FaultOptions {
    pub kinds: Vec<InjectionKind>,
    /// Tried whether or not a clean run suggests them.
    pub named: Vec<Injection>,
    /// For each test and column.
    pub budget: usize,
    /// How long a controller has, after the test, to reach the clean end state.
    pub timeout: Duration,
    pub ignored: Vec<Ignore>,
}

pub struct Chosen {
    pub faults: Vec<Injection>,
    pub over_budget: Vec<Injection>,
}

impl FaultOptions {
    /// Outlasts the 30 seconds for which many controllers wait on a Pod that does not answer.
    pub const DEFAULT_TIMEOUT: Duration = Duration::from_secs(45);

    /// `marked` are the test's known failures, which are tried so that a fix shows.
    pub fn choose(&self, clean: [&Traffic; 2], marked: &[Injection]) -> Chosen {
        let [first, second] = clean.map(candidates);
        // What only one clean run did may never happen again.
        let in_both: HashSet<Injection> = second.into_iter().map(|(_, fault)| fault).collect();
        let found = first.into_iter().filter(|(_, fault)| in_both.contains(fault));
        let found = found
            .sorted_by_key(|(repeat, fault)| (*repeat, fault.verb != WriteVerb::Delete))
            .map(|(_, fault)| fault);
        // The kinds take turns, so that a small budget has some of each.
        let mut turns = HashMap::new();
        let turn = |fault: Injection| (*turns.entry(fault.kind).and_modify(|turn| *turn += 1).or_insert(0), fault);
        let found = found.map(turn).sorted_by_key(|(turn, fault)| (*turn, fault.kind)).map(|(_, fault)| fault);
        let wanted = marked.iter().cloned().chain(found).filter(|fault| self.kinds.contains(&fault.kind));
        let mut faults = self.named.iter().cloned().chain(wanted).unique().collect_vec();
        let over_budget = faults.split_off(self.budget.max(self.named.len()).min(faults.len()));
        Chosen { faults, over_budget }
    }
}

/// Each fault that could fire, with how many like it come earlier on the same object.
fn candidates(traffic: &Traffic) -> Vec<(usize, Injection)> {
    use InjectionKind::{Conflict, Crash, Expire, Lost, Stale, Throttle};
    let own: HashSet<_> = traffic.writes.iter().filter_map(|write| write.revision).collect();
    let deleted: HashSet<_> = traffic
        .writes
        .iter()
        .filter(|write| write.verb == WriteVerb::Delete)
        .map(|write| &write.uid)
        .collect();
    let for_write = |write: &Change| {
        let possible = [
            (Crash, true),
            (Lost, true),
            (Throttle, true),
            (Conflict, write.may_conflict),
            (Stale, traffic.accepts_stale),
        ];
        possible
            .into_iter()
            .filter(|(_, is_possible)| *is_possible)
            .map(|(kind, _)| kind)
            .collect()
    };
    let for_event = |event: &Change| {
        let is_own = event.revision.is_some_and(|revision| own.contains(&revision))
            || (event.verb == WriteVerb::Delete && deleted.contains(&event.uid));
        Vec::from_iter((!is_own).then_some(Expire))
    };
    [numbered(&traffic.writes, for_write), numbered(&traffic.events, for_event)].concat()
}

fn numbered(changes: &[Change], kinds_for: impl Fn(&Change) -> Vec<InjectionKind>) -> Vec<(usize, Injection)> {
    let (mut occurrences, mut repeats, mut all) = (HashMap::new(), HashMap::new(), Vec::new());
    for change @ Change { verb, resource, object, .. } in changes {
        let count = occurrences
            .entry((verb, resource))
            .and_modify(|count: &mut NonZero<u32>| *count = count.saturating_add(1));
        let occurrence = *count.or_insert(NonZero::<u32>::MIN);
        for kind in kinds_for(change) {
            let repeat = *repeats.entry((kind, verb, resource, object)).and_modify(|count| *count += 1).or_insert(0);
            let fault = Injection { kind, verb: *verb, resource: resource.clone(), occurrence };
            all.extend((repeat < MOST_FOR_ONE_OBJECT).then_some((repeat, fault)));
        }
    }
    all
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::InjectionSpec;

    fn chosen(kinds: &[InjectionKind], budget: usize, clean: [&Traffic; 2], marked: &[&str]) -> [String; 2] {
        let marked = marked.iter().map(|text| text.parse::<InjectionSpec>().unwrap().0).collect_vec();
        let Chosen { faults, over_budget } = FaultOptions {
            kinds: kinds.to_vec(),
            named: Vec::new(),
            budget,
            timeout: Duration::ZERO,
            ignored: Vec::new(),
        }
        .choose(clean, &marked);
        [faults, over_budget].map(|all| all.iter().join(" "))
    }

    #[test]
    fn deletions_come_first_and_repeats_last_and_the_budget_keeps_what_it_left_out() {
        let first = Traffic::of(&["update a 1", "update a 1", "create b 2", "delete b 2", "create c 3"]);
        let second = Traffic::of(&["update a 1", "update a 1", "create b 2", "delete b 2"]);
        let expected =
            ["crash:patch:nodes:1 crash:delete:pods:1 crash:update:pods:1", "crash:create:pods:1 crash:update:pods:2"];
        assert_eq!(
            chosen(&[InjectionKind::Crash], 3, [&first, &second], &["crash:patch:nodes", "lost:patch:nodes"]),
            expected
        );
    }

    #[test]
    fn only_what_a_real_cluster_could_do_is_chosen() {
        let mut traffic = Traffic::of(&["create a 1", "update a 1", "delete a 1"]);
        traffic.events = Traffic::of(&["delete a 1", "delete b 2"]).writes;
        let kinds = [InjectionKind::Conflict, InjectionKind::Stale, InjectionKind::Expire];
        assert_eq!(chosen(&kinds, 9, [&traffic; 2], &[])[0], "expire:delete:pods:2 conflict:update:pods:1");
        traffic.accepts_stale = true;
        assert_eq!(chosen(&kinds, 9, [&traffic; 2], &[])[0].matches("stale").count(), 3);
    }
}
