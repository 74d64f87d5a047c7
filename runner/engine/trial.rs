//! One run of a test under `--faults`: the test itself, and then the wait for its end state.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use futures::future::try_join_all;
use parking_lot::Mutex;
use serde_json::Value;

use crate::{
    api::{Api, KindFilter, Request, StoredKind},
    faults::{Baseline, EndState, Observation, is_compared},
    host::Instant,
    model::{Fault, Injection, InjectionKind, Place},
    results::first_few,
    session::{Failure, FaultRig, NotPassed, RowResult, Session, StepError},
    suite::Body,
};

const POLL: Duration = Duration::from_millis(20);
const READ_INTERVAL: Duration = Duration::from_millis(250);
/// With no call for this long, a process has nothing in its queue.
const IDLE: Duration = Duration::from_millis(400);
/// Longer than a client's first pause after an error or a 410.
const QUIET: Duration = Duration::from_secs(2);
/// Some controllers never rest.
const BUSY_LIMIT: Duration = Duration::from_secs(5);
const START_LIMIT: Duration = Duration::from_secs(60);

pub(super) struct Trial {
    pub body: Arc<dyn Body>,
    pub aim: Aim,
    pub seen: Arc<Mutex<Seen>>,
}

pub(super) enum Aim {
    Clean {
        /// The end state is read no sooner than this after the test.
        wait: Duration,
        /// Each write is answered late.
        is_slow: bool,
    },
    Inject {
        fault: Injection,
        baseline: Arc<Baseline>,
        timeout: Duration,
    },
}

#[derive(Default)]
pub(super) struct Seen {
    /// `None` unless the test's own steps passed.
    pub observation: Option<Observation>,
    /// What the fault did. `None` unless it fired.
    pub story: Option<String>,
}

#[async_trait]
impl Body for Trial {
    async fn run(&self, name: &str, session: &mut Session) -> Result<Vec<RowResult>, NotPassed> {
        let testbed = session.testbed.clone();
        let rig = testbed.rig().ok_or_else(|| Fault::bug("a trial has no proxy"))?;
        let began = Instant::now();
        let outcome = tokio::select! {
            outcome = self.test_and_compare(name, session, rig) => outcome,
            Err(error) = rig.keep_running(&testbed) => Err(match error {
                StepError::Fault(fault) => fault.into(),
                _ => Fault::exited("a process could not be started again").into(),
            }),
        };
        self.seen.lock().story = rig.injector.story();
        Ok(vec![RowResult::new(name, outcome, began.elapsed())])
    }

    fn runs_commands(&self) -> bool {
        self.body.runs_commands()
    }
}

impl Trial {
    async fn test_and_compare(&self, name: &str, session: &mut Session, rig: &FaultRig) -> Result<(), NotPassed> {
        let injector = &rig.injector;
        until(BUSY_LIMIT, || rig.proxies().is_empty() || (!is_restarting(rig) && is_idle(rig))).await;
        injector.set_slow(matches!(self.aim, Aim::Clean { is_slow: true, .. }));
        injector.begin(match &self.aim {
            Aim::Clean { .. } => None,
            Aim::Inject { fault, baseline, .. } => Some(baseline.trigger(fault)),
        });
        self.body.run(name, session).await?.into_iter().try_for_each(|row| row.outcome)?;
        injector.restart_quiet();

        let kinds = session.api().stored_kinds(KindFilter::All).await?.items;
        let cluster =
            Reader { api: session.api(), kinds: kinds.into_iter().filter(|kind| is_compared(&kind.plural)).collect() };
        let state = match &self.aim {
            Aim::Clean { wait, is_slow } => {
                // All of `wait` is at full speed, or work that is only unfinished would excuse a fault.
                until(BUSY_LIMIT, || !is_slow || injector.time_without_changes() >= QUIET).await;
                injector.set_slow(false);
                tokio::time::sleep(*wait).await;
                until(BUSY_LIMIT, || injector.time_without_changes() >= QUIET).await;
                cluster.read().await?
            }
            Aim::Inject { fault, baseline, timeout } => {
                until(BUSY_LIMIT, || injector.has_fired() || injector.time_without_changes() >= QUIET).await;
                if !injector.has_fired() {
                    return Ok(());
                }
                let mut state = cluster.read_recovered(rig, fault.kind, baseline, *timeout).await?;
                if injector.has_old_state() {
                    show_old_state(rig).await;
                    state = cluster.read_recovered(rig, fault.kind, baseline, *timeout).await?;
                }
                state
            }
        };
        let observation = Observation { traffic: injector.traffic(), state };
        let differences = match &self.aim {
            Aim::Clean { .. } => Vec::new(),
            Aim::Inject { baseline, .. } => baseline.differences(&observation),
        };
        if let Some(death) = session.processes.death() {
            return Err(death.at(&Place::whole("")));
        }
        self.seen.lock().observation = Some(observation);
        if differences.is_empty() { Ok(()) } else { Err(failed(&first_few(&differences, ";\n"))) }
    }
}

