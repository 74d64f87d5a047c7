use std::path::Path;

use super::*;
use crate::{cluster::ProfileCatalog, input::Document, model::Version};

/// Each stock SCC that admits a Pod with that `spec`, in the order in which they are tried.
fn admitted(spec: &str) -> Vec<(String, Value)> {
    let profile = ProfileCatalog::default().load("openshift", Path::new("")).unwrap().unwrap();
    let profile = profile.on(Version::new(34, 0)).unwrap();
    let sccs = profile.objects.iter().filter(|object| object.kind() == "SecurityContextConstraints");
    let sccs = sccs.map(|object| Scc::read(object.value()).unwrap()).collect_vec();
    let namespace = serde_json::from_value(profile.metadata_for(&json!({}))).unwrap();
    let mut pod = json!({"spec": {"containers": [{"name": "a"}]}});
    json_patch::merge(&mut pod["spec"], &Document::new("pod", spec).parse().unwrap().unwrap());
    let pod = serde_json::from_value(pod).unwrap();
    let candidates = candidates(&pod, &namespace, &sccs).unwrap();
    candidates
        .iter()
        .filter_map(|one| Some((one.scc.name().to_owned(), json!(one.apply(&pod).ok()?))))
        .collect()
}

#[test]
fn the_stock_sccs_admit_what_their_names_say() {
    for (spec, expected) in [
        (
            "securityContext: {runAsUser: 1001, fsGroup: 1001}",
            "anyuid nonroot-v2 nonroot hostmount-anyuid hostmount-anyuid-v2 privileged",
        ),
        ("securityContext: {runAsUser: 0, seccompProfile: {type: RuntimeDefault}}", "privileged"),
        ("{hostNetwork: true, securityContext: {supplementalGroups: [5]}}", "hostaccess privileged"),
        (
            "{hostUsers: false, securityContext: {runAsUser: 1001, seccompProfile: {type: RuntimeDefault}}}",
            "restricted-v3 nested-container nonroot-v2 privileged",
        ),
        ("volumes: [{name: a, hostPath: {path: /}}]", "hostmount-anyuid hostmount-anyuid-v2 hostaccess privileged"),
        (
            "containers: [{name: a, securityContext: {capabilities: {add: [NET_BIND_SERVICE]}}}]",
            "restricted-v2 nonroot-v2 hostnetwork-v2 privileged",
        ),
        ("initContainers: [{name: b, securityContext: {privileged: true}}]", "privileged"),
        ("securityContext: {seLinuxOptions: {type: spc_t}}", "hostmount-anyuid-v2 privileged"),
        ("securityContext: {sysctls: [{name: net.core.somaxconn, value: '1'}]}", "privileged"),
    ] {
        assert_eq!(admitted(spec).iter().map(|(name, _)| name).join(" "), expected, "{spec}");
    }
}

#[test]
fn restricted_v2_fills_in_the_namespaces_first_id_and_drops_everything() {
    let (_, pod) = admitted("{}").into_iter().find(|(name, _)| name == "restricted-v2").unwrap();
    let shared = json!({"fsGroup": 1_007_310_000, "seLinuxOptions": {"level": "s0:c86,c0"}, "seccompProfile": {"type": "RuntimeDefault"}});
    let own = json!({"runAsUser": 1_007_310_000, "runAsNonRoot": true, "allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}});
    assert_eq!(pod["spec"], json!({"securityContext": shared, "containers": [{"name": "a", "securityContext": own}]}));
}
