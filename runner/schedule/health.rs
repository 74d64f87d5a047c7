//! Tells a cluster's faults from a test's outcomes. A server that dies is seen at once; one that hangs is not.

use std::{
    sync::{Mutex, PoisonError},
    time::Duration,
};

use futures::FutureExt;
use http::StatusCode;
use tokio::time::{Instant, sleep, timeout};

use crate::{
    api::Request,
    binaries::Program,
    fault::Fault,
    steps::{Stage, Stopped},
};

/// For the runner's own requests. A server that takes longer counts as hung.
pub(super) const PATIENCE: Duration = Duration::from_secs(30);
const BEAT: Duration = Duration::from_secs(1);
/// A pause of half a step's time explains its running out, within these bounds.
const TELLING_PAUSE: (Duration, Duration) = (Duration::from_secs(1), Duration::from_secs(5));
/// A process is seen to have died a moment after its connections are seen to close.
const DEATH_NOTICE: Duration = Duration::from_millis(250);

#[derive(Default)]
pub(super) struct Health {
    /// From when to when the server kept the runner waiting.
    pauses: Mutex<Vec<(Instant, Instant)>>,
    /// When the last look that found the controllers working began.
    controllers_seen: tokio::sync::Mutex<Option<Instant>>,
}

impl Health {
    /// Resolves if the cluster dies or hangs.
    pub async fn lost(&self, stage: &Stage) -> Fault {
        let hung = async {
            loop {
                sleep(BEAT).await;
                let swaps = stage.swaps();
                // A refusal may be a passing one. Whether it matters is settled after each test.
                if self.probe(stage).await.is_none() && swaps.is_some() && swaps == stage.swaps() {
                    return hang(stage, &format!("no answer in {} s", PATIENCE.as_secs()));
                }
            }
        };
        tokio::select! {
            biased;
            fault = stage.cluster.died() => fault,
            fault = hung => fault,
        }
    }

    /// An outcome counts only if the cluster is still sound after it: a dying etcd makes a healthy apiserver answer
    /// 500. `stops` are the ways in which the test did not pass. Gives a fault for the test alone, if the server paused.
    pub async fn confirm(
        &self,
        stage: &Stage,
        stops: &[&Stopped],
        relies_on_controllers: bool,
    ) -> Result<Option<Fault>, Fault> {
        let ended = Instant::now();
        if let Err(cause) =
            self.probe(stage).await.unwrap_or_else(|| Err(format!("no answer in {} s", PATIENCE.as_secs())))
        {
            return Err(timeout(DEATH_NOTICE, stage.cluster.died()).await.unwrap_or_else(|_| hang(stage, &cause)));
        }
        let waited = stops
            .iter()
            .filter_map(|stop| if let Stopped::Failed(failure) = stop { failure.waited } else { None })
            .max();
        if (waited.is_some() || relies_on_controllers)
            && stage.features.has_controllers
            && stage.cluster.is_disposable()
        {
            self.see_controllers(stage, ended).await?;
        }
        stage.cluster.died().now_or_never().map_or(Ok(()), Err)?;
        let Some(waited) = waited else { return Ok(None) };
        let pauses = self.pauses.lock().unwrap_or_else(PoisonError::into_inner);
        let longest = pauses.iter().filter(|(_, to)| *to + waited > ended).map(|(from, to)| *to - *from).max();
        let telling = longest.filter(|pause| *pause >= (waited / 2).clamp(TELLING_PAUSE.0, TELLING_PAUSE.1));
        Ok(telling.map(|pause| {
            hang(stage, &format!("it paused for {:.0} s, and a step ran out of time", pause.as_secs_f64()))
        }))
    }

    /// A read that reaches etcd. `None` if there is no answer.
    async fn probe(&self, stage: &Stage) -> Option<Result<(), String>> {
        let (began, swaps) = (Instant::now(), stage.swaps());
        let answer = timeout(PATIENCE, stage.api().send(&Request::get("/api/v1/namespaces/kube-system"))).await;
        if began.elapsed() >= TELLING_PAUSE.0 && swaps.is_some() && swaps == stage.swaps() {
            self.pauses.lock().unwrap_or_else(PoisonError::into_inner).push((began, Instant::now()));
        }
        Some(match answer.ok()? {
            Ok(response) if response.is_success() || response.status == StatusCode::FORBIDDEN => Ok(()),
            Ok(response) => Err(response.to_string()),
            Err(fault) => Err(fault.message),
        })
    }

    async fn see_controllers(&self, stage: &Stage, since: Instant) -> Result<(), Fault> {
        let mut seen = self.controllers_seen.lock().await;
        if seen.is_none_or(|seen| seen < since) {
            let began = Instant::now();
            let idle =
                || Fault::new(format!("{} did nothing for {} s", Program::KubeControllerManager, PATIENCE.as_secs()));
            let acted = timeout(PATIENCE, stage.until_controllers_act()).await;
            acted.map_err(|_| with_log(stage, idle(), Program::KubeControllerManager))??;
            *seen = Some(began);
        }
        Ok(())
    }
}

fn hang(stage: &Stage, cause: &str) -> Fault {
    with_log(stage, Fault::new(format!("the cluster stopped working: {cause}")), Program::KubeApiserver)
}

fn with_log(stage: &Stage, fault: Fault, program: Program) -> Fault {
    match stage.cluster.logs() {
        Some(folder) => fault.with_log(&folder.join(format!("{program}.log"))),
        None => fault,
    }
}
