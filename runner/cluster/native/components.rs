//! The servers of a native control plane. Another server is another entry in [`COMPONENTS`].

use std::{path::Path, time::Duration};

use serde_json::json;

use super::flags::{self, FlagInputs};
use crate::{
    api::{Api, Request},
    binaries::Program,
    cluster::{Settings, handle::DEFAULT_ACCOUNT},
    host::{Backoff, Instant, random_name},
    model::Fault,
};

const PROBES: &str = "/api/v1/namespaces/kube-system/replicationcontrollers";
/// The probe may never be reconciled: the user's flags can turn the replication controller off.
const PROBE_LIMIT: Duration = Duration::from_secs(30);

pub(super) struct Component {
    pub program: Program,
    pub tier: Tier,
    pub is_enabled: fn(&Settings) -> bool,
    pub flags: fn(FlagInputs<'_>) -> Vec<String>,
    pub env: &'static [(&'static str, &'static str)],
    /// For a client of the apiserver: the file to write its credentials to. Its user is `system:PROGRAM`.
    pub kubeconfig: Option<&'static str>,
    pub readiness: Readiness,
}

/// The tiers start in this order, and stop in reverse.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Tier {
    /// Keeps running through a restart or an upgrade.
    Storage,
    Api,
    /// Starts only once the setups have installed their CRDs.
    Controllers,
}

pub(super) enum Readiness {
    /// This file exists in the cluster's directory.
    Socket(&'static str),
    /// The apiserver answers a GET of each of these paths.
    Paths(&'static [&'static str]),
    /// A controller is seen to reconcile an object.
    Reconciles,
}

pub(super) static COMPONENTS: &[Component] = &[
    Component {
        program: Program::Etcd,
        tier: Tier::Storage,
        is_enabled: |_| true,
        flags: flags::etcd,
        // Not a flag, which an etcd too old to know it would refuse.
        env: &[("ETCD_UNSAFE_NO_FSYNC", "true")],
        kubeconfig: None,
        // An apiserver that finds no socket waits a whole second before it dials again.
        readiness: Readiness::Socket(flags::ETCD_SOCKET),
    },
    Component {
        program: Program::KubeApiserver,
        tier: Tier::Api,
        is_enabled: |_| true,
        flags: flags::apiserver,
        env: &[],
        kubeconfig: None,
        // The apiserver reports ready before it has created all of these.
        readiness: Readiness::Paths(&[
            "/readyz",
            "/api/v1/namespaces/default/services/kubernetes",
            "/api/v1/namespaces/kube-system",
            "/api/v1/namespaces/kube-public",
            "/api/v1/namespaces/kube-node-lease",
        ]),
    },
    Component {
        program: Program::KubeControllerManager,
        tier: Tier::Controllers,
        is_enabled: |settings| settings.controllers,
        flags: flags::controller_manager,
        env: &[],
        kubeconfig: Some(flags::CONTROLLERS_KUBECONFIG),
        readiness: Readiness::Reconciles,
    },
    Component {
        program: Program::KubeScheduler,
        tier: Tier::Controllers,
        is_enabled: |settings| settings.node_count() > 0,
        flags: flags::scheduler,
        env: &[],
        kubeconfig: Some(flags::SCHEDULER_KUBECONFIG),
        // No check: Pods wait for the scheduler anyway, and it starts sooner than the controller-manager.
        readiness: Readiness::Paths(&[]),
    },
];

impl Tier {
    pub fn components(self) -> impl DoubleEndedIterator<Item = &'static Component> {
        COMPONENTS.iter().filter(move |component| component.tier == self)
    }
}

impl Readiness {
    pub async fn wait(&self, dir: &Path, api: &Api) {
        match self {
            Self::Socket(name) => {
                let mut backoff = Backoff::up_to(Duration::from_millis(10));
                while !dir.join(name).exists() {
                    backoff.pause().await;
                }
            }
            Self::Paths(paths) => {
                for path in *paths {
                    api.until_found(path).await;
                }
            }
            // On a new cluster, the default ServiceAccount shows that the controllers work.
            Self::Reconciles => match api.get(DEFAULT_ACCOUNT).await {
                Ok(response) if response.is_success() => drop(until_probe_is_reconciled(api).await),
                _ => api.until_found(DEFAULT_ACCOUNT).await,
            },
        }
    }
}

/// A ReplicationController with no replicas gets a status and nothing else, so deleting it leaves no trace. If a
/// test's own admission rules refuse it, this returns at once.
pub(super) async fn until_probe_is_reconciled(api: &Api) -> Result<(), Fault> {
    let name = random_name("km-");
    let template = json!({
        "metadata": {"labels": {"kubematrix.dev/probe": name}},
        "spec": {"containers": [{"name": "none", "image": "none"}]},
    });
    let probe = json!({"metadata": {"name": name}, "spec": {"replicas": 0, "template": template}});
    if !api.send(&Request::post(PROBES, &probe)).await?.is_success() {
        return Ok(());
    }
    let path = format!("{PROBES}/{name}");
    let deadline = Instant::now() + PROBE_LIMIT;
    let mut backoff = Backoff::up_to(Duration::from_millis(50));
    while api.get(&path).await?.body()["status"]["observedGeneration"].is_null() && Instant::now() < deadline {
        backoff.pause().await;
    }
    api.send(&Request::delete(path).query("propagationPolicy", "Background")).await.map(drop)
}
