//! Do a workload's Pods start? What keeps them from it is checked against the cluster as it is now, since an event may
//! only tell of a moment when the install was not complete.

mod blocker;
mod lacks;
mod workload;

use std::{collections::HashMap, time::Duration};

use k8s_openapi::api::core::v1::Pod;

pub(super) use self::workload::{Workload, in_namespace, is_refused};
use self::{
    blocker::{Blocker, BlockerKind},
    workload::NamespacePods,
};
use super::{Installation, Installer, Row, inventory::Inventory, stages::Found};
use crate::{
    api::Request,
    host::{Backoff, Instant},
    judge::{ObjectEvidence, WaitEnd},
    model::{Fault, Object},
    session::Session,
};

/// With no `--wait`, for how long nothing may happen.
const QUIET_LIMIT: Duration = Duration::from_secs(60);

/// How far a workload's Pods must get.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Goal {
    /// All that can happen with no nodes.
    Admitted,
    Scheduled,
    Ready,
    /// As a hook must.
    Finished,
}

pub(super) enum State {
    /// With how far it has got.
    Pending(String),
    Started,
    Refused(String),
    Blocked(String),
    /// It depends on something that does not run here.
    Unknown(String),
}

pub(super) struct Tracked {
    path: String,
    header: Object,
    namespace: String,
    goal: Goal,
    pub state: State,
    /// What had to be taken on trust.
    pub notes: Vec<String>,
    /// What the namespace's Pods were like when they last changed, and when that was.
    quiet: (String, Instant),
}

pub(super) struct Observer<'a> {
    pub session: &'a Session,
    pub inventory: &'a Inventory,
    /// Whether to go on waiting for what a real cluster may yet bring about.
    pub is_patient: bool,
}

impl Tracked {
    pub fn new(path: String, object: &Object, namespace: &str, goal: Goal) -> Self {
        Self {
            path,
            header: object.header(),
            namespace: object.namespace().unwrap_or(namespace).to_owned(),
            goal,
            state: State::Pending("its controller has not acted on it".into()),
            notes: Vec::new(),
            quiet: (String::new(), Instant::now()),
        }
    }

    fn is_pending(&self) -> bool {
        matches!(self.state, State::Pending(_))
    }
}

impl Observer<'_> {
    /// Brings the state of each that is still pending up to date.
    pub async fn look<'t>(&self, all: impl Iterator<Item = &'t mut Tracked>) -> Result<(), Fault> {
        let api = self.session.api();
        let mut by_namespace: HashMap<String, NamespacePods> = HashMap::new();
        let pending: Vec<&mut Tracked> = all.collect();
        let mut workloads = Vec::new();
        for tracked in pending.into_iter().filter(|tracked| tracked.is_pending()) {
            match Workload::read(api, &tracked.path).await? {
                Some(workload) => workloads.push((tracked, workload)),
                // As a Job with a time to live, or a hook, does when it is done.
                None => tracked.state = State::Started,
            }
        }
        for (tracked, workload) in workloads {
            if !by_namespace.contains_key(&tracked.namespace) {
                by_namespace.insert(tracked.namespace.clone(), NamespacePods::take(api, &tracked.namespace).await?);
            }
            if let Some(namespace_pods) = by_namespace.get(&tracked.namespace) {
                tracked.state = self.state(tracked, &workload, namespace_pods).await?;
            }
        }
        Ok(())
    }

    async fn state(
        &self,
        tracked: &mut Tracked,
        workload: &Workload,
        namespace_pods: &NamespacePods,
    ) -> Result<State, Fault> {
        let pods = namespace_pods.pods_of(workload);
        let Some(Blocker { reason, kind_of_blocker }) = self.blocker(tracked, workload, namespace_pods, &pods).await?
        else {
            tracked.hold(namespace_pods.summary());
            return Ok(workload.shortfall(tracked.goal, &pods).map_or(State::Started, State::Pending));
        };
        let quiet_for = tracked.hold(format!("{} {kind_of_blocker:?}", namespace_pods.summary()));
        Ok(match kind_of_blocker {
            BlockerKind::Unknown => State::Unknown(reason),
            BlockerKind::Refused(patience) if quiet_for >= patience => State::Refused(reason),
            BlockerKind::Permanent(patience) if quiet_for >= patience => State::Blocked(reason),
            BlockerKind::Refused(_) | BlockerKind::Permanent(_) | BlockerKind::Transient => State::Pending(reason),
        })
    }

    async fn blocker(
        &self,
        tracked: &mut Tracked,
        workload: &Workload,
        namespace_pods: &NamespacePods,
        pods: &[&Pod],
    ) -> Result<Option<Blocker>, Fault> {
        if let Some(reason) = workload.failure() {
            return Ok(Some(Blocker::past(reason)));
        }
        let mut open = None;
        for pod in pods {
            match self.blocker_of_pod(tracked, pod).await? {
                Some(blocker) if matches!(blocker.kind_of_blocker, BlockerKind::Transient) => {
                    open = open.or(Some(blocker))
                }
                Some(blocker) => return Ok(Some(blocker)),
                None => {}
            }
        }
        match workload.lacks_pods(pods) {
            true => Ok(self.refusal(workload, namespace_pods).await?.or(open)),
            false => Ok(open),
        }
    }
}

