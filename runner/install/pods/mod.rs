//! Do a workload's Pods start? What keeps them from it is checked against the cluster as it is now, since an event may
//! only tell of a moment when the install was not complete.

mod blocker;
mod missing;
mod scheduling;
mod workload;

use std::{
    collections::{HashMap, hash_map::Entry},
    time::Duration,
};

pub(super) use self::workload::{Workload, core_path, in_namespace, is_refused};
use self::{blocker::BlockerKind, workload::NamespacePods};
use super::{Installation, Installer, Row, inventory::Inventory};
use crate::{
    api::Request,
    host::{Backoff, Instant},
    judge::{ObjectEvidence, WaitEnd},
    model::{Capabilities, Fault, Object},
    session::Session,
};

/// With no `--wait`, the wait ends once a namespace's Pods have not changed for this long.
const QUIET_LIMIT: Duration = Duration::from_secs(60);

/// How far a workload's Pods must get.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum PodGoal {
    /// All that can happen with no nodes.
    Admitted,
    Scheduled,
    Ready,
    /// A hook's Pods must complete.
    Finished,
}

pub(super) enum PodsState {
    /// With how far the Pods have got.
    Pending(String),
    Started,
    Refused(String),
    Blocked(String),
    /// The Pods depend on something that does not run here.
    Unknown(String),
}

pub(super) struct TrackedWorkload {
    path: String,
    is_bare_pod: bool,
    namespace: String,
    goal: PodGoal,
    pub state: PodsState,
    /// The dependencies that were assumed to be present.
    pub assumptions: Vec<String>,
    /// A summary of the namespace's Pods, and when it last changed.
    summary: String,
    changed_at: Instant,
}

pub(super) struct PodObserver<'a> {
    pub session: &'a Session,
    pub inventory: &'a Inventory,
    /// Whether to go on waiting for what a real cluster may yet bring about.
    pub keeps_waiting: bool,
}

impl TrackedWorkload {
    pub fn new(path: String, object: &Object, namespace: &str, goal: PodGoal) -> Self {
        Self {
            path,
            is_bare_pod: object.kind() == "Pod",
            namespace: object.namespace().unwrap_or(namespace).to_owned(),
            goal,
            state: PodsState::Pending("its controller has not acted on it".into()),
            assumptions: Vec::new(),
            summary: String::new(),
            changed_at: Instant::now(),
        }
    }

    fn is_pending(&self) -> bool {
        matches!(self.state, PodsState::Pending(_))
    }

    /// For how long `summary` has stayed the same.
    fn unchanged_for(&mut self, summary: String) -> Duration {
        if self.summary != summary {
            (self.summary, self.changed_at) = (summary, Instant::now());
        }
        self.changed_at.elapsed()
    }

    fn into_evidence(self, end: &WaitEnd) -> Vec<ObjectEvidence> {
        let last = match self.state {
            PodsState::Started => None,
            PodsState::Unknown(what) => Some(ObjectEvidence::NeedsComponent(what)),
            PodsState::Refused(cause) => Some(ObjectEvidence::PodsRefused(cause)),
            PodsState::Blocked(cause) => Some(ObjectEvidence::PodsBlocked(cause)),
            PodsState::Pending(progress) => Some(ObjectEvidence::PodsPending { progress, end: end.clone() }),
        };
        self.assumptions.into_iter().map(ObjectEvidence::Assumed).chain(last).collect()
    }
}

impl PodObserver<'_> {
    /// Updates the state of each workload that is still pending.
    pub async fn refresh(&self, mut all: Vec<&mut TrackedWorkload>) -> Result<(), Fault> {
        let api = self.session.api();
        all.retain(|tracked| tracked.is_pending());
        let mut workloads = Vec::new();
        for tracked in all {
            match Workload::read(api, &tracked.path).await? {
                Some(workload) => workloads.push((tracked, workload)),
                // A hook, or a Job with a time to live, is deleted when it is done.
                None => tracked.state = PodsState::Started,
            }
        }
        let mut by_namespace = HashMap::new();
        for (tracked, workload) in workloads {
            let all_pods = match by_namespace.entry(tracked.namespace.clone()) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(entry) => entry.insert(NamespacePods::read(api, &tracked.namespace).await?),
            };
            let pods = all_pods.pods_of(&workload);
            let Some((kind, reason)) = self.blocker(tracked, &workload, all_pods, &pods).await? else {
                tracked.unchanged_for(all_pods.summary());
                tracked.state = workload.progress(tracked.goal, &pods).map_or(PodsState::Started, PodsState::Pending);
                continue;
            };
            let unchanged_for = tracked.unchanged_for(format!("{} {kind:?}", all_pods.summary()));
            tracked.state = match kind {
                BlockerKind::Unknown => PodsState::Unknown(reason),
                BlockerKind::Refused(grace) if unchanged_for >= grace => PodsState::Refused(reason),
                BlockerKind::Permanent(grace) if unchanged_for >= grace => PodsState::Blocked(reason),
                BlockerKind::Refused(_) | BlockerKind::Permanent(_) | BlockerKind::Transient => {
                    PodsState::Pending(reason)
                }
            };
        }
        Ok(())
    }

    fn capabilities(&self) -> Capabilities {
        self.session.testbed.capabilities
    }
}

