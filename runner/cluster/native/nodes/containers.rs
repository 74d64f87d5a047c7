//! One container's status, and the steps from one state to the next. No I/O.

use k8s_openapi::{
    api::core::v1::{
        Container, ContainerState, ContainerStateRunning, ContainerStateTerminated, ContainerStateWaiting,
        ContainerStatus, Pod, PodSpec,
    },
    apimachinery::pkg::apis::meta::v1::Time,
};
use sha2::{Digest, Sha256};

use super::{
    behaviour::Behaviour,
    controller::{name, uid},
    image,
};

const FIRST_BACK_OFF_SECONDS: i64 = 10;
const LONGEST_BACK_OFF_SECONDS: i64 = 300;
const CRASH_LOOP: &str = "CrashLoopBackOff";

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum RunState {
    /// To be created, for the first time or again.
    Waiting,
    BackingOff,
    Running,
    Exited(i32),
}

pub(super) struct PodContainer<'a> {
    pod: &'a Pod,
    pub spec: &'a Container,
    pub status: ContainerStatus,
}

impl<'a> PodContainer<'a> {
    /// `known` are the statuses that the Pod has so far.
    pub fn all(pod: &'a Pod, specs: &'a [Container], known: Option<&Vec<ContainerStatus>>) -> Vec<Self> {
        let status = |spec: &Container| {
            let status = known.into_iter().flatten().find(|status| status.name == spec.name).cloned();
            status.unwrap_or_else(|| ContainerStatus {
                name: spec.name.clone(),
                image: spec.image.clone().unwrap_or_default(),
                started: Some(false),
                last_state: Some(ContainerState::default()),
                ..ContainerStatus::default()
            })
        };
        specs.iter().map(|spec| Self { pod, spec, status: status(spec) }).collect()
    }

    pub fn state(&self) -> RunState {
        match &self.status.state {
            Some(ContainerState { running: Some(_), .. }) => RunState::Running,
            Some(ContainerState { terminated: Some(end), .. }) => RunState::Exited(end.exit_code),
            Some(ContainerState { waiting: Some(why), .. }) if why.reason.as_deref() == Some(CRASH_LOOP) => {
                RunState::BackingOff
            }
            _ => RunState::Waiting,
        }
    }

    pub fn is_sidecar(&self) -> bool {
        self.spec.restart_policy.as_deref() == Some("Always")
    }

    /// Whether it is started again after it exits. Its rules come before its policy.
    pub fn restarts(&self, pod: &PodSpec, behaviour: Behaviour) -> bool {
        let code = if let Behaviour::Exit(code) = behaviour { Some(code) } else { None };
        let mut rules = self
            .spec
            .restart_policy_rules
            .iter()
            .flatten()
            .filter_map(|rule| rule.exit_codes.as_ref());
        let is_matched = rules.any(|codes| {
            code.is_some_and(|code| codes.values.iter().flatten().any(|one| *one == code) == (codes.operator == "In"))
        });
        match restart_policy(pod, self.spec) {
            "Never" => is_matched,
            "OnFailure" => is_matched || code != Some(0),
            _ => true,
        }
    }

    pub fn has_ever_started(&self) -> bool {
        self.status.container_id.is_some()
    }

    /// Whether the container is running or has exited, with the image that its spec now names.
    pub fn is_created(&self) -> bool {
        self.status.state.as_ref().is_some_and(|state| state.waiting.is_none()) && self.has_current_image()
    }

    pub fn has_current_image(&self) -> bool {
        self.image().as_ref() == Ok(&self.status.image)
    }

    pub fn wait(&mut self, reason: &str, message: Option<String>) {
        let waiting = Some(ContainerStateWaiting { reason: Some(reason.to_owned()), message });
        self.enter(ContainerState { waiting, ..ContainerState::default() });
    }

    pub fn start(&mut self, now: &Time) {
        self.status.restart_count += i32::from(self.has_ever_started());
        let digest = |text: String| hex::encode(Sha256::digest(text));
        let image = self.image().unwrap_or_default();
        let (repository, pinned) = image.split_once('@').map_or((&*image, None), |(name, digest)| (name, Some(digest)));
        let tagged = repository.rsplit_once(':').filter(|(_, tag)| !tag.contains('/'));
        let repository = tagged.map_or(repository, |(name, _)| name);
        let pinned = pinned.map_or_else(|| format!("sha256:{}", digest(image.clone())), str::to_owned);
        self.status.image_id = format!("{repository}@{pinned}");
        let instance = format!("{} {} {}", uid(self.pod), self.spec.name, self.status.restart_count);
        self.status.container_id = Some(format!("simulated://{}", digest(instance)));
        self.status.image = image;
        let running = Some(ContainerStateRunning { started_at: Some(now.clone()) });
        self.enter(ContainerState { running, ..ContainerState::default() });
        self.status.started = Some(true);
    }

    pub fn exit(&mut self, exit_code: i32, now: &Time) {
        let terminated = Some(ContainerStateTerminated {
            exit_code,
            reason: Some(if exit_code == 0 { "Completed" } else { "Error" }.into()),
            container_id: self.status.container_id.clone(),
            started_at: self.status.state.as_ref().and_then(|state| state.running.as_ref()?.started_at.clone()),
            finished_at: Some(now.clone()),
            ..ContainerStateTerminated::default()
        });
        self.enter(ContainerState { terminated, ..ContainerState::default() });
    }

    /// For a container that has exited and is to be restarted. The first restart comes at once.
    pub fn back_off(&mut self) {
        let pod = describe_pod(self.pod);
        let pause = match self.back_off_seconds() {
            seconds @ ..60 => format!("{seconds}s"),
            seconds => format!("{}m{}s", seconds / 60, seconds % 60),
        };
        let message = format!("back-off {pause} restarting failed container={} pod={pod}", self.spec.name);
        self.wait(CRASH_LOOP, Some(message));
    }

    pub fn is_back_off_over(&self, now: &Time) -> bool {
        let last_run = self.status.last_state.as_ref().and_then(|state| state.terminated.as_ref());
        let finished = last_run.and_then(|run| run.finished_at.as_ref());
        finished.is_none_or(|finished| now.0.as_second() - finished.0.as_second() >= self.back_off_seconds())
    }

    fn back_off_seconds(&self) -> i64 {
        match self.status.restart_count {
            ..=0 => 0,
            restarts => (FIRST_BACK_OFF_SECONDS << (restarts - 1).min(8)).min(LONGEST_BACK_OFF_SECONDS),
        }
    }

    fn enter(&mut self, state: ContainerState) {
        let earlier = self.status.state.replace(state);
        if let Some(earlier) = earlier.filter(|earlier| earlier.terminated.is_some()) {
            self.status.last_state = Some(earlier);
        }
        self.status.ready = false;
        self.status.started = Some(false);
    }

    fn image(&self) -> Result<String, &'static str> {
        image::normalise(self.spec.image.as_deref().unwrap_or_default())
    }
}

/// As a kubelet names a Pod in its messages.
pub(super) fn describe_pod(pod: &Pod) -> String {
    format!("{}_{}({})", name(pod), pod.metadata.namespace.as_deref().unwrap_or_default(), uid(pod))
}

/// From 1.35 a container's own policy comes before the Pod's.
pub fn restart_policy<'a>(pod: &'a PodSpec, container: &'a Container) -> &'a str {
    container.restart_policy.as_deref().or(pod.restart_policy.as_deref()).unwrap_or("Always")
}
