//! Command lines. Every path is relative to the cluster's private directory, which is the servers' working directory.

use std::path::{Path, PathBuf};

use super::services::SERVICE_RANGE;
use crate::{
    audit::audit_flags,
    cluster::{Flag, Settings},
    model::{Fault, FaultContext, Version},
};

/// A Unix socket in the private directory keeps other users out of etcd. etcd wants it shaped like a host and port, and
/// being relative it escapes the limit on the length of a socket's path.
pub(super) const ETCD_SOCKET: &str = "localhost:2379";

pub(super) const CONTROLLERS_KUBECONFIG: &str = "controllers.kubeconfig";
pub(super) const SCHEDULER_KUBECONFIG: &str = "scheduler.kubeconfig";

/// What a component's command line depends on.
#[derive(Clone, Copy)]
pub(super) struct FlagInputs<'a> {
    pub version: Version,
    /// The apiserver's port.
    pub port: u16,
    pub settings: &'a Settings,
}

pub(super) fn etcd(FlagInputs { settings, .. }: FlagInputs<'_>) -> Vec<String> {
    let mut flags = owned(&[
        "--name=default",
        "--data-dir=etcd",
        "--listen-peer-urls=unix://localhost:2380",
        "--initial-advertise-peer-urls=unix://localhost:2380",
        "--initial-cluster=default=unix://localhost:2380",
        // A lone member still waits out an election.
        "--heartbeat-interval=20",
        "--election-timeout=100",
    ]);
    flags.push(format!("--listen-client-urls=unix://{ETCD_SOCKET}"));
    flags.push(format!("--advertise-client-urls=unix://{ETCD_SOCKET}"));
    with_user_flags(flags, &settings.flags.etcd)
}

/// Flags that affect the API's answers have kubeadm's values.
pub(super) fn apiserver(FlagInputs { version, port, settings }: FlagInputs<'_>) -> Vec<String> {
    let mut flags = owned(&[
        "--bind-address=127.0.0.1",
        "--advertise-address=127.0.0.1",
        // Endpoints may not hold a loopback address.
        "--endpoint-reconciler-type=none",
        "--cert-dir=.",
        "--tls-cert-file=apiserver.crt",
        "--tls-private-key-file=apiserver.key",
        "--client-ca-file=ca.crt",
        "--authorization-mode=Node,RBAC",
        "--enable-admission-plugins=NodeRestriction",
        "--allow-privileged=true",
        "--service-account-issuer=https://kubernetes.default.svc.cluster.local",
        "--service-account-key-file=sa.pub",
        "--service-account-signing-key-file=sa.key",
        "--requestheader-client-ca-file=front-proxy-ca.crt",
        "--requestheader-allowed-names=front-proxy-client",
        "--requestheader-username-headers=X-Remote-User",
        "--requestheader-group-headers=X-Remote-Group",
        "--requestheader-extra-headers-prefix=X-Remote-Extra-",
        "--proxy-client-cert-file=front-proxy.crt",
        "--proxy-client-key-file=front-proxy.key",
    ]);
    flags.push(format!("--secure-port={port}"));
    flags.push(format!("--etcd-servers=unix://{ETCD_SOCKET}"));
    flags.push(format!("--service-cluster-ip-range={SERVICE_RANGE}"));
    flags.extend(version.before(20).then(|| "--insecure-port=0".to_owned()));
    flags.extend(feature_gates(settings));
    with_user_flags(flags, &settings.flags.apiserver)
}

pub(super) fn controller_manager(FlagInputs { version, settings, .. }: FlagInputs<'_>) -> Vec<String> {
    let mut flags = owned(&[
        "--secure-port=0",
        "--leader-elect=false",
        "--root-ca-file=ca.crt",
        "--service-account-private-key-file=sa.key",
        "--cluster-signing-cert-file=ca.crt",
        "--cluster-signing-key-file=ca.key",
        // By default it would create a directory under /usr.
        "--flex-volume-plugin-dir=volume-plugins",
        // Dozens of tests start at once, and the default of 20 requests a second would keep them waiting.
        "--kube-api-qps=500",
        "--kube-api-burst=1000",
    ]);
    flags.push(format!("--kubeconfig={CONTROLLERS_KUBECONFIG}"));
    flags.extend(version.before(22).then(|| "--port=0".to_owned()));
    flags.extend(feature_gates(settings));
    with_user_flags(flags, &settings.flags.controller_manager)
}