impl Installer<'_> {
    /// Waits for the Pods of a prerequisite, with no verdict: whatever keeps them from starting shows in what needs them.
    pub async fn let_pods_start(&self, installation: &Installation, must_be_ready: bool) -> Result<(), Fault> {
        let rows: &[Row] = if installation.refusal.is_some() { &[] } else { &installation.rows };
        self.pod_startup(rows, must_be_ready).await.map(drop)
    }

    /// Waits for the Pods of the installed workloads. Returns the evidence about each of those, in the order of `rows`.
    pub(super) async fn pod_startup(
        &self,
        rows: &[Row],
        must_be_ready: bool,
    ) -> Result<Vec<Vec<ObjectEvidence>>, Fault> {
        let workloads: Vec<&Row> = rows.iter().filter(|row| row.is_installed_workload()).collect();
        if workloads.is_empty() || !self.capabilities.has_controllers() {
            return Ok(Vec::new());
        }
        let goal = self.goal(must_be_ready).await?;
        let track = |row: &Row| {
            TrackedWorkload::new(row.stored_at.clone().unwrap_or_default(), &row.manifest.header, &row.namespace, goal)
        };
        let mut all: Vec<TrackedWorkload> = workloads.into_iter().map(track).collect();
        let observer = PodObserver { session: self.session, inventory: &self.inventory, keeps_waiting: must_be_ready };
        let (began, limit) = (Instant::now(), self.options.timeout);
        let mut backoff = Backoff::between(Duration::from_millis(20), Duration::from_millis(500));
        let end = loop {
            observer.refresh(all.iter_mut().collect()).await?;
            if began.elapsed() >= limit.0 {
                break WaitEnd::OutOfTime { limit, has_skipped: !self.inventory.skipped.is_empty() };
            }
            // A workload that can never start settles the verdict, so real Pods are not worth the wait.
            let is_settled = self.capabilities.runs_containers()
                && all.iter().any(|one| matches!(one.state, PodsState::Refused(_) | PodsState::Blocked(_)));
            let is_awaited = |one: &TrackedWorkload| {
                if must_be_ready { !is_settled } else { one.changed_at.elapsed() < QUIET_LIMIT }
            };
            if !all.iter().any(|one| one.is_pending() && is_awaited(one)) {
                break WaitEnd::GivenUp;
            }
            backoff.pause().await;
        };
        Ok(all.into_iter().map(|one| one.into_evidence(&end)).collect())
    }

    /// What the scheduler says of a Pod of the row's workload that it cannot place, if there is one.
    pub async fn why_unschedulable(&self, row: &Row) -> Result<Option<String>, Fault> {
        let (api, Some(path)) = (self.session.api(), &row.stored_at) else { return Ok(None) };
        let Some(workload) = Workload::read(api, path).await? else { return Ok(None) };
        let all = NamespacePods::read(api, row.object_namespace()).await?;
        let mut conditions = all
            .pods_of(&workload)
            .into_iter()
            .filter_map(|pod| scheduling::unscheduled(pod.status.as_ref()?));
        Ok(conditions.next().map(|condition| scheduling::message_of(condition).to_owned()))
    }

    async fn goal(&self, must_be_ready: bool) -> Result<PodGoal, Fault> {
        let runs_containers = self.capabilities.runs_containers();
        if self.capabilities.simulates_nodes() || (runs_containers && must_be_ready) {
            return Ok(PodGoal::Ready);
        }
        let nodes = Request::get("/api/v1/nodes").query("limit", "1").metadata_only();
        let has_nodes = runs_containers && !self.session.api().send(&nodes).await?.body()["items"][0].is_null();
        Ok(if has_nodes { PodGoal::Scheduled } else { PodGoal::Admitted })
    }
}
