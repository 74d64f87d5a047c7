//! A Pod's next status, as its kubelet would write it. Each call takes one step that a watcher could see. No I/O.

use std::collections::HashMap;

use k8s_openapi::{
    api::core::v1::{Container, HostIP, Pod, PodIP, PodSpec, PodStatus},
    apimachinery::pkg::apis::meta::v1::Time,
};

use super::{
    addresses,
    behaviour::Behaviour,
    conditions::{self, Progress},
    containers::{Simulated, State},
    node::NodeState,
    references::Obstacle,
};
use crate::model::Version;

/// Of a container that ends on SIGTERM without handling it.
const TERMINATED: i32 = 143;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Phase {
    Pending,
    Running,
    Succeeded,
    Failed,
}

/// All that a status depends on, beside the Pod.
pub(super) struct Facts {
    pub version: Version,
    pub now: Time,
    pub node: NodeState,
    pub behaviour: Behaviour,
    pub mount_failure: Option<String>,
    /// By container.
    pub obstacles: HashMap<String, Obstacle>,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(super) struct PodEvent {
    pub is_warning: bool,
    pub reason: &'static str,
    pub message: String,
    pub container: Option<String>,
}

pub(super) struct Update {
    pub status: PodStatus,
    pub events: Vec<PodEvent>,
    /// Whether time, or an object other than the Pod, may take it further.
    pub is_waiting: bool,
}

struct Step<'a> {
    spec: &'a PodSpec,
    facts: &'a Facts,
    events: Vec<PodEvent>,
    is_waiting: bool,
}

impl Phase {
    pub fn is_final(status: Option<&PodStatus>) -> bool {
        matches!(status.and_then(|status| status.phase.as_deref()), Some("Succeeded" | "Failed"))
    }

    fn name(self) -> String {
        format!("{self:?}")
    }
}

impl PodEvent {
    fn normal(reason: &'static str, message: String, container: Option<&Container>) -> Self {
        Self { is_warning: false, ..Self::warning(reason, message, container) }
    }

    pub fn warning(reason: &'static str, message: String, container: Option<&Container>) -> Self {
        Self { is_warning: true, reason, message, container: container.map(|container| container.name.clone()) }
    }
}

/// For a Pod that a kubelet does not admit.
pub(super) fn rejected(pod: &Pod, reason: &'static str, cause: &str, facts: &Facts) -> Update {
    let message = if facts.version.before(26) { format!("Pod {cause}") } else { format!("Pod was rejected: {cause}") };
    let status = PodStatus {
        phase: Some(Phase::Failed.name()),
        reason: Some(reason.into()),
        message: Some(message),
        start_time: Some(facts.now.clone()),
        ..pod.status.clone().unwrap_or_default()
    };
    Update { status, events: vec![PodEvent::warning(reason, cause.into(), None)], is_waiting: false }
}

