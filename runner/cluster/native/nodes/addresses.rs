//! The addresses of simulated nodes, Pods and load balancers.
//!
//! The apiserver dials them for logs and proxies, and so may the user's operator. Endpoints refuse loopback, and any
//! ordinary range could be the user's network. So they are multicast addresses, to which the kernel refuses TCP itself.

use std::net::Ipv4Addr;

const NODES: Ipv4Addr = Ipv4Addr::new(239, 1, 0, 0);
const LOAD_BALANCERS: Ipv4Addr = Ipv4Addr::new(239, 2, 0, 0);
const PODS: Ipv4Addr = Ipv4Addr::new(239, 128, 0, 0);

pub(super) fn of_node(number: u32) -> Ipv4Addr {
    in_network(NODES, 16, number)
}

/// No two objects have the same resourceVersion, so nothing has to be remembered.
pub(super) fn of_load_balancer(resource_version: Option<&str>) -> Ipv4Addr {
    in_network(LOAD_BALANCERS, 16, number(resource_version))
}

pub(super) fn of_pod(resource_version: Option<&str>) -> Ipv4Addr {
    in_network(PODS, 23, number(resource_version))
}

fn number(resource_version: Option<&str>) -> u32 {
    resource_version.and_then(|text| text.parse().ok()).unwrap_or_default()
}

fn in_network(network: Ipv4Addr, host_bits: u32, host: u32) -> Ipv4Addr {
    Ipv4Addr::from_bits(network.to_bits() | (host % (1 << host_bits)))
}
