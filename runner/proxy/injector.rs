//! Records what the processes on one cluster do, and decides when the one fault fires. No I/O.

use std::{collections::HashSet, time::Duration};

use parking_lot::Mutex;

use super::{
    request::{Target, Write},
    wire::Metadata,
};
use crate::{
    faults::{Change, Traffic, Trigger},
    host::Instant,
    model::{Injection, InjectionKind, WriteVerb},
};

/// Longer than the one second after which a client retries a 429 by itself.
const THROTTLE_TIME: Duration = Duration::from_millis(1200);
/// How long the watches show nothing, before they end.
const BLIND_TIME: Duration = Duration::from_secs(1);
/// A loop must not fill the memory.
const MAX_CHANGES: usize = 100_000;

#[derive(Default)]
pub struct Injector(Mutex<State>);

#[derive(Default)]
struct State {
    is_recording: bool,
    is_slow: bool,
    traffic: Traffic,
    /// The fault that is yet to fire.
    armed: Option<Trigger>,
    story: Option<String>,
    effect: Option<Effect>,
    /// The newest revision that any answer has shown.
    revision: u64,
    seen_events: HashSet<(String, Option<u64>, Option<String>)>,
    deleted: HashSet<String>,
    last_call: Option<Instant>,
    last_write: Option<Instant>,
}

/// What a fault that has fired goes on doing.
enum Effect {
    Throttle {
        until: Instant,
    },
    /// Watches of the resource can no longer start from before `revision`.
    Expire {
        at: Instant,
        resource: String,
        revision: u64,
    },
    /// The state to show after the restart, and whether a list has been shown it.
    Stale {
        revision: u64,
        is_lagging: bool,
        was_seen: bool,
        story: String,
    },
}

/// What is to happen to a write.
pub(super) struct Attempt {
    /// Set if this may be the write that the fault waits for.
    pub due: Option<InjectionKind>,
    known_revision: u64,
}

impl Injector {
    /// Until now the processes have only started, which is not the test's doing.
    pub fn begin(&self, fault: Option<Trigger>) {
        let mut state = self.0.lock();
        (state.is_recording, state.armed, state.last_write) = (true, fault, Some(Instant::now()));
    }

    /// While this is set, each write is answered late.
    pub fn set_slow(&self, is_slow: bool) {
        self.0.lock().is_slow = is_slow;
    }

    pub(super) fn is_slow(&self) -> bool {
        self.0.lock().is_slow
    }

    pub fn has_fired(&self) -> bool {
        let state = self.0.lock();
        state.story.is_some() || state.effect.is_some()
    }

    /// Makes [`Self::time_without_changes`] count from now.
    pub fn restart_quiet(&self) {
        self.0.lock().last_write = Some(Instant::now());
    }

    pub fn traffic(&self) -> Traffic {
        self.0.lock().traffic.clone()
    }

    /// What the fault did. `None` unless it has fired.
    pub fn story(&self) -> Option<String> {
        self.0.lock().story.clone()
    }

    /// The time since any call but those of leader election.
    pub fn time_without_calls(&self) -> Option<Duration> {
        self.0.lock().last_call.map(Instant::elapsed)
    }

    /// The time since the last write that changed something, or since the fault ended.
    pub fn time_without_changes(&self) -> Duration {
        let state = self.0.lock();
        let end = match state.effect {
            Some(Effect::Throttle { until: end } | Effect::Expire { at: end, .. }) => Some(end),
            _ => None,
        };
        state.last_write.max(end).map_or(Duration::MAX, Instant::elapsed)
    }

    /// Whether a `stale` fault has met its write, so that a restart can follow.
    pub fn has_old_state(&self) -> bool {
        matches!(self.0.lock().effect, Some(Effect::Stale { .. }))
    }

    /// While this is set, lists show the old state, and watches wait.
    pub fn set_lagging(&self, lags: bool) {
        let State { effect, traffic, last_write, .. } = &mut *self.0.lock();
        if let Some(Effect::Stale { is_lagging, .. }) = effect {
            (*is_lagging, *last_write) = (lags, Some(Instant::now()));
            traffic.stale_from.get_or_insert(traffic.writes.len());
        }
    }

    pub fn was_old_state_seen(&self) -> bool {
        matches!(self.0.lock().effect, Some(Effect::Stale { was_seen: true, .. }))
    }

    pub(super) fn is_lagging(&self) -> bool {
        matches!(self.0.lock().effect, Some(Effect::Stale { is_lagging: true, .. }))
    }

    /// For a list that accepts any state: the old revision to show it.
    pub(super) fn revision_for_list(&self) -> Option<u64> {
        let mut state = self.0.lock();
        state.traffic.accepts_stale = true;
        if let Some(Effect::Stale { revision, is_lagging: true, .. }) = state.effect { Some(revision) } else { None }
    }

    pub(super) fn note_old_state_seen(&self) {
        let State { effect, story: told, .. } = &mut *self.0.lock();
        if let Some(Effect::Stale { was_seen, story, .. }) = effect {
            (*was_seen, *told) = (true, Some(story.clone()));
        }
    }

    /// Gives whether the call is to be refused.
    pub(super) fn note_call(&self) -> bool {
        let mut state = self.0.lock();
        state.last_call = Some(Instant::now());
        matches!(state.effect, Some(Effect::Throttle { until }) if Instant::now() < until)
    }

