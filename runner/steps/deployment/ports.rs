//! The ports of a container that are used from outside: by its probe, and by the Services of its webhooks.

use std::collections::BTreeMap;

use k8s_openapi::{
    api::core::v1::{Probe, Service},
    apimachinery::pkg::util::intstr::IntOrString,
};
use kube::ResourceExt;

use super::PodContainer;
use crate::{
    host::free_port,
    model::{Fault, Problem},
    steps::{launch::HttpProbe, webhook::ServicePort},
};

/// For each port of the container, the machine's port that leads to it.
#[derive(Default)]
pub struct Ports(pub BTreeMap<u16, u16>);

impl Ports {
    pub fn publish(&mut self, inner: u16) -> Result<u16, Fault> {
        let outer = self.0.get(&inner).copied().map_or_else(free_port, Ok)?;
        self.0.insert(inner, outer);
        Ok(outer)
    }
}

impl PodContainer {
    /// The container's port for each port of the Services that select its Pod.
    pub fn service_ports(&self, services: &[Service]) -> BTreeMap<ServicePort, u16> {
        let others = self.spec.containers.iter().filter(|container| container.name != self.container.name);
        let theirs: Vec<i32> = others
            .flat_map(|other| other.ports.iter().flatten())
            .map(|port| port.container_port)
            .collect();
        let mut routes = BTreeMap::new();
        for service in services {
            let Some((spec, selector)) = service.spec.as_ref().and_then(|spec| Some((spec, spec.selector.as_ref()?)))
            else {
                continue;
            };
            if selector.is_empty() || selector.iter().any(|(key, value)| self.pod.labels().get(key) != Some(value)) {
                continue;
            }
            for port in spec.ports.iter().flatten() {
                let target = self.port(port.target_port.as_ref().unwrap_or(&IntOrString::Int(port.port)));
                let key = ServicePort {
                    namespace: service.namespace().unwrap_or_default(),
                    name: service.name_any(),
                    port: port.port,
                };
                routes
                    .extend(target.filter(|target| !theirs.contains(&i32::from(*target))).map(|target| (key, target)));
            }
        }
        routes
    }

    /// The check for its readiness probe, or else for another. A probe that runs a command of the image gives none.
    pub fn readiness(&self) -> Result<Option<(u16, Option<HttpProbe>)>, Problem> {
        let probes = [&self.container.readiness_probe, &self.container.startup_probe, &self.container.liveness_probe];
        let Some(Probe { http_get, tcp_socket, grpc, .. }) =
            probes.into_iter().flatten().find(|probe| probe.exec.is_none())
        else {
            return Ok(None);
        };
        let grpc = grpc.as_ref().map(|grpc| IntOrString::Int(grpc.port));
        let port = http_get
            .as_ref()
            .map(|get| &get.port)
            .or(tcp_socket.as_ref().map(|tcp| &tcp.port))
            .or(grpc.as_ref());
        let port = port
            .and_then(|port| self.port(port))
            .ok_or_else(|| Problem::new("its probe names a port that the container lacks"))?;
        let request = http_get.as_ref().map(|get| HttpProbe {
            is_tls: get.scheme.as_deref() == Some("HTTPS"),
            path: get.path.clone().unwrap_or_default(),
            headers: get
                .http_headers
                .iter()
                .flatten()
                .map(|header| (header.name.clone(), header.value.clone()))
                .collect(),
            passing: 200..400,
        });
        Ok(Some((port, request)))
    }
}
