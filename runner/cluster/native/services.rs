//! The Service range, and how a call from the apiserver to a Service ends: at once, and on this machine.

use std::{net::UdpSocket, path::Path};

use serde_json::json;

use crate::{
    host::write_private,
    model::{Fault, Version},
};

/// The apiserver dials webhook Services at their ClusterIP, which with the usual range would be the user's network.
pub(super) const SERVICE_RANGE: &str = "127.96.0.0/16";
pub(super) const KUBERNETES_SERVICE_IP: &str = "127.96.0.1";
const EGRESS_CONFIG: &str = "egress.json";
/// Nothing ever listens there.
const EGRESS_SOCKET: &str = "no-route-to-services.sock";

/// The apiserver says in words alone which address it could not reach.
pub fn is_unreachable_service(message: &str) -> bool {
    message.contains("dial tcp 127.96.") || message.contains(EGRESS_SOCKET)
}

/// macOS has only 127.0.0.1 on loopback, and drops what is sent to the rest, so each call would wait out its time
/// limit. There, this flag sends such calls to a proxy that does not exist. The file is written to `dir`.
pub(super) fn egress_flag(version: Version, dir: &Path) -> Result<Option<String>, Fault> {
    if version.before(18) || UdpSocket::bind((KUBERNETES_SERVICE_IP, 0)).is_ok() {
        return Ok(None);
    }
    let connection = json!({"proxyProtocol": "HTTPConnect", "transport": {"uds": {"udsName": EGRESS_SOCKET}}});
    let config = json!({
        "apiVersion": "apiserver.k8s.io/v1beta1",
        "kind": "EgressSelectorConfiguration",
        "egressSelections": [{"name": "cluster", "connection": connection}],
    });
    write_private(&dir.join(EGRESS_CONFIG), config.to_string().as_bytes())?;
    Ok(Some(format!("--egress-selector-config-file={EGRESS_CONFIG}")))
}
