//! What differs between the kubelets of different minors. Each table is taken from kubernetes/kubernetes at a tag of
//! every minor from 1.17 to 1.38.

use std::{collections::BTreeMap, ops::RangeInclusive};

use itertools::Itertools;
use lazy_regex::regex;

use crate::{
    api::Api,
    model::{Fault, Minor, Version},
};

/// The newest minor that the tables cover.
const NEWEST_READ: u16 = 38;

/// Each sysctl, with the first minor that allows it. From `pkg/kubelet/sysctl/safe_sysctls.go`, and before 1.25
/// `pkg/security/podsecuritypolicy/sysctl`.
const SAFE_SYSCTLS: [(&str, u16); 14] = [
    ("kernel.shm_rmid_forced", 0),
    ("net.ipv4.ip_local_port_range", 0),
    ("net.ipv4.tcp_syncookies", 0),
    ("net.ipv4.ping_group_range", 18),
    ("net.ipv4.ip_unprivileged_port_start", 22),
    ("net.ipv4.ip_local_reserved_ports", 27),
    ("net.ipv4.tcp_keepalive_time", 29),
    ("net.ipv4.tcp_fin_timeout", 29),
    ("net.ipv4.tcp_keepalive_intvl", 29),
    ("net.ipv4.tcp_keepalive_probes", 29),
    ("net.ipv4.tcp_rmem", 32),
    ("net.ipv4.tcp_wmem", 32),
    ("net.ipv4.tcp_slow_start_after_idle", 37),
    ("net.ipv4.tcp_notsent_lowat", 37),
];

/// Each type of volume, with the first minor that has no plugin for it. From `cmd/kubelet/app/plugins*.go`. The cloud
/// providers' types are not here: they were handed to CSI drivers, which a cluster may have.
const REMOVED_VOLUMES: [(&str, u16); 8] = [
    ("photonPersistentDisk", Minor::OLDEST.0),
    ("scaleIO", 22),
    ("flocker", 25),
    ("quobyte", 25),
    ("storageos", 25),
    ("glusterfs", 26),
    ("cephfs", 31),
    ("rbd", 31),
];

/// Turns `gitRepo` volumes on. From `pkg/features/kube_features.go`: it came in 1.33, off, and is locked from 1.36.
pub(super) const GIT_REPO_GATE: &str = "GitRepoVolumeDriver";

/// What a Node declares if the feature gate of the same name is on. From `nodedeclaredfeatures/features` in
/// k8s.io/component-helpers. The container runtime is taken to support them all.
const DECLARED_GATES: [&str; 16] = [
    "CgroupNamespacesSupport",
    "CgroupOptions",
    "DRAOptionalNodeOperations",
    "DynamicContainers",
    "DynamicNodeLocalEphemeralVolumes",
    "ExtendWebSocketsToKubelet",
    "InPlacePodLevelResourcesVerticalScaling",
    "InPlacePodVerticalScalingInitContainers",
    "InPlacePodVerticalScalingMemoryBackedVolumes",
    "NetworkIsolatedPods",
    "PerPodPIDLimit",
    "PodCertificateMLDSA",
    "RestartAllContainersOnContainerExits",
    "SecurityProfileOCI",
    "UserNamespacesHostNetworkSupport",
    "VolumeBindMountOptions",
];

/// From the same place, the features that are not always named after their gate: the name, the gate and the minors.
const DECLARED_OTHERS: [(&str, &str, RangeInclusive<u16>); 3] = [
    ("GuaranteedQoSPodCPUResize", "NodeDeclaredFeatures", 35..=35),
    ("DRANodeAllocatableResources", "DRANodeAllocatableResources", 37..=37),
    ("DRAExtraNodeAllocatableResources", "DRANodeAllocatableResources", 38..=u16::MAX),
];

/// The feature gates that are on, each with its stage, which is empty once it is stable.
#[derive(Default)]
pub(super) struct FeatureGates(BTreeMap<String, String>);

impl FeatureGates {
    /// All components know the same gates, and a column gives them the same values. So the apiserver's stand for the
    /// kubelet's, with the defaults of any release.
    pub async fn read(api: &Api) -> Result<Self, Fault> {
        let response = api.get("/metrics").await?;
        match response.is_success() {
            true => Ok(Self::in_metrics(&response.text())),
            false => Err(Fault::bad_reply(format!("cannot read the feature gates: got {response}"))),
        }
    }

    fn in_metrics(metrics: &str) -> Self {
        let lines =
            regex!(r#"(?m)^kubernetes_feature_enabled\{name="(\w+)",stage="(\w*)"\} 1$"#).captures_iter(metrics);
        Self(lines.map(|line| (line[1].to_owned(), line[2].to_owned())).collect())
    }

    pub fn is_on(&self, gate: &str) -> bool {
        self.0.contains_key(gate)
    }

    /// A Node's `declaredFeatures`, sorted as the API requires.
    pub fn declared_features(&self, version: Version) -> Vec<&str> {
        let Minor(minor) = version.minor;
        // Of a later kubelet's features, most will again be named after a new gate. One too many does no harm.
        let may_be_new = |stage: &str| minor > NEWEST_READ && matches!(stage, "ALPHA" | "BETA");
        let gates = self
            .0
            .iter()
            .filter(|(gate, stage)| DECLARED_GATES.contains(&gate.as_str()) || may_be_new(stage));
        let others = DECLARED_OTHERS
            .into_iter()
            .filter(|(_, gate, minors)| self.is_on(gate) && minors.contains(&minor));
        let all = gates.map(|(gate, _)| gate.as_str()).chain(others.map(|(name, ..)| name));
        all.sorted().dedup().collect()
    }
}

pub fn is_safe_sysctl(name: &str, version: Version) -> bool {
    SAFE_SYSCTLS
        .iter()
        .any(|(safe, since)| *safe == name.replace('/', ".") && !version.before(*since))
}

/// The type of `source`, a Volume or a PersistentVolume's spec, if the kubelet has no plugin for it; and since when.
pub(super) fn removed_volume_type(source: &serde_json::Value, version: Version) -> Option<(&'static str, Minor)> {
    let removed = REMOVED_VOLUMES
        .into_iter()
        .find(|(key, since)| source.get(key).is_some() && !version.before(*since));
    removed.map(|(key, since)| (key, Minor(since)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_node_declares_the_known_features_that_are_on_and_on_an_unknown_minor_every_new_one() {
        let line =
            |(name, stage, value)| format!("kubernetes_feature_enabled{{name=\"{name}\",stage=\"{stage}\"}} {value}\n");
        let gates = [
            ("RestartAllContainersOnContainerExits", "", 1),
            ("VolumeBindMountOptions", "ALPHA", 0),
            ("DRANodeAllocatableResources", "BETA", 1),
            ("Novel", "BETA", 1),
            ("Old", "", 1),
        ];
        let gates = FeatureGates::in_metrics(&gates.map(line).concat());
        let declared = |minor| gates.declared_features(Version::new(minor, 0)).join(" ");
        assert_eq!(declared(37), "DRANodeAllocatableResources RestartAllContainersOnContainerExits");
        assert_eq!(declared(38), "DRAExtraNodeAllocatableResources RestartAllContainersOnContainerExits");
        assert!(declared(99).ends_with("Resources Novel RestartAllContainersOnContainerExits"));
    }
}