    pub(super) fn armed_kind(&self) -> Option<InjectionKind> {
        self.0.lock().armed.as_ref().map(|armed| armed.fault.kind)
    }

    pub(super) fn attempt(&self, write: &Write) -> Attempt {
        let state = self.0.lock();
        let (Write { verb, target, .. }, unseen) = (write, Metadata::default());
        let due = state
            .armed
            .as_ref()
            .filter(|armed| armed.may_be_due(*verb, &target.resource, &target.object(&unseen)));
        let due = due.map(|armed| armed.fault.kind).filter(|kind| *kind != InjectionKind::Expire);
        Attempt { due, known_revision: state.revision.max(write.precondition.unwrap_or(0)) }
    }

    /// `object` is what a dry run of the write has shown.
    pub(super) fn is_due(&self, Write { verb, target, .. }: &Write, object: &Metadata) -> bool {
        let state = self.0.lock();
        state
            .armed
            .as_ref()
            .is_some_and(|armed| armed.is_due(*verb, &target.resource, &target.object(object)))
    }

    /// Records a write that succeeded. Gives whether it is the one that the fault names.
    pub(super) fn note_write(&self, write: &Write, attempt: &Attempt, answer: &Metadata, creates: bool) -> bool {
        let mut state = self.0.lock();
        let revision = answer.revision();
        state.revision = state.revision.max(revision.unwrap_or(0));
        let has_effect = match write.verb {
            WriteVerb::Delete => answer.uid.clone().is_none_or(|uid| state.deleted.insert(uid)),
            _ => answer.is_finalized() || revision.is_none_or(|revision| revision > attempt.known_revision),
        };
        if !has_effect || !state.is_recording {
            return false;
        }
        state.last_write = Some(Instant::now());
        let change =
            Change { creates, may_conflict: write.precondition.is_some(), ..change(write.verb, &write.target, answer) };
        let armed = state.armed.as_mut().filter(|armed| armed.fault.kind != InjectionKind::Expire);
        let is_the_one = armed.is_some_and(|armed| armed.note(&change));
        if state.traffic.writes.len() < MAX_CHANGES {
            state.traffic.writes.push(change);
        }
        is_the_one
    }

    /// `revision` is the cluster's before the write, for `stale`. Gives false if the fault has fired already.
    pub(super) fn fire(&self, write: &Write, answer: &Metadata, revision: u64) -> bool {
        let mut state = self.0.lock();
        let Some(Injection { kind, verb, .. }) = state.armed.take().map(|armed| armed.fault) else { return false };
        let part = write
            .target
            .resource
            .split_once('/')
            .map(|(_, part)| format!("the {part} of "))
            .unwrap_or_default();
        let what = format!("its {verb} of {part}{}", write.target.object(answer));
        state.last_write = Some(Instant::now());
        state.story = Some(match kind {
            InjectionKind::Crash => format!("killed after {what}"),
            InjectionKind::Lost => format!("the answer to {what} was lost"),
            InjectionKind::Conflict => format!("{what} got a 409"),
            InjectionKind::Throttle => {
                state.effect = Some(Effect::Throttle { until: Instant::now() + THROTTLE_TIME });
                format!("{what} got a 429, and every call a 503 for a second")
            }
            InjectionKind::Stale | InjectionKind::Expire => {
                let story = format!("restarted after the test, it first saw the cluster as it was before {what}");
                state.effect = Some(Effect::Stale { revision, is_lagging: false, was_seen: false, story });
                return true;
            }
        });
        true
    }

    /// Records a change that a watch is about to show.
    pub(super) fn note_event(&self, verb: WriteVerb, target: &Target, object: &Metadata) {
        let mut state = self.0.lock();
        let revision = object.revision();
        state.revision = state.revision.max(revision.unwrap_or(0));
        let is_recorded = state.is_recording && state.traffic.events.len() < MAX_CHANGES;
        if !is_recorded || !state.seen_events.insert((target.resource.clone(), revision, object.uid.clone())) {
            return;
        }
        let change = change(verb, target, object);
        let armed = state.armed.as_mut().filter(|armed| armed.fault.kind == InjectionKind::Expire);
        let is_the_one = armed.is_some_and(|armed| armed.note(&change));
        state.traffic.events.push(change);
        if is_the_one {
            let (at, resource) = (Instant::now() + BLIND_TIME, target.resource.clone());
            (state.armed, state.effect) =
                (None, Some(Effect::Expire { at, resource, revision: revision.unwrap_or(0) }));
            state.story =
                Some(format!("its watches missed the {verb} of {}, and ended with a 410", target.object(object)));
        }
    }

    /// When a watch ends that began at `opened`, from the revision `from`. Until then it shows nothing.
    pub(super) fn expiry(&self, target: &Target, opened: Instant, from: Option<u64>) -> Option<Instant> {
        let Some(Effect::Expire { at, resource, revision }) = &self.0.lock().effect else { return None };
        let is_too_old = *resource == target.resource && from.is_some_and(|from| (1..*revision).contains(&from));
        (opened < *at || is_too_old).then_some(*at)
    }
}

fn change(verb: WriteVerb, target: &Target, object: &Metadata) -> Change {
    let (resource, uid, revision) = (target.resource.clone(), object.uid.clone(), object.revision());
    Change { verb, resource, object: target.object(object), uid, revision, creates: false, may_conflict: false }
}