struct Reader<'a> {
    api: &'a Api,
    kinds: Vec<StoredKind>,
}

impl Reader<'_> {
    async fn read(&self) -> Result<EndState, Fault> {
        let list = |kind: &StoredKind| {
            self.api
                .list::<Value>(Request { is_private: true, ..Request::get(kind.collection(None)) })
        };
        let mut state = EndState::default();
        for (kind, objects) in self.kinds.iter().zip(try_join_all(self.kinds.iter().map(list)).await?) {
            objects.into_iter().for_each(|object| state.add(&kind.kind, object));
        }
        Ok(state)
    }

    /// The first state that is as after a clean run while the processes rest, or else the state after `timeout`.
    async fn read_recovered(
        &self,
        rig: &FaultRig,
        kind: InjectionKind,
        baseline: &Baseline,
        timeout: Duration,
    ) -> Result<EndState, NotPassed> {
        // These two leave the state as it should be, and the harm comes when the process tries again.
        let may_act_late = matches!(kind, InjectionKind::Lost | InjectionKind::Expire);
        let is_at_rest = || match rig.injector.time_without_changes() {
            time if time >= QUIET => true,
            time => time >= IDLE && !may_act_late && is_idle(rig),
        };
        until(START_LIMIT, || !is_restarting(rig)).await;
        if is_restarting(rig) {
            return Err(failed("a minute after its restart, it has not resumed its calls, its watches and its Lease"));
        }
        let began = Instant::now();
        loop {
            until(BUSY_LIMIT.saturating_sub(began.elapsed()), is_at_rest).await;
            let state = self.read().await?;
            if began.elapsed() >= timeout || baseline.state_differences(&state).is_empty() {
                return Ok(state);
            }
            tokio::time::sleep(READ_INTERVAL).await;
        }
    }
}

/// Restarts the processes against the state before the fault's write, and lets that catch up once they have acted on it.
async fn show_old_state(rig: &FaultRig) {
    let injector = &rig.injector;
    injector.set_lagging(true);
    rig.proxies().iter().for_each(|proxy| proxy.ask_for_crash());
    until(START_LIMIT, || !is_restarting(rig)).await;
    until(BUSY_LIMIT, || injector.was_old_state_seen() && is_idle(rig) && injector.time_without_changes() >= IDLE)
        .await;
    injector.set_lagging(false);
}

/// No step is to blame, so it has no place.
fn failed(message: &str) -> NotPassed {
    Failure::new(message).at(&Place::whole(""))
}

fn is_restarting(rig: &FaultRig) -> bool {
    rig.proxies().iter().any(|proxy| proxy.is_restarting())
}

fn is_idle(rig: &FaultRig) -> bool {
    rig.injector.time_without_calls().is_some_and(|time| time >= IDLE)
}

async fn until(limit: Duration, is_done: impl Fn() -> bool) {
    let began = Instant::now();
    while !is_done() && began.elapsed() < limit {
        tokio::time::sleep(POLL).await;
    }
}
