//! A workload and its Pods, as the server has them now.

use http::StatusCode;
use k8s_openapi::api::{batch::v1::JobCondition, core::v1::Pod};
use kube::core::{ObjectMeta, PartialObjectMeta};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use self::WorkloadKind::{CronJob, DaemonSet, Deployment, Job, ReplicaSet, StatefulSet};
use super::PodGoal;
use crate::{
    api::{Api, Request, Resource, Response},
    cluster::CONTROLLER_MANAGER,
    model::Fault,
    session::Session,
};

const REVISION: &str = "deployment.kubernetes.io/revision";

/// A workload of any kind, with only the fields that are the same in every API version.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(in crate::install) struct Workload {
    api_version: String,
    kind: WorkloadKind,
    pub metadata: ObjectMeta,
    spec: WorkloadSpec,
    #[serde(default)]
    status: WorkloadStatus,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize, Serialize)]
enum WorkloadKind {
    Pod,
    ReplicationController,
    ReplicaSet,
    Deployment,
    StatefulSet,
    DaemonSet,
    Job,
    CronJob,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WorkloadSpec {
    replicas: Option<usize>,
    parallelism: Option<usize>,
    completions: Option<usize>,
    paused: bool,
    suspend: bool,
    template: Value,
    job_template: Value,
    update_strategy: Value,
    volume_claim_templates: Vec<PartialObjectMeta>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WorkloadStatus {
    observed_generation: Option<i64>,
    replicas: usize,
    ready_replicas: usize,
    updated_replicas: usize,
    desired_number_scheduled: usize,
    updated_number_scheduled: usize,
    number_ready: usize,
    /// The conditions of every kind have the fields of a Job's that are read here.
    conditions: Vec<JobCondition>,
}

/// The Pods of a namespace, and the ReplicaSets between them and their Deployments.
pub(super) struct NamespacePods {
    pods: Vec<Pod>,
    replica_sets: Vec<PartialObjectMeta>,
}

impl Workload {
    pub async fn read(api: &Api, path: &str) -> Result<Option<Self>, Fault> {
        let response = api.get(path).await?;
        (!response.is_not_found()).then(|| response.decode("read a workload")).transpose()
    }

    fn desired(&self) -> usize {
        match self.kind {
            _ if self.spec.paused || self.spec.suspend => 0,
            WorkloadKind::Pod => 1,
            Job if self.condition("Complete").is_some() => 0,
            Job => [self.spec.parallelism, self.spec.completions].into_iter().flatten().fold(1, usize::min),
            DaemonSet => self.status.desired_number_scheduled,
            _ => self.spec.replicas.unwrap_or(1),
        }
    }

    fn is_observed(&self) -> bool {
        matches!(self.kind, WorkloadKind::Pod | Job) || self.status.observed_generation >= self.metadata.generation
    }

    fn condition(&self, kind: &str) -> Option<&JobCondition> {
        self.status.conditions.iter().find(|one| one.type_ == kind && one.status == "True")
    }

    pub fn failure(&self) -> Option<String> {
        let failed = self.condition("Failed").filter(|_| self.kind == Job)?.clone();
        Some(format!("{}: {}", failed.reason.unwrap_or_default(), failed.message.unwrap_or_default()))
    }

    /// A controller that cannot create a Pod may never write its status.
    pub fn lacks_pods(&self, pods: &[&Pod]) -> bool {
        pods.len() < self.desired() || !self.is_observed()
    }

    /// How far the Pods have got, or `None` if they have reached `goal`.
    pub(super) fn progress(&self, goal: PodGoal, pods: &[&Pod]) -> Option<String> {
        let Self { kind, spec, status, .. } = self;
        let desired = self.desired();
        if !self.is_observed() {
            return Some("its controller has not acted on it".into());
        }
        let count = |is_there: fn(&Pod) -> bool| pods.iter().filter(|pod| is_there(pod)).count();
        let is_replaced_by_hand = spec.update_strategy["type"] == "OnDelete"
            || spec.update_strategy["rollingUpdate"]["partition"].as_u64() > Some(0);
        let (done, what) = match (goal, kind) {
            (PodGoal::Finished, Job) if self.condition("Complete").is_some() => return None,
            (PodGoal::Finished, Job) => return Some("it has not completed".into()),
            (PodGoal::Finished, _) => (count(|pod| phase(pod) == "Succeeded"), "completed"),
            // The next of a StatefulSet's Pods is made only once one is ready.
            (PodGoal::Admitted, StatefulSet) if !pods.is_empty() => return None,
            (PodGoal::Scheduled, StatefulSet) if !pods.is_empty() && count(is_scheduled) == pods.len() => return None,
            (PodGoal::Admitted, _) => (pods.len(), "created"),
            (PodGoal::Scheduled, _) => (count(is_scheduled), "scheduled"),
            (PodGoal::Ready, WorkloadKind::Pod | Job) => {
                (count(|pod| phase(pod) == "Succeeded" || is_ready(pod)), "ready")
            }
            (PodGoal::Ready, DaemonSet) if is_replaced_by_hand => (status.number_ready, "ready"),
            (PodGoal::Ready, DaemonSet) => (status.number_ready.min(status.updated_number_scheduled), "ready"),
            (PodGoal::Ready, StatefulSet) if !is_replaced_by_hand => {
                (status.ready_replicas.min(status.updated_replicas), "ready")
            }
            (PodGoal::Ready, Deployment) => (count(is_ready), "ready"),
            (PodGoal::Ready, _) => (status.ready_replicas.min(status.replicas), "ready"),
        };
        // The rest of a rolling update waits for the first Pods to be ready.
        let needed = if goal < PodGoal::Ready && status.replicas > pods.len() { desired.min(1) } else { desired };
        (done < needed).then(|| format!("{done} of {desired} Pods are {what}"))
    }

    /// Whether the workload's controller would replace a Pod. What a hook's Pods needed may be gone.
    pub fn makes_pods(&self) -> bool {
        let is_hook = self.metadata.annotations.as_ref().is_some_and(|all| all.contains_key("helm.sh/hook"));
        // Other nodes may suit a DaemonSet, and a suspended CronJob is run by hand.
        let would_run = matches!(self.kind, DaemonSet | CronJob) || self.condition("Complete").is_some();
        self.kind != WorkloadKind::Pod && (!is_hook || self.kind == CronJob) && (would_run || self.desired() > 0)
    }

    pub fn template(&self) -> &Value {
        if self.kind == CronJob { &self.spec.job_template["spec"]["template"] } else { &self.spec.template }
    }

    /// The answer to a dry run of such a Pod as its controller would create.
    pub async fn try_pod(&self, session: &Session, namespace: &str) -> Result<Response, Fault> {
        let mut spec = self.template()["spec"].clone();
        let mut volumes = spec["volumes"].as_array().cloned().unwrap_or_default();
        for name in self.spec.volume_claim_templates.iter().filter_map(|claim| claim.metadata.name.as_ref()) {
            volumes.retain(|volume| volume["name"] != *name);
            volumes.push(json!({"name": name, "persistentVolumeClaim": {"claimName": name}}));
        }
        json_patch::merge(&mut spec, &json!({"volumes": volumes}));
        let template = &self.template()["metadata"];
        let ObjectMeta { name, uid, .. } = &self.metadata;
        let kind = match self.kind {
            Deployment => ReplicaSet,
            CronJob => Job,
            own => own,
        };
        let owner = json!({"apiVersion": self.api_version, "kind": kind, "name": name, "uid": uid, "controller": true});
        let owners = Vec::from_iter(uid.is_some().then_some(owner));
        let metadata = json!({"name": name, "labels": template["labels"], "annotations": template["annotations"], "ownerReferences": owners});
        let pod = json!({"metadata": metadata, "spec": spec});
        // A profile may allow an admin more than a controller.
        let actor = session.testbed.system_actor(CONTROLLER_MANAGER);
        let create = Request::post(in_namespace("/api/v1", namespace, "pods"), &pod);
        session.api().send(&create.dry_run().acting_as(actor.as_ref())).await
    }
}

impl NamespacePods {
    pub async fn read(api: &Api, namespace: &str) -> Result<Self, Fault> {
        let replica_sets = in_namespace("/apis/apps/v1", namespace, "replicasets");
        Ok(Self {
            pods: api.list(Request::get(in_namespace("/api/v1", namespace, "pods"))).await?,
            replica_sets: api.list(Request::get(replica_sets).metadata_only()).await?,
        })
    }

    /// The uids of the objects that make the workload's Pods. For a Deployment, that is its newest ReplicaSet.
    pub fn owners<'a>(&'a self, workload: &'a Workload) -> Vec<&'a str> {
        let revision = |metadata: &'a ObjectMeta| metadata.annotations.as_ref()?.get(REVISION);
        let own = workload.metadata.uid.as_deref().unwrap_or_default();
        let is_newest = |set: &&'a ObjectMeta| {
            is_owned_by(set, &[own]) && workload.is_observed() && revision(set) == revision(&workload.metadata)
        };
        let newest = self.replica_sets.iter().map(|set| &set.metadata).filter(is_newest);
        newest.filter_map(|set| set.uid.as_deref()).chain([own]).collect()
    }

    pub fn pods_of(&self, workload: &Workload) -> Vec<&Pod> {
        let owners = self.owners(workload);
        let is_own = |pod: &&Pod| pod.metadata.uid == workload.metadata.uid || is_owned_by(&pod.metadata, &owners);
        let live = self.pods.iter().filter(|pod| pod.metadata.deletion_timestamp.is_none());
        live.filter(is_own).collect()
    }

    /// A text that changes whenever a Pod comes, goes or gets further.
    pub fn summary(&self) -> String {
        let one = |pod: &Pod| format!("{:?} {} {} {}", pod.metadata.uid, is_scheduled(pod), phase(pod), is_ready(pod));
        self.pods.iter().filter(|pod| phase(pod) != "Failed").map(one).collect()
    }
}

/// Whether admission or validation has refused a Pod. RBAC's denial of our own dry run names no object.
pub(in crate::install) fn is_refused(trial: &Response) -> bool {
    match trial.status {
        StatusCode::FORBIDDEN => trial.body()["details"]["name"].is_string() || trial.body()["details"].is_null(),
        // The ResourceQuota plugin gives this refusal no status of its own.
        StatusCode::INTERNAL_SERVER_ERROR => trial.message().starts_with("insufficient quota to "),
        status => status == StatusCode::UNPROCESSABLE_ENTITY,
    }
}

/// The path of an object of the core group.
pub(in crate::install) fn core_path(namespace: &str, resource: &str, name: &str) -> String {
    Resource::item_in(&in_namespace("/api/v1", namespace, resource), name)
}

pub(in crate::install) fn in_namespace(root: &str, namespace: &str, resource: &str) -> String {
    format!("{}/{resource}", Resource::item_in(&format!("{root}/namespaces"), namespace))
}

fn is_owned_by(metadata: &ObjectMeta, uids: &[&str]) -> bool {
    metadata.owner_references.iter().flatten().any(|owner| uids.contains(&&*owner.uid))
}

pub(super) fn phase(pod: &Pod) -> &str {
    pod.status.as_ref().and_then(|status| status.phase.as_deref()).unwrap_or_default()
}

pub(super) fn is_scheduled(pod: &Pod) -> bool {
    pod.spec.as_ref().is_some_and(|spec| spec.node_name.is_some())
}

pub(super) fn is_ready(pod: &Pod) -> bool {
    let mut conditions = pod.status.iter().flat_map(|status| status.conditions.iter().flatten());
    conditions.any(|condition| condition.type_ == "Ready" && condition.status == "True")
}
