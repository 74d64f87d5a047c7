//! A Pod's next status, as its kubelet would write it. Each call takes one step that a watcher could see. No I/O.

use std::collections::HashMap;

use derive_more::Display;
use itertools::chain;
use k8s_openapi::{
    api::core::v1::{Container, HostIP, Pod, PodIP, PodSpec, PodStatus},
    apimachinery::pkg::apis::meta::v1::Time,
};

use super::{
    addresses,
    behaviour::Behaviour,
    conditions::{self, PodProgress},
    containers::{PodContainer, RunState, restart_policy},
    node::NodeState,
    probes::unresolved_probe,
    references::StartError,
};
use crate::model::Version;

/// The exit code of a container that ends on SIGTERM without handling it.
const TERMINATED: i32 = 143;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Display)]
pub(super) enum Phase {
    Pending,
    Running,
    Succeeded,
    Failed,
}

/// All that a status depends on, beside the Pod.
pub(super) struct PodInputs {
    pub version: Version,
    pub now: Time,
    pub node: NodeState,
    pub behaviour: Behaviour,
    pub mount_failure: Option<StartError>,
    /// By container name.
    pub create_errors: HashMap<String, StartError>,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(super) struct PodEvent {
    pub is_warning: bool,
    pub reason: &'static str,
    pub message: String,
    pub container: Option<String>,
}

pub(super) struct PodUpdate {
    pub status: PodStatus,
    pub events: Vec<PodEvent>,
    /// Whether time, or an object other than the Pod, may change the status again.
    pub is_waiting: bool,
}

struct Transition<'a> {
    spec: &'a PodSpec,
    inputs: &'a PodInputs,
    events: Vec<PodEvent>,
    is_waiting: bool,
}

