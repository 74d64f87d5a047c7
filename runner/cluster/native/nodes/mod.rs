//! Simulated nodes: what the kubelets, a volume provisioner and a load balancer would write, with no container run.
//!
//! All state is in the cluster's own objects, so the simulator can stop and start with the other controllers.

mod addresses;
mod behaviour;
mod conditions;
mod containers;
mod controller;
mod image;
mod kubelet;
mod load_balancer;
mod mounts;
mod node;
mod pod_status;
mod probes;
mod references;
mod versions;
mod volumes;

use std::{sync::Arc, time::SystemTime};

pub use containers::restart_policy;
use k8s_openapi::{apimachinery::pkg::apis::meta::v1::Time, jiff::Timestamp};
pub use node::SIMULATED_RUNTIME;
pub use probes::unresolved_probe;
pub use references::{ASSUMED_PRESENT, MissingPart, MissingRef, StartError};
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

use self::{
    behaviour::Namespaces,
    controller::run,
    kubelet::Kubelets,
    load_balancer::LoadBalancers,
    node::SimulatedNodes,
    volumes::{Provisioner, Reclaimer},
};
pub use self::{
    versions::is_safe_sysctl,
    volumes::{DEFAULT_CLASS, PROVISIONER},
};
use crate::{
    api::Api,
    cluster::{Profile, Settings, handle::ServerExit},
    model::{Fault, Version},
};

/// The simulation runs until this is dropped.
pub(super) struct Simulator(#[expect(dead_code, reason = "held to keep it running")] AbortOnDropHandle<()>);

impl Simulator {
    /// Returns once the nodes are registered, and Pods can be scheduled to them.
    pub async fn start(api: Api, version: Version, settings: &Settings, exit: ServerExit) -> Result<Self, Fault> {
        let changes = watch::Sender::new(());
        let (nodes, ()) =
            tokio::try_join!(SimulatedNodes::register(&api, version, &settings.nodes, changes.clone()), async {
                let has_class = settings.profile.as_ref().is_none_or(Profile::has_default_storage_class);
                if has_class { volumes::add_default_class(&api).await } else { Ok(()) }
            })?;
        let nodes = Arc::new(nodes);
        let kubelets = Kubelets { version, nodes: nodes.clone(), changes: changes.subscribe() };
        let task = tokio::spawn(async move {
            let fault = tokio::select! {
                fault = run(&api, nodes) => fault,
                fault = run(&api, Arc::new(kubelets)) => fault,
                fault = run(&api, Arc::new(Namespaces { changes })) => fault,
                fault = run(&api, Arc::new(Provisioner)) => fault,
                fault = run(&api, Arc::new(Reclaimer)) => fault,
                fault = run(&api, Arc::new(LoadBalancers)) => fault,
            };
            exit.report(fault.context("the simulated nodes stopped"));
        });
        Ok(Self(AbortOnDropHandle::new(task)))
    }
}

/// In whole seconds, as the server stores it.
fn now() -> Time {
    let seconds = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
    Time(Timestamp::from_second(seconds.cast_signed()).unwrap_or_default())
}
