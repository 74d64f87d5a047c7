//! Probes that can never pass, whatever the container does. No I/O.

use k8s_openapi::{api::core::v1::Container, apimachinery::pkg::util::intstr::IntOrString};

use crate::model::Version;

/// A probe that names a port which its container lacks. The kubelet throws each of its results away.
pub struct UnresolvedProbe<'a> {
    /// The container then does not even count as started.
    pub is_startup: bool,
    pub port: &'a str,
}

/// A liveness probe is no such matter: with no result, it counts as passed.
pub fn unresolved_probe(container: &Container) -> Option<UnresolvedProbe<'_>> {
    let has_port = |name| container.ports.iter().flatten().any(|port| port.name.as_ref() == Some(name));
    [(true, &container.startup_probe), (false, &container.readiness_probe)]
        .into_iter()
        .find_map(|(is_startup, probe)| {
            let probe = probe.as_ref()?;
            match probe
                .http_get
                .as_ref()
                .map(|get| &get.port)
                .or(probe.tcp_socket.as_ref().map(|tcp| &tcp.port))?
            {
                IntOrString::String(port) if !has_port(port) => Some(UnresolvedProbe { is_startup, port }),
                _ => None,
            }
        })
}

impl UnresolvedProbe<'_> {
    pub fn kind(&self) -> &'static str {
        if self.is_startup { "Startup" } else { "Readiness" }
    }

    /// The message of the event, from `pkg/kubelet/prober/prober.go` and `pkg/probe/util.go`.
    pub(super) fn message(&self, version: Version) -> String {
        let (kind, port) = (self.kind(), self.port);
        let state = if version.before(33) { "" } else { " and resulted in unknown state" };
        match version.before(37) {
            true => format!("{kind} probe errored{state}: strconv.Atoi: parsing {port:?}: invalid syntax"),
            false => format!("{kind} probe errored{state}: port {port:?} not found"),
        }
    }
}
