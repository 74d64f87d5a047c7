//! Tells a cluster's faults from a test's outcomes. A server that dies is seen at once; one that hangs is not.

use std::time::Duration;

use futures::FutureExt;
use http::StatusCode;
use parking_lot::Mutex;
use tokio::time::sleep;

use crate::{
    binaries::Program,
    host::SERVER_TIMEOUT,
    host::{Instant, log_tail, timeout},
    model::Fault,
    session::Testbed,
};

const PROBE_INTERVAL: Duration = Duration::from_secs(1);
/// A shorter stall is never blamed for a time-out.
const SHORTEST_STALL: Duration = Duration::from_secs(1);
/// A stall this long is blamed for any time-out that it overlaps.
const LONG_STALL: Duration = Duration::from_secs(5);
/// A process is seen to have died a moment after its connections are seen to close.
const DEATH_DELAY: Duration = Duration::from_millis(250);

#[derive(Default)]
pub(super) struct Health {
    stalls: Mutex<Vec<Stall>>,
    /// When the last check that found the controllers working began.
    controllers_checked: tokio::sync::Mutex<Option<Instant>>,
}

/// A time for which the server kept the runner waiting.
struct Stall {
    length: Duration,
    end: Instant,
}

struct FailedProbe {
    cause: String,
    /// The server gave no answer at all, and was not being restarted.
    is_hung: bool,
}

impl Health {
    /// Resolves if the cluster dies or hangs.
    pub async fn lost(&self, testbed: &Testbed) -> Fault {
        let hung = async {
            loop {
                sleep(PROBE_INTERVAL).await;
                // A refusal may be transient. Whether it matters is settled after each test.
                if let Err(FailedProbe { cause, is_hung: true }) = self.probe(testbed).await {
                    return unhealthy(testbed, &cause);
                }
            }
        };
        tokio::select! {
            biased;
            fault = testbed.cluster.wait_for_exit() => fault,
            fault = hung => fault,
        }
    }

    /// An outcome counts only if the cluster is still healthy after it: a dying etcd makes a healthy apiserver answer
    /// 500. `waited` is set if the test timed out. Gives a fault for that test alone if a stall of the server is to
    /// blame.
    pub async fn confirm(
        &self,
        testbed: &Testbed,
        waited: Option<Duration>,
        relies_on_controllers: bool,
    ) -> Result<Option<Fault>, Fault> {
        let ended = Instant::now();
        if let Err(FailedProbe { cause, .. }) = self.probe(testbed).await {
            let death = timeout(DEATH_DELAY, testbed.cluster.wait_for_exit()).await;
            return Err(death.unwrap_or_else(|_| unhealthy(testbed, &cause)));
        }
        let has_own_controllers = testbed.capabilities.has_controllers() && !testbed.capabilities.is_shared();
        if has_own_controllers && (waited.is_some() || relies_on_controllers) {
            self.check_controllers(testbed, ended).await?;
        }
        if let Some(death) = testbed.cluster.wait_for_exit().now_or_never() {
            return Err(death);
        }
        let stalls = self.stalls.lock();
        let Some(stall) = waited.and_then(|waited| stall_to_blame(&stalls, ended, waited)) else { return Ok(None) };
        Ok(Some(unhealthy(testbed, &format!("it paused for {:.0} s, and a step ran out of time", stall.as_secs_f64()))))
    }

    /// Sends a read that reaches etcd.
    async fn probe(&self, testbed: &Testbed) -> Result<(), FailedProbe> {
        let began = Instant::now();
        let epoch = testbed.epoch();
        let answer = timeout(SERVER_TIMEOUT.get(), testbed.api().get("/api/v1/namespaces/kube-system")).await;
        let stall = Stall { length: began.elapsed(), end: Instant::now() };
        let stayed_up = epoch.is_some() && epoch == testbed.epoch();
        if stall.length >= SHORTEST_STALL && stayed_up {
            self.stalls.lock().push(stall);
        }
        let (cause, is_hung) = match answer {
            Ok(Ok(response)) if response.is_success() || response.status == StatusCode::FORBIDDEN => return Ok(()),
            Ok(Ok(response)) => (response.to_string(), false),
            Ok(Err(fault)) => (fault.message, false),
            Err(_) => (format!("no answer in {} s", SERVER_TIMEOUT.get().as_secs()), stayed_up),
        };
        Err(FailedProbe { cause, is_hung })
    }

    /// Tests that end together share one check.
    async fn check_controllers(&self, testbed: &Testbed, since: Instant) -> Result<(), Fault> {
        let mut checked = self.controllers_checked.lock().await;
        if checked.is_none_or(|checked| checked < since) {
            let began = Instant::now();
            expect_action(testbed, Program::KubeControllerManager, testbed.until_controllers_act()).await??;
            if testbed.capabilities.simulates_nodes() {
                expect_action(testbed, Program::KubeScheduler, testbed.until_scheduler_acts()).await??;
            }
            *checked = Some(began);
        }
        Ok(())
    }
}

async fn expect_action<T>(testbed: &Testbed, program: Program, action: impl Future<Output = T>) -> Result<T, Fault> {
    let hung = Fault::timeout(format!("{program} did nothing for {} s", SERVER_TIMEOUT.get().as_secs()));
    timeout(SERVER_TIMEOUT.get(), action)
        .await
        .map_err(|_| hung.with_log(log_of(testbed, program)))
}

/// Blames the server if it stalled for at least half of the time that the step waited.
fn stall_to_blame(stalls: &[Stall], ended: Instant, waited: Duration) -> Option<Duration> {
    let during_the_wait = stalls.iter().filter(|stall| stall.end + waited > ended);
    let longest = during_the_wait.map(|stall| stall.length).max()?;
    (longest >= (waited / 2).clamp(SHORTEST_STALL, LONG_STALL)).then_some(longest)
}

fn unhealthy(testbed: &Testbed, cause: &str) -> Fault {
    Fault::timeout(format!("the cluster stopped working: {cause}")).with_log(log_of(testbed, Program::KubeApiserver))
}

fn log_of(testbed: &Testbed, program: Program) -> Option<String> {
    log_tail(&testbed.cluster.logs.as_ref()?.join(format!("{program}.log")))
}

#[cfg(test)]
mod tests {
    use super::*;
    #[test]
    fn a_stall_is_blamed_if_it_took_much_of_the_wait() {
        let start = Instant::now();
        let ended = start + Duration::from_secs(3600);
        let blamed = |length, seconds_ago: u64, waited| {
            let stall =
                Stall { length: Duration::from_secs(length), end: start + Duration::from_secs(3600 - seconds_ago) };
            stall_to_blame(&[stall], ended, Duration::from_secs(waited)).is_some()
        };
        assert!(blamed(2, 0, 4) && blamed(5, 100, 300));
        assert!(!blamed(2, 0, 8) && !blamed(4, 100, 300), "too short");
        assert!(!blamed(20, 10, 8), "over before the wait began");
    }
}