impl Tracked {
    /// For how long things have been as `summary` says.
    fn hold(&mut self, summary: String) -> Duration {
        if self.quiet.0 != summary {
            self.quiet = (summary, Instant::now());
        }
        self.quiet.1.elapsed()
    }
}

impl Installer<'_> {
    /// For what is not on trial: whatever keeps its Pods from starting shows in what needs them.
    pub async fn let_pods_start(&self, installation: &Installation, must_be_ready: bool) -> Result<(), Fault> {
        let rows: &[Row] = if installation.refusal.is_some() { &[] } else { &installation.rows };
        self.pod_startup(rows, must_be_ready).await.map(drop)
    }

    pub(super) async fn pod_startup(&self, rows: &[Row], must_be_ready: bool) -> Result<Found, Fault> {
        let capabilities = self.session.testbed.capabilities;
        let is_workload = |(_, row): &(usize, &Row)| row.manifest.header.is_workload() && row.is_installed();
        let workloads: Vec<(usize, &Row)> = rows.iter().enumerate().filter(is_workload).collect();
        if workloads.is_empty() || !capabilities.has_controllers() {
            return Ok(Found::new());
        }
        let goal = self.goal(must_be_ready).await?;
        let track = |(index, row): (usize, &Row)| {
            Some((index, Tracked::new(row.stored.as_ref()?.path.clone(), &row.manifest.header, &row.namespace, goal)))
        };
        let (indices, mut all): (Vec<usize>, Vec<Tracked>) = workloads.into_iter().filter_map(track).unzip();
        let observer = Observer { session: self.session, inventory: &self.inventory, is_patient: must_be_ready };
        let began = Instant::now();
        let mut backoff = Backoff::between(Duration::from_millis(20), Duration::from_millis(500));
        let end = loop {
            observer.look(all.iter_mut()).await?;
            // One that can never start settles the verdict, so real Pods are not worth the wait.
            let is_lost = capabilities.runs_containers()
                && all.iter().any(|one| matches!(one.state, State::Refused(_) | State::Blocked(_)));
            let is_due =
                |tracked: &Tracked| if must_be_ready { !is_lost } else { tracked.quiet.1.elapsed() < QUIET_LIMIT };
            if began.elapsed() >= self.options.timeout.0 {
                break WaitEnd::OutOfTime {
                    limit: self.options.timeout,
                    has_withheld: !self.inventory.withheld.is_empty(),
                };
            }
            if !all.iter().filter(|tracked| tracked.is_pending()).any(is_due) {
                break WaitEnd::GivenUp;
            }
            backoff.pause().await;
        };
        let mut found = Found::new();
        for (index, Tracked { notes, state, .. }) in indices.into_iter().zip(all) {
            let last = match state {
                State::Started => None,
                State::Unknown(what) => Some(ObjectEvidence::NeedsComponent(what)),
                State::Refused(cause) => Some(ObjectEvidence::PodsRefused(cause)),
                State::Blocked(cause) => Some(ObjectEvidence::PodsBlocked(cause)),
                State::Pending(progress) => Some(ObjectEvidence::PodsPending { progress, end: end.clone() }),
            };
            found.extend(
                notes
                    .into_iter()
                    .map(ObjectEvidence::Assumed)
                    .chain(last)
                    .map(|evidence| (index, evidence)),
            );
        }
        Ok(found)
    }

    async fn goal(&self, must_be_ready: bool) -> Result<Goal, Fault> {
        let capabilities = self.session.testbed.capabilities;
        if capabilities.simulates_nodes() || (capabilities.runs_containers() && must_be_ready) {
            return Ok(Goal::Ready);
        }
        let nodes = Request::get("/api/v1/nodes").query("limit", "1").metadata_only();
        let has_nodes =
            capabilities.runs_containers() && !self.session.api().send(&nodes).await?.body()["items"][0].is_null();
        Ok(if has_nodes { Goal::Scheduled } else { Goal::Admitted })
    }
}
