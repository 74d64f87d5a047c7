//! Tells a cluster's faults from a test's outcomes. A server that dies is seen at once; one that hangs is not.

use std::time::Duration;

use futures::FutureExt;
use http::StatusCode;
use parking_lot::Mutex;
use tokio::time::sleep;

use crate::{
    binaries::Program,
    host::{Instant, log_tail, timeout},
    model::Fault,
    session::Testbed,
};

/// For the runner's own requests. A server that takes longer counts as hung.
pub(super) const REQUEST_LIMIT: Duration = Duration::from_secs(30);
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

enum Reply {
    Healthy,
    Unhealthy(String),
    Silent,
}

impl Health {
    /// Resolves if the cluster dies or hangs.
    pub async fn lost(&self, testbed: &Testbed) -> Fault {
        let hung = async {
            loop {
                sleep(PROBE_INTERVAL).await;
                let restarts = testbed.restarts();
                // A refusal may be transient. Whether it matters is settled after each test.
                if matches!(self.probe(testbed).await, Reply::Silent)
                    && restarts.is_some()
                    && restarts == testbed.restarts()
                {
                    return unhealthy(testbed, &no_answer());
                }
            }
        };
        tokio::select! {
            biased;
            fault = testbed.cluster.died() => fault,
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
        let trouble = match self.probe(testbed).await {
            Reply::Healthy => None,
            Reply::Unhealthy(cause) => Some(cause),
            Reply::Silent => Some(no_answer()),
        };
        if let Some(cause) = trouble {
            let death = timeout(DEATH_DELAY, testbed.cluster.died()).await;
            return Err(death.unwrap_or_else(|_| unhealthy(testbed, &cause)));
        }
        let has_own_controllers = testbed.capabilities.has_controllers() && !testbed.capabilities.is_shared();
        if has_own_controllers && (waited.is_some() || relies_on_controllers) {
            self.check_controllers(testbed, ended).await?;
        }
        if let Some(death) = testbed.cluster.died().now_or_never() {
            return Err(death);
        }
        let stalls = self.stalls.lock();
        let Some(stall) = waited.and_then(|waited| stall_to_blame(&stalls, ended, waited)) else { return Ok(None) };
        Ok(Some(unhealthy(testbed, &format!("it paused for {:.0} s, and a step ran out of time", stall.as_secs_f64()))))
    }

    /// A read that reaches etcd.
    async fn probe(&self, testbed: &Testbed) -> Reply {
        let began = Instant::now();
        let restarts = testbed.restarts();
        let answer = timeout(REQUEST_LIMIT, testbed.api().get("/api/v1/namespaces/kube-system")).await;
        let stall = Stall { length: began.elapsed(), end: Instant::now() };
        if stall.length >= SHORTEST_STALL && restarts.is_some() && restarts == testbed.restarts() {
            self.stalls.lock().push(stall);
        }
        match answer {
            Ok(Ok(response)) if response.is_success() || response.status == StatusCode::FORBIDDEN => Reply::Healthy,
            Ok(Ok(response)) => Reply::Unhealthy(response.to_string()),
            Ok(Err(fault)) => Reply::Unhealthy(fault.message),
            Err(_) => Reply::Silent,
        }
    }

    /// Tests that end together share one check.
    async fn check_controllers(&self, testbed: &Testbed, since: Instant) -> Result<(), Fault> {
        let mut checked = self.controllers_checked.lock().await;
        if checked.is_none_or(|checked| checked < since) {
            let began = Instant::now();
            let hung = |program: Program| {
                Fault::timeout(format!("{program} did nothing for {} s", REQUEST_LIMIT.as_secs()))
                    .with_log(log_of(testbed, program))
            };
            timeout(REQUEST_LIMIT, testbed.until_controllers_act())
                .await
                .map_err(|_| hung(Program::KubeControllerManager))??;
            if testbed.capabilities.simulates_nodes() {
                timeout(REQUEST_LIMIT, testbed.until_scheduler_acts())
                    .await
                    .map_err(|_| hung(Program::KubeScheduler))??;
            }
            *checked = Some(began);
        }
        Ok(())
    }
}

/// Blames the server if it stalled for at least half of the time that the step waited.
fn stall_to_blame(stalls: &[Stall], ended: Instant, waited: Duration) -> Option<Duration> {
    let during_the_wait = stalls.iter().filter(|stall| stall.end + waited > ended);
    let longest = during_the_wait.map(|stall| stall.length).max()?;
    (longest >= (waited / 2).clamp(SHORTEST_STALL, LONG_STALL)).then_some(longest)
}

fn no_answer() -> String {
    format!("no answer in {} s", REQUEST_LIMIT.as_secs())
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