pub(super) fn scheduler(FlagInputs { version, settings, .. }: FlagInputs<'_>) -> Vec<String> {
    let mut flags = owned(&["--secure-port=0", "--leader-elect=false", "--kube-api-qps=500", "--kube-api-burst=1000"]);
    flags.push(format!("--kubeconfig={SCHEDULER_KUBECONFIG}"));
    flags.extend(version.before(23).then(|| "--port=0".to_owned()));
    flags.extend(feature_gates(settings));
    with_user_flags(flags, &settings.flags.scheduler)
}

/// Returns the log's directory. An apiserver has only one audit log, so the user's own audit flags turn ours off.
pub(super) fn enable_audit_log(settings: &mut Settings, scratch: &Path) -> Result<Option<PathBuf>, Fault> {
    let is_audit_flag = |flag: &Flag| flag.split().0.replace('_', "-").starts_with("audit-");
    if settings.flags.apiserver.iter().any(is_audit_flag) {
        return Ok(None);
    }
    let dir = std::path::absolute(scratch.join("audit")).doing("find the cluster's directory")?;
    let log = format!("--audit-log-path={}", dir.join("apiserver.log").display());
    settings.flags.apiserver.extend(audit_flags(&dir)?.into_iter().chain([log]).map(Flag));
    Ok(Some(dir))
}

/// What an apiserver that another program starts needs, to answer as the column's own does.
pub(super) fn for_external_apiserver(settings: &Settings) -> Vec<String> {
    with_user_flags(feature_gates(settings).into_iter().collect(), &settings.flags.apiserver)
}

pub(super) fn for_simulated_nodes(settings: &mut Settings) {
    // By default a node's name comes first, and would be looked up in the user's DNS.
    add_defaults(&mut settings.flags.apiserver, &["--kubelet-preferred-address-types=InternalIP"]);
    let controller_manager = [
        // With no heartbeats, a cluster that is not in use stays quiet.
        "--node-monitor-grace-period=1000h",
        "--node-monitor-period=1s",
        // A PersistentVolumeClaim that loses a race waits for the next sync.
        "--pvclaimbinder-sync-period=1s",
    ];
    add_defaults(&mut settings.flags.controller_manager, &controller_manager);
}

/// No controllers, and so no admission that relies on them.
pub(super) fn as_envtest(settings: &mut Settings) {
    settings.controllers = false;
    settings.nodes.clear();
    let flags =
        ["--authorization-mode=RBAC", "--enable-admission-plugins=", "--disable-admission-plugins=ServiceAccount"];
    add_defaults(&mut settings.flags.apiserver, &flags);
}

pub(super) fn add_defaults(user_flags: &mut Vec<Flag>, defaults: &[&str]) {
    *user_flags = with_user_flags(owned(defaults), user_flags).into_iter().map(Flag).collect();
}

fn feature_gates(settings: &Settings) -> Option<String> {
    settings.feature_gate_list().map(|gates| format!("--feature-gates={gates}"))
}

/// A user's flag replaces ours of the same name. Given twice, a list such as `--authorization-mode` would add up.
fn with_user_flags(mut flags: Vec<String>, extra: &[Flag]) -> Vec<String> {
    let name = |flag: &str| flag.split('=').next().map(str::to_owned);
    flags.retain(|ours| {
        ours.starts_with("--feature-gates=") || extra.iter().all(|theirs| name(&theirs.0) != name(ours))
    });
    flags.extend(extra.iter().map(|flag| flag.0.clone()));
    flags
}

fn owned(flags: &[&str]) -> Vec<String> {
    flags.iter().map(ToString::to_string).collect()
}
