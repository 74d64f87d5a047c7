//! What an apiserver is told to log, and the groups by which its callers are told apart.

use std::{fs, path::Path};

use serde_json::json;

use crate::{
    host::write_private,
    model::{Fault, FaultContext},
};

/// The runner's own requests are in this group, and are not recorded.
pub const RUNNER_GROUP: &str = "kubematrix:runner";
const SESSION_PREFIX: &str = "kubematrix:session:";
const CONTROL_PLANE_USERS: [&str; 3] = ["system:apiserver", "system:kube-controller-manager", "system:kube-scheduler"];
/// CRDs are large, and reviews hold tokens.
const WITHOUT_BODY: [&str; 2] = ["apiextensions.k8s.io", "authentication.k8s.io"];
/// The log is read as it grows, so one older file is room enough.
const ROTATION: [&str; 2] = ["--audit-log-maxsize=16", "--audit-log-maxbackup=1"];

/// Writes the policy into `dir`, and returns all flags but `--audit-log-path`, which must name a `.log` file there.
pub fn audit_flags(dir: &Path) -> Result<Vec<String>, Fault> {
    let rules = json!([
        {"level": "Metadata", "verbs": ["create", "delete"], "resources": [{"resources": ["namespaces"]}]},
        {"level": "None", "userGroups": [RUNNER_GROUP]},
        {"level": "None", "users": CONTROL_PLANE_USERS},
        {"level": "Metadata", "resources": WITHOUT_BODY.map(|group| json!({"group": group}))},
        // A patch may be YAML, for which the server would drop the whole event.
        {"level": "Request", "verbs": ["create", "update"]},
        {"level": "Metadata"},
    ]);
    let policy =
        json!({"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "omitStages": ["RequestReceived"], "rules": rules});
    fs::create_dir_all(dir).doing("make a directory for the audit log")?;
    let file = dir.join("policy.json");
    write_private(&file, policy.to_string().as_bytes())?;
    let policy_flag = format!("--audit-policy-file={}", file.display());
    Ok(ROTATION.map(str::to_owned).into_iter().chain([policy_flag]).collect())
}

/// The group of a session's commands, or of one of its processes.
pub fn session_group(session: &str, process: Option<&str>) -> String {
    format!("{SESSION_PREFIX}{session}{}", process.map(|name| format!(":{name}")).unwrap_or_default())
}

/// The inverse of [`session_group`].
pub(super) fn parse_group(group: &str) -> Option<(&str, Option<&str>)> {
    let rest = group.strip_prefix(SESSION_PREFIX)?;
    Some(rest.split_once(':').map_or((rest, None), |(session, process)| (session, Some(process))))
}
