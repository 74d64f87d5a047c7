//! Which objects a process writes again and again. No I/O.

use std::{cmp::Reverse, sync::Arc, time::Duration};

use itertools::Itertools;

use super::{Write, WrittenObject};
use crate::{
    host::Instant,
    results::{HotLoop, ProcessWrites},
};

/// A rate is taken over this time at most.
const WINDOW: Duration = Duration::from_secs(10);
const LOOP_WRITES: usize = 10;
/// Shorter bursts, and those that ended longer ago, are ordinary work.
pub const LOOP_TIME: Duration = Duration::from_millis(1500);

/// The recent writes to one object.
pub struct Rewrites {
    pub object: WrittenObject,
    count: usize,
    first: Instant,
    last: Instant,
}

impl Rewrites {
    /// For the object that was written most. Events come last, since they only accompany other work. Objects that are
    /// each written once count together, by their resource.
    pub fn busiest<'a>(writes: impl IntoIterator<Item = &'a Arc<Write>>, now: Instant) -> Option<Self> {
        let recent = writes.into_iter().filter(|write| now - write.at <= WINDOW).collect_vec();
        let counts = recent.iter().counts_by(|write| &write.object);
        let key = |write: &&Arc<Write>| match counts.get(&write.object) {
            Some(1) => WrittenObject { name: None, ..write.object.clone() },
            _ => write.object.clone(),
        };
        let all = recent.iter().copied().into_group_map_by(key).into_iter().filter_map(|(object, writes)| {
            Some(Self { object, count: writes.len(), first: writes.first()?.at, last: writes.last()?.at })
        });
        let all = all.collect_vec();
        let most = all.iter().map(|one| one.count).max()?;
        // Of objects that are written about as often, the same one is named on every run.
        let rank = |one: &Self| (Reverse(one.count * 4 >= most), one.object.resource == "events", one.object.clone());
        all.into_iter().min_by_key(rank)
    }

    pub fn as_loop(&self) -> HotLoop {
        let time = (self.last - self.first).as_secs_f64();
        let per_second = if time > 0.0 { (self.count - 1) as f64 / time } else { 0.0 };
        HotLoop { object: self.object.to_string(), per_minute: (per_second * 60.0).round() as u64 }
    }
}

/// Each process's `writes`, with the loop that it is still in.
pub fn summarize(processes: &[&str], writes: &[Arc<Write>], now: Instant) -> Vec<ProcessWrites> {
    let of = |process: &&str| {
        let own = writes.iter().filter(|write| write.caller.processes().contains(process)).collect_vec();
        let is_loop = |one: &Rewrites| {
            one.count >= LOOP_WRITES && one.last - one.first >= LOOP_TIME && now - one.last < LOOP_TIME
        };
        let hot_loop = Rewrites::busiest(own.iter().copied(), now).filter(is_loop).map(|one| one.as_loop());
        ProcessWrites { process: (*process).to_owned(), count: own.len(), hot_loop }
    };
    processes.iter().unique().map(of).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::results::Caller;

    /// Each write is `RESOURCE/NAME` and its time in tenths of a second. It is now 5 seconds.
    fn hot_loop(writes: impl IntoIterator<Item = (String, u64)>) -> Option<(String, u64)> {
        let start = Instant::now();
        let write = |(what, tenths): (String, u64)| {
            let (resource, name) = what.split_once('/').unwrap();
            let (group, version, namespace) = (String::new(), "v1".into(), Some("km-bcdfghjklm".into()));
            let object =
                WrittenObject { group, version, resource: resource.into(), namespace, name: Some(name.into()) };
            let caller = Caller { process: Some("op".into()), user: None };
            let at = start + Duration::from_millis(100 * tenths);
            Arc::new(Write { mark: Default::default(), at, caller, sessions: Vec::new(), object })
        };
        let summary = summarize(&["op"], &writes.into_iter().map(write).collect_vec(), start + Duration::from_secs(5));
        summary[0].hot_loop.clone().map(|found| (found.object, found.per_minute))
    }

    #[test]
    fn a_loop_is_many_writes_that_last_and_go_on() {
        let to = |what: &str, times: std::ops::Range<u64>| times.map(|at| (what.to_owned(), at)).collect_vec();
        assert_eq!(hot_loop(to("pods/a", 0..50)), Some(("pods/a".into(), 600)));
        assert_eq!([hot_loop(to("pods/a", 0..30)), hot_loop(to("pods/a", 38..50))], [None, None]);
        assert_eq!(hot_loop([to("events/a", 0..50), to("pods/a", 20..50)].concat()).unwrap().0, "pods/a");
        assert_eq!(hot_loop((0..50).map(|at| (format!("pods/a{at}"), at))).unwrap().0, "pods");
    }
}