pub(super) fn next(pod: &Pod, spec: &PodSpec, facts: &Facts) -> Update {
    let Facts { version, now, .. } = facts;
    let mut status = pod.status.clone().unwrap_or_default();
    let started = status.start_time.get_or_insert_with(|| now.clone()).0.as_second();
    let is_overdue = spec.active_deadline_seconds.is_some_and(|limit| now.0.as_second() - started >= limit);
    let is_stopping = is_overdue || pod.metadata.deletion_timestamp.is_some();
    let mut step = Step { spec, facts, events: Vec::new(), is_waiting: spec.active_deadline_seconds.is_some() };
    let mut init: Vec<_> = spec
        .init_containers
        .iter()
        .flatten()
        .map(|one| Simulated::new(pod, one, status.init_container_statuses.as_ref()))
        .collect();
    let mut main: Vec<_> = spec
        .containers
        .iter()
        .map(|one| Simulated::new(pod, one, status.container_statuses.as_ref()))
        .collect();
    let debug_specs: Vec<_> = (spec.ephemeral_containers.iter().flatten())
        .map(|one| Container { name: one.name.clone(), image: one.image.clone(), ..Container::default() })
        .collect();
    let mut debug: Vec<_> = debug_specs
        .iter()
        .map(|one| Simulated::new(pod, one, status.ephemeral_container_statuses.as_ref()))
        .collect();

    let waiting = if init.is_empty() { "ContainerCreating" } else { "PodInitializing" };
    init.iter_mut()
        .chain(&mut main)
        .chain(&mut debug)
        .filter(|one| one.status.state.is_none())
        .for_each(|one| one.wait(waiting, None));
    if let Some(failure) = &facts.mount_failure {
        step.events.push(PodEvent::warning("FailedMount", failure.clone(), None));
        step.is_waiting = true;
    } else if !is_stopping {
        add_pod_address(&mut status, pod, spec, facts);
        step.run(&mut init, &mut main, &mut debug);
    }
    let mut phase = phase_of(&main);
    if is_stopping || matches!(phase, Phase::Succeeded | Phase::Failed) {
        phase = step.stop(&mut init, &mut main, &mut debug, phase);
    }
    if is_overdue {
        let message = "Pod was active on the node longer than the specified deadline";
        (phase, status.reason, status.message) = (Phase::Failed, Some("DeadlineExceeded".into()), Some(message.into()));
        step.events.push(PodEvent::normal("DeadlineExceeded", message.into(), None));
    }

    let is_initialized = main.iter().any(Simulated::has_ever_started);
    let progress = Progress {
        phase,
        has_sandbox: status.pod_ip.is_some() && !is_stopping && matches!(phase, Phase::Pending | Phase::Running),
        incomplete: init
            .iter()
            .filter(|one| !is_initialized && !is_complete(one))
            .map(|one| &*one.spec.name)
            .collect(),
        unready: (init.iter().filter(|one| one.is_sidecar()).chain(&main))
            .filter(|one| !one.status.ready)
            .map(|one| &*one.spec.name)
            .collect(),
    };
    status.conditions = Some(conditions::of(pod, &progress, *version, now));
    status.phase = Some(phase.name());
    let host = facts.node.address.to_string();
    status.host_ips = (!version.before(29)).then(|| vec![HostIP { ip: host.clone() }]);
    status.host_ip = Some(host);
    status.observed_generation = pod.metadata.generation.filter(|_| !version.before(34));
    let statuses = |all: Vec<Simulated<'_>>| {
        Some(all.into_iter().map(|one| one.status).collect::<Vec<_>>()).filter(|all| !all.is_empty())
    };
    status.init_container_statuses = statuses(init);
    status.container_statuses = statuses(main);
    status.ephemeral_container_statuses = statuses(debug);
    Update { status, events: step.events, is_waiting: step.is_waiting }
}

fn add_pod_address(status: &mut PodStatus, pod: &Pod, spec: &PodSpec, facts: &Facts) {
    let address = match spec.host_network {
        Some(true) => facts.node.address,
        _ => addresses::of_pod(pod.metadata.resource_version.as_deref()),
    };
    let ip = status.pod_ip.get_or_insert_with(|| address.to_string()).clone();
    status.pod_ips = Some(vec![PodIP { ip }]);
}

