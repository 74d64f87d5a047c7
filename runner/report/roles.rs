//! The output of `rbac`: manifests that can be applied, with what else there is to say as comments.

use std::collections::BTreeMap;

use serde_json::json;

use super::one_line;
use crate::{
    model::{Fault, FaultContext},
    rbac::{LeastRoles, Permission},
    results::{Caller, Results, works_on},
};

const GROUP: &str = "rbac.authorization.k8s.io";

/// `verified` is a run that passed with only these roles.
pub fn roles_as_yaml(results: &Results, all: &[LeastRoles], verified: Option<&Results>) -> Result<String, Fault> {
    let versions = works_on(results.clusters.iter().map(|cluster| (&cluster.column, !cluster.record.is_empty())));
    let mut documents = Vec::new();
    let mut uses: BTreeMap<String, usize> = BTreeMap::new();
    for needs in all {
        let name = role_name(&needs.caller);
        let count = *uses.entry(name.clone()).and_modify(|count| *count += 1).or_insert(1);
        let name = if count == 1 { name } else { format!("{name}-{count}") };
        let mut text = comment(&format!("The least that covers the calls of {} on {versions}.", needs.caller));
        text += &comment("Code that no test reached may need more.");
        let passed = verified
            .map(|run| works_on(run.clusters.iter().map(|cluster| (&cluster.column, !cluster.record.is_empty()))));
        text.extend(
            passed.map(|versions| comment(&format!("Verified: the tests pass with only these roles on {versions}."))),
        );
        text += &manifests(needs, &name)?.join("---\n");
        if verified.is_none() {
            text += &listed("Denied in this run, so the calls that would have followed are missing:", &needs.denied);
        }
        text +=
            &listed("Needed for its owner references, and for the roles and bindings that it writes:", &needs.implied);
        text +=
            &listed("Kept from its roles, since the server checks them with no call of their own:", &needs.unaudited);
        for (role, unused) in &needs.unused {
            let (wide, exact): (Vec<_>, Vec<_>) = unused.iter().partition(|one| one.has_wildcard());
            text += &listed(&format!("Granted by {role}, and never used:"), exact);
            text += &listed(&format!("Granted by {role} as wildcards, which the roles above replace:"), wide);
        }
        documents.push(text);
    }
    Ok(documents.join("---\n"))
}

fn role_name(caller: &Caller) -> String {
    let account = caller.service_account().map(|(_, name)| name);
    let owner = account.or(caller.process.as_deref()).or(caller.user.as_deref()).unwrap_or("commands");
    owner.to_lowercase().replace(|c: char| !c.is_ascii_alphanumeric(), "-") + "-least"
}

fn manifests(LeastRoles { caller, roles, .. }: &LeastRoles, name: &str) -> Result<Vec<String>, Fault> {
    let api_version = format!("{GROUP}/v1");
    let mut manifests = Vec::new();
    for (namespace, rules) in roles {
        let (kind, metadata) = match namespace {
            Some(namespace) => ("Role", json!({"name": name, "namespace": namespace})),
            None => ("ClusterRole", json!({"name": name})),
        };
        manifests.push(json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, "rules": rules}));
        if let Some((namespace, account)) = caller.service_account() {
            manifests.push(json!({
                "apiVersion": api_version,
                "kind": format!("{kind}Binding"),
                "metadata": metadata,
                "roleRef": {"apiGroup": GROUP, "kind": kind, "name": name},
                "subjects": [{"kind": "ServiceAccount", "name": account, "namespace": namespace}],
            }));
        }
    }
    manifests.iter().map(|one| serde_saphyr::to_string(one).doing("write a role")).collect()
}

fn listed<'a>(heading: &str, all: impl IntoIterator<Item = &'a Permission>) -> String {
    let lines: String = Permission::summarize(all).iter().map(|line| comment(&format!("- {line}"))).collect();
    if lines.is_empty() { lines } else { format!("\n{}{lines}", comment(heading)) }
}

/// YAML 1.1 also ends a line at the separators of Unicode.
fn comment(text: &str) -> String {
    format!("# {}\n", one_line(text).replace(['\u{2028}', '\u{2029}'], " "))
}