impl Phase {
    pub fn is_final(status: Option<&PodStatus>) -> bool {
        matches!(status.and_then(|status| status.phase.as_deref()), Some("Succeeded" | "Failed"))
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
pub(super) fn rejected(pod: &Pod, reason: &'static str, cause: &str, inputs: &PodInputs) -> PodUpdate {
    let message = if inputs.version.before(26) { format!("Pod {cause}") } else { format!("Pod was rejected: {cause}") };
    let status = PodStatus {
        phase: Some(Phase::Failed.to_string()),
        reason: Some(reason.into()),
        message: Some(message),
        start_time: Some(inputs.now.clone()),
        ..pod.status.clone().unwrap_or_default()
    };
    PodUpdate { status, events: vec![PodEvent::warning(reason, cause.into(), None)], is_waiting: false }
}

pub(super) fn next(pod: &Pod, spec: &PodSpec, inputs: &PodInputs) -> PodUpdate {
    let PodInputs { version, now, .. } = inputs;
    let mut status = pod.status.clone().unwrap_or_default();
    let started = status.start_time.get_or_insert_with(|| now.clone()).0.as_second();
    let is_overdue = spec.active_deadline_seconds.is_some_and(|limit| now.0.as_second() - started >= limit);
    let is_stopping = is_overdue || pod.metadata.deletion_timestamp.is_some();
    let mut transition =
        Transition { spec, inputs, events: Vec::new(), is_waiting: spec.active_deadline_seconds.is_some() };
    let init_specs = spec.init_containers.as_deref().unwrap_or_default();
    let mut init = PodContainer::all(pod, init_specs, status.init_container_statuses.as_ref());
    let mut main = PodContainer::all(pod, &spec.containers, status.container_statuses.as_ref());
    let debug_specs: Vec<_> = (spec.ephemeral_containers.iter().flatten())
        .map(|one| Container { name: one.name.clone(), image: one.image.clone(), ..Container::default() })
        .collect();
    let mut debug = PodContainer::all(pod, &debug_specs, status.ephemeral_container_statuses.as_ref());

    let waiting = if init.is_empty() { "ContainerCreating" } else { "PodInitializing" };
    for new in chain!(&mut init, &mut main, &mut debug).filter(|one| one.status.state.is_none()) {
        new.wait(waiting, None);
    }
    if let Some(failure) = &inputs.mount_failure {
        transition.events.push(PodEvent::warning(failure.reason, failure.message.clone(), None));
        transition.is_waiting = true;
    } else if !is_stopping {
        add_pod_address(&mut status, pod, spec, inputs);
        transition.run(&mut init, &mut main, &mut debug);
    }
    let mut phase = phase_of(&main);
    if is_stopping || matches!(phase, Phase::Succeeded | Phase::Failed) {
        phase = transition.stop(&mut init, &mut main, &mut debug, phase);
    }
    if is_overdue {
        let message = "Pod was active on the node longer than the specified deadline";
        (phase, status.reason, status.message) = (Phase::Failed, Some("DeadlineExceeded".into()), Some(message.into()));
        transition.events.push(PodEvent::normal("DeadlineExceeded", message.into(), None));
    }

    let is_initialized = main.iter().any(PodContainer::has_ever_started);
    let incomplete = init.iter().filter(|one| !is_initialized && !is_complete(one));
    let long_running = init.iter().filter(|one| one.is_sidecar()).chain(&main);
    let progress = PodProgress {
        phase,
        has_sandbox: status.pod_ip.is_some() && !is_stopping && matches!(phase, Phase::Pending | Phase::Running),
        incomplete: incomplete.map(|one| &*one.spec.name).collect(),
        unready: long_running.filter(|one| !one.status.ready).map(|one| &*one.spec.name).collect(),
    };
    status.conditions = Some(conditions::of(pod, &progress, *version, now));
    status.phase = Some(phase.to_string());
    let host = inputs.node.address.to_string();
    status.host_ips = (!version.before(29)).then(|| vec![HostIP { ip: host.clone() }]);
    status.host_ip = Some(host);
    status.observed_generation = pod.metadata.generation.filter(|_| !version.before(34));
    let statuses = |all: Vec<PodContainer<'_>>| {
        Some(all.into_iter().map(|one| one.status).collect::<Vec<_>>()).filter(|all| !all.is_empty())
    };
    status.init_container_statuses = statuses(init);
    status.container_statuses = statuses(main);
    status.ephemeral_container_statuses = statuses(debug);
    PodUpdate { status, events: transition.events, is_waiting: transition.is_waiting }
}

fn add_pod_address(status: &mut PodStatus, pod: &Pod, spec: &PodSpec, inputs: &PodInputs) {
    let address = match spec.host_network {
        Some(true) => inputs.node.address,
        _ => addresses::of_pod(pod.metadata.resource_version.as_deref()),
    };
    let ip = status.pod_ip.get_or_insert_with(|| address.to_string()).clone();
    status.pod_ips = Some(vec![PodIP { ip }]);
}

fn phase_of(main: &[PodContainer<'_>]) -> Phase {
    match () {
        () if main.iter().all(|one| one.state() == RunState::Exited(0)) => Phase::Succeeded,
        () if main.iter().all(|one| matches!(one.state(), RunState::Exited(_))) => Phase::Failed,
        () if main.iter().all(PodContainer::has_ever_started) => Phase::Running,
        () => Phase::Pending,
    }
}

fn is_complete(init: &PodContainer<'_>) -> bool {
    if init.is_sidecar() { init.status.started == Some(true) } else { init.state() == RunState::Exited(0) }
}

impl Transition<'_> {
    /// Init containers go one after another, and then the rest together.
    fn run(&mut self, init: &mut [PodContainer<'_>], main: &mut [PodContainer<'_>], debug: &mut [PodContainer<'_>]) {
        let is_initialized = main.iter().any(PodContainer::has_ever_started);
        for one in init {
            self.advance(one, if one.is_sidecar() { Behaviour::Run } else { Behaviour::Exit(0) }, one.is_sidecar());
            one.status.ready = self.passes_probes(one) && is_complete(one);
            if !is_initialized && !is_complete(one) {
                return;
            }
        }
        for one in main {
            let behaviour = self.inputs.behaviour.with_policy(restart_policy(self.spec, one.spec));
            self.advance(one, behaviour, one.restarts(self.spec, behaviour));
            // If it were ready, a container that is about to crash would make its Deployment look available.
            let is_healthy = matches!(behaviour, Behaviour::Run | Behaviour::Exit(0));
            one.status.ready = self.passes_probes(one) && one.state() == RunState::Running && is_healthy;
        }
        debug.iter_mut().for_each(|one| self.advance(one, Behaviour::Run, false));
    }

    fn passes_probes(&mut self, container: &mut PodContainer<'_>) -> bool {
        let is_running = container.state() == RunState::Running;
        let Some(probe) = unresolved_probe(container.spec).filter(|_| is_running) else { return true };
        container.status.started = Some(!probe.is_startup);
        self.events
            .push(PodEvent::warning("Unhealthy", probe.message(self.inputs.version), Some(container.spec)));
        false
    }

    fn advance(&mut self, container: &mut PodContainer<'_>, behaviour: Behaviour, restarts: bool) {
        let now = &self.inputs.now;
        match (container.state(), behaviour) {
            (RunState::Running, Behaviour::Exit(code)) => {
                container.exit(code, now);
                if restarts {
                    container.back_off();
                }
            }
            (RunState::Running, _) if !container.has_current_image() => {
                container.exit(0, now);
                self.create(container);
            }
            (RunState::Running | RunState::Exited(_), _) => {}
            (RunState::BackingOff, Behaviour::Exit(_)) if restarts && !container.is_back_off_over(now) => {
                let message = format!("Back-off restarting failed container {}", container.spec.name);
                self.events.push(PodEvent::warning("BackOff", message, Some(container.spec)));
                self.is_waiting = true;
            }
            (RunState::Waiting | RunState::BackingOff, _) => self.create(container),
        }
        if container.state() == RunState::Running && !self.inputs.version.before(33) {
            let resources = container.spec.resources.clone().unwrap_or_default();
            container.status.allocated_resources.clone_from(&resources.requests);
            container.status.resources = Some(resources);
        }
    }

    fn create(&mut self, container: &mut PodContainer<'_>) {
        let spec = Some(container.spec);
        let image_error = StartError::of_image(container.spec, self.inputs.version);
        let error = image_error.as_ref().or(self.inputs.create_errors.get(&container.spec.name));
        let Some(StartError { reason, message, .. }) = error else {
            container.start(&self.inputs.now);
            let message = format!("Started container {}", container.spec.name);
            return self.events.push(PodEvent::normal("Started", message, spec));
        };
        container.wait(reason, Some(message.clone()));
        if image_error.is_some() {
            self.events.push(PodEvent::warning("InspectFailed", message.clone(), spec));
        }
        let cause = if image_error.is_some() { *reason } else { message.as_str() };
        self.events.push(PodEvent::warning("Failed", format!("Error: {cause}"), spec));
        self.is_waiting = true;
    }

    /// Ends what still runs, and returns the new phase. A server stops cleanly, and a task that is cut short fails.
    fn stop<'a>(
        &mut self,
        init: &mut [PodContainer<'a>],
        main: &mut [PodContainer<'a>],
        debug: &mut [PodContainer<'a>],
        phase: Phase,
    ) -> Phase {
        let is_server = self.spec.restart_policy.as_deref() == Some("Always");
        for one in chain!(init, &mut *main, debug).filter(|one| one.state() == RunState::Running) {
            one.exit(if is_server || one.is_sidecar() { 0 } else { TERMINATED }, &self.inputs.now);
            let message = format!("Stopping container {}", one.spec.name);
            self.events.push(PodEvent::normal("Killing", message, Some(one.spec)));
        }
        match phase_of(main) {
            _ if matches!(phase, Phase::Succeeded | Phase::Failed) => phase,
            // Until 1.27 a Pod that would have been restarted was deleted in the phase that it had.
            _ if self.inputs.version.before(27) && self.spec.restart_policy.as_deref() != Some("Never") => phase,
            Phase::Succeeded => Phase::Succeeded,
            _ => Phase::Failed,
        }
    }
}