fn phase_of(main: &[Simulated<'_>]) -> Phase {
    let exits: Option<Vec<_>> = main
        .iter()
        .map(|one| if let State::Exited(code) = one.state() { Some(code) } else { None })
        .collect();
    match exits {
        Some(codes) if codes.iter().all(|code| *code == 0) => Phase::Succeeded,
        Some(_) => Phase::Failed,
        None if main.iter().all(Simulated::has_ever_started) => Phase::Running,
        None => Phase::Pending,
    }
}

fn is_complete(init: &Simulated<'_>) -> bool {
    init.state() == if init.is_sidecar() { State::Running } else { State::Exited(0) }
}

impl Step<'_> {
    /// Init containers go one after another, and then the rest together.
    fn run<'a>(&mut self, init: &mut [Simulated<'a>], main: &mut [Simulated<'a>], debug: &mut [Simulated<'a>]) {
        let is_initialized = main.iter().any(Simulated::has_ever_started);
        for one in init {
            self.advance(one, if one.is_sidecar() { Behaviour::Run } else { Behaviour::Exit(0) }, one.is_sidecar());
            one.status.ready = is_complete(one);
            if !is_initialized && !is_complete(one) {
                return;
            }
        }
        let behaviour = self.facts.behaviour;
        let restarts = match self.spec.restart_policy.as_deref() {
            Some("Never") => false,
            Some("OnFailure") => behaviour != Behaviour::Exit(0),
            _ => true,
        };
        for one in main {
            self.advance(one, behaviour, restarts);
            // One that is about to crash would make its Deployment look available.
            one.status.ready =
                one.state() == State::Running && matches!(behaviour, Behaviour::Run | Behaviour::Exit(0));
        }
        debug.iter_mut().for_each(|one| self.advance(one, Behaviour::Run, false));
    }

    fn advance(&mut self, container: &mut Simulated<'_>, behaviour: Behaviour, restarts: bool) {
        let now = &self.facts.now;
        match (container.state(), behaviour) {
            (State::Running, Behaviour::Exit(code)) => {
                container.exit(code, now);
                if restarts {
                    container.back_off();
                }
            }
            (State::Running, _) if container.is_outdated() => {
                container.exit(0, now);
                self.create(container);
            }
            (State::Running | State::Exited(_), _) => {}
            (State::BackingOff, Behaviour::Exit(_)) if restarts && !container.is_due(now) => {
                let message = format!("Back-off restarting failed container {}", container.spec.name);
                self.events.push(PodEvent::warning("BackOff", message, Some(container.spec)));
                self.is_waiting = true;
            }
            (State::Waiting | State::BackingOff, _) => self.create(container),
        }
        if container.state() == State::Running && !self.facts.version.before(33) {
            let resources = container.spec.resources.clone().unwrap_or_default();
            container.status.allocated_resources.clone_from(&resources.requests);
            container.status.resources = Some(resources);
        }
    }

    fn create(&mut self, container: &mut Simulated<'_>) {
        let spec = Some(container.spec);
        let by_image = Obstacle::of_image(container.spec, self.facts.version);
        let Some(Obstacle { reason, message }) = by_image.as_ref().or(self.facts.obstacles.get(&container.spec.name))
        else {
            container.start(&self.facts.now);
            let message = format!("Started container {}", container.spec.name);
            return self.events.push(PodEvent::normal("Started", message, spec));
        };
        container.wait(reason, Some(message.clone()));
        let is_about_image = *reason == "InvalidImageName";
        self.events
            .extend(is_about_image.then(|| PodEvent::warning("InspectFailed", message.clone(), spec)));
        self.events.push(PodEvent::warning(
            "Failed",
            format!("Error: {}", if is_about_image { reason } else { &**message }),
            spec,
        ));
        self.is_waiting = true;
    }

    /// Ends what still runs, and gives the phase after that. A server stops cleanly, and a task that is cut short fails.
    fn stop<'a>(
        &mut self,
        init: &mut [Simulated<'a>],
        main: &mut [Simulated<'a>],
        debug: &mut [Simulated<'a>],
        phase: Phase,
    ) -> Phase {
        let is_server = self.spec.restart_policy.as_deref() == Some("Always");
        for one in init.iter_mut().chain(&mut *main).chain(debug).filter(|one| one.state() == State::Running) {
            one.exit(if is_server || one.is_sidecar() { 0 } else { TERMINATED }, &self.facts.now);
            let message = format!("Stopping container {}", one.spec.name);
            self.events.push(PodEvent::normal("Killing", message, Some(one.spec)));
        }
        match phase_of(main) {
            _ if matches!(phase, Phase::Succeeded | Phase::Failed) => phase,
            // Until 1.27 a Pod that would have been restarted was deleted in the phase that it had.
            _ if self.facts.version.before(27) && self.spec.restart_policy.as_deref() != Some("Never") => phase,
            Phase::Succeeded => Phase::Succeeded,
            _ => Phase::Failed,
        }
    }
}
