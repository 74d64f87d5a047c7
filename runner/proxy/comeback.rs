//! Whether a process that was started again is back at work. No I/O.

use std::collections::BTreeSet;

use super::request::Intent;

/// A process that asks this often for its lock and does not get it is standing by.
const MOST_LOCK_READS: u8 = 3;

/// It must do again what it has done before.
#[derive(Default)]
pub(super) struct Comeback {
    /// The paths of the locks that it has written.
    pub locks: BTreeSet<String>,
    ever: Progress,
    since_start: Progress,
    lock_reads: u8,
}

#[derive(Default, PartialEq)]
struct Progress {
    has_called: bool,
    has_watched: bool,
    has_lock: bool,
}

impl Comeback {
    pub fn restart(&mut self) {
        (self.since_start, self.lock_reads) = Default::default();
    }

    /// For a call that the server has answered.
    pub fn note(&mut self, intent: &Intent, is_success: bool) {
        let lock = if let Intent::Election(path) = intent { path.clone().filter(|_| is_success) } else { None };
        for progress in [&mut self.ever, &mut self.since_start] {
            progress.has_called = true;
            progress.has_watched |= is_success && matches!(intent, Intent::Watch(..));
            progress.has_lock |= lock.is_some();
        }
        self.lock_reads = self.lock_reads.saturating_add(matches!(intent, Intent::Election(None)).into());
        self.locks.extend(lock);
    }

    pub fn is_done(&self) -> bool {
        self.since_start == self.ever || self.lock_reads >= MOST_LOCK_READS
    }
}

#[cfg(test)]
mod tests {
    use http::Method;

    use super::*;

    #[test]
    fn a_first_call_is_not_enough_for_a_process_that_had_a_watch_and_a_lease() {
        let lease = "/apis/coordination.k8s.io/v1/namespaces/a/leases/b";
        let calls = [(Method::GET, "/version"), (Method::PUT, lease), (Method::GET, "/api/v1/pods?watch=true")];
        let calls = calls.map(|(method, path)| Intent::of(&method, &path.parse().unwrap(), b""));
        let mut comeback = Comeback::default();
        assert!(comeback.is_done());
        calls.iter().for_each(|call| comeback.note(call, true));
        comeback.restart();
        let after = calls.each_ref().map(|call| {
            comeback.note(call, true);
            comeback.is_done()
        });
        assert_eq!(after, [false, false, true]);
    }
}
