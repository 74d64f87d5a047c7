//! Do a workload's Pods start? What keeps them from it is checked against the cluster as it is now, since an event may
//! only tell of a moment when the install was not complete.

mod obstacle;
mod workload;

use std::{collections::HashMap, time::Duration};

use k8s_openapi::api::core::v1::Pod;
use serde::Deserialize;

use self::{
    obstacle::{Obstacle, Outlook},
    workload::{Census, Workload},
};
use super::{Installation, Installer, Row, makers::Present};
use crate::{
    api::{Request, media},
    host::{Backoff, Instant},
    model::{Fault, Object},
    session::{Miss, Session, Stopped},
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
    pub present: &'a Present,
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
        let mut censuses: HashMap<String, Census> = HashMap::new();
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
            if !censuses.contains_key(&tracked.namespace) {
                censuses.insert(tracked.namespace.clone(), Census::take(api, &tracked.namespace).await?);
            }
            if let Some(census) = censuses.get(&tracked.namespace) {
                tracked.state = self.state(tracked, &workload, census).await?;
            }
        }
        Ok(())
    }

    async fn state(&self, tracked: &mut Tracked, workload: &Workload, census: &Census) -> Result<State, Fault> {
        let pods = census.pods_of(workload);
        let Some(Obstacle { reason, outlook }) = self.obstacle(tracked, workload, census, &pods).await? else {
            tracked.hold(census.summary());
            return Ok(match workload.shortfall(tracked.goal, &pods) {
                Some(progress) => State::Pending(progress),
                None if self.session.testbed.features.has_pods || !workload.makes_pods() => State::Started,
                None => self
                    .late_refusal(workload, &tracked.namespace)
                    .await?
                    .map_or(State::Started, State::Blocked),
            });
        };
        let quiet_for = tracked.hold(format!("{} {outlook:?}", census.summary()));
        Ok(match outlook {
            Outlook::Unknown => State::Unknown(format!("not exercised: {reason}")),
            Outlook::Lasting(patience) if quiet_for >= patience => State::Blocked(reason),
            Outlook::Lasting(_) | Outlook::Open => State::Pending(reason),
        })
    }

    async fn obstacle(
        &self,
        tracked: &mut Tracked,
        workload: &Workload,
        census: &Census,
        pods: &[&Pod],
    ) -> Result<Option<Obstacle>, Fault> {
        if let Some(reason) = workload.failure() {
            return Ok(Some(Obstacle::past(reason)));
        }
        let mut open = None;
        for pod in pods {
            match self.obstacle_of_pod(tracked, pod).await? {
                Some(obstacle) if matches!(obstacle.outlook, Outlook::Open) => open = open.or(Some(obstacle)),
                Some(obstacle) => return Ok(Some(obstacle)),
                None => {}
            }
        }
        match workload.lacks_pods(pods) {
            true => Ok(self.refusal(workload, census).await?.or(open)),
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
    /// A workload whose Pods do not start gets a warning or, if they must get ready, fails.
    pub async fn check_pods(&self, installation: &mut Installation) -> Result<(), Fault> {
        let is_workload = |row: &&mut Row| row.manifest.header.is_workload() && row.finding.outcome.is_ok();
        let rows: Vec<&mut Row> = installation.rows.iter_mut().filter(is_workload).collect();
        if rows.is_empty() || installation.refusal.is_some() || !self.session.testbed.features.has_controllers {
            return Ok(());
        }
        let goal = self.goal().await?;
        let track = |row: &Row| {
            Some(Tracked::new(row.stored.as_ref()?.path.clone(), &row.manifest.header, &row.namespace, goal))
        };
        let (mut all, rows): (Vec<Tracked>, Vec<&mut Row>) =
            rows.into_iter().filter_map(|row| Some((track(row)?, row))).unzip();
        let observer = Observer { session: self.session, present: &self.present, is_patient: self.options.wait };
        let began = Instant::now();
        let mut backoff = Backoff::between(Duration::from_millis(20), Duration::from_millis(500));
        loop {
            observer.look(all.iter_mut()).await?;
            let mut pending = all.iter().filter(|tracked| tracked.is_pending());
            let has_time = began.elapsed() < self.options.timeout.0;
            // One that can never start settles the verdict, so real Pods are not worth the wait.
            let is_lost =
                self.session.testbed.features.has_pods && all.iter().any(|one| matches!(one.state, State::Blocked(_)));
            let is_due = |tracked: &Tracked| match self.options.wait {
                true => !is_lost,
                false => tracked.quiet.1.elapsed() < QUIET_LIMIT,
            };
            if !has_time || !pending.any(is_due) {
                for (row, tracked) in rows.into_iter().zip(all) {
                    self.report_pods(row, tracked, (!has_time).then(|| began.elapsed()));
                }
                return Ok(());
            }
            backoff.pause().await;
        }
    }

    /// The refusal that a Pod of `row` would get, if that is a workload which has not been created.
    pub(super) async fn refusal_of_pods(&self, row: &Row) -> Result<Option<String>, Fault> {
        let object = row.manifest.object().ok().filter(|object| object.is_workload() && object.kind() != "Pod");
        let Some(workload) = object.and_then(|object| Workload::deserialize(object.value()).ok()) else {
            return Ok(None);
        };
        let trial = workload.try_pod(self.session.api(), row.object_namespace()).await?;
        Ok((trial.status == http::StatusCode::FORBIDDEN).then(|| format!("got {trial}")))
    }

    async fn goal(&self) -> Result<Goal, Fault> {
        let features = &self.session.testbed.features;
        if features.has_simulated_nodes || (features.has_pods && self.options.wait) {
            return Ok(Goal::Ready);
        }
        let nodes = Request::get("/api/v1/nodes").query("limit", "1").header("accept", media::METADATA_LIST);
        let has_nodes = features.has_pods && !self.session.api().send(&nodes).await?.body()["items"][0].is_null();
        Ok(if has_nodes { Goal::Scheduled } else { Goal::Admitted })
    }

    /// `waited` is set if the time ran out.
    fn report_pods(&self, row: &mut Row, tracked: Tracked, waited: Option<Duration>) {
        tracked.notes.iter().for_each(|note| row.note(note));
        match tracked.state {
            State::Started => {}
            State::Unknown(reason) => row.note(&reason),
            State::Blocked(reason) if self.options.wait => {
                row.fail(Miss::new(format!("its Pods do not start: {reason}")))
            }
            State::Blocked(reason) => {
                row.finding.pods_blocked = true;
                row.warn(format!("its Pods do not start: {reason}"));
            }
            State::Pending(reason) if waited.is_some() && !self.present.withheld.is_empty() && self.options.wait => {
                row.skip(format!("its Pods may need what was skipped: {reason}"));
            }
            State::Pending(reason) if self.options.wait && waited.is_some() => {
                row.fail(Miss::new(format!("its Pods are not ready after {}: {reason}", self.options.timeout)));
                row.failure().into_iter().for_each(|failure| failure.waited = waited);
            }
            State::Pending(reason) if self.options.wait => {
                row.finding.outcome =
                    Err(Stopped::Skipped(format!("not waited for, since another workload cannot start: {reason}")));
            }
            State::Pending(reason) => row.warn(format!("whether its Pods start is not known: {reason}")),
        }
    }
}
