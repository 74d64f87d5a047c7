//! A SecurityContextConstraints object, and the order in which they are tried.

use std::cmp::Reverse;

use k8s_openapi::{
    api::core::v1::{Pod, SELinuxOptions},
    apimachinery::pkg::apis::meta::v1::ObjectMeta,
};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::api::Actor;

/// They give a Pod nothing of the node's or of other storage.
const HARMLESS_VOLUMES: [&str; 6] = ["secret", "configMap", "emptyDir", "downwardAPI", "projected", "none"];

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[expect(clippy::struct_excessive_bools, reason = "it is OpenShift's type")]
pub(super) struct Scc {
    metadata: ObjectMeta,
    priority: i64,
    users: Vec<String>,
    groups: Vec<String>,
    pub allow_privileged_container: bool,
    pub allow_privilege_escalation: Option<bool>,
    pub default_allow_privilege_escalation: Option<bool>,
    pub default_add_capabilities: Vec<String>,
    pub required_drop_capabilities: Vec<String>,
    pub allowed_capabilities: Vec<String>,
    allow_host_dir_volume_plugin: bool,
    volumes: Option<Vec<String>>,
    pub allowed_flex_volumes: Vec<FlexVolume>,
    pub allow_host_network: bool,
    pub allow_host_ports: bool,
    #[serde(rename = "allowHostPID")]
    pub allow_host_pid: bool,
    #[serde(rename = "allowHostIPC")]
    pub allow_host_ipc: bool,
    user_namespace_level: UserNamespaceLevel,
    pub read_only_root_filesystem: bool,
    pub run_as_user: UserStrategy,
    pub se_linux_context: SeLinuxStrategy,
    pub fs_group: GroupStrategy,
    pub supplemental_groups: GroupStrategy,
    pub seccomp_profiles: Vec<String>,
    pub allowed_unsafe_sysctls: Vec<String>,
    pub forbidden_sysctls: Vec<String>,
}

#[derive(Deserialize)]
pub(super) struct FlexVolume {
    pub driver: String,
}

#[derive(Default, PartialEq, Deserialize)]
enum UserNamespaceLevel {
    #[default]
    AllowHostLevel,
    RequirePodLevel,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
pub(super) enum Strategy {
    MustRunAs,
    MustRunAsRange,
    MustRunAsNonRoot,
    #[default]
    RunAsAny,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct UserStrategy {
    pub r#type: Strategy,
    pub uid: Option<i64>,
    pub uid_range_min: Option<i64>,
    pub uid_range_max: Option<i64>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct SeLinuxStrategy {
    pub r#type: Strategy,
    pub se_linux_options: SELinuxOptions,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct GroupStrategy {
    pub r#type: Strategy,
    pub ranges: Vec<IdRange>,
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(default)]
pub(super) struct IdRange {
    pub min: i64,
    pub max: i64,
}

impl IdRange {
    pub fn contains(self, id: i64) -> bool {
        (self.min..=self.max).contains(&id)
    }
}

impl Scc {
    pub fn read(object: &Value) -> serde_json::Result<Self> {
        // A merge patch leaves out each null, which most fields may be.
        let mut without_nulls = json!({});
        json_patch::merge(&mut without_nulls, object);
        serde_json::from_value(without_nulls)
    }

    pub fn name(&self) -> &str {
        self.metadata.name.as_deref().unwrap_or_default()
    }

    /// Whether it grants itself to `actor`, with no role.
    pub fn names(&self, Actor { user, groups }: &Actor) -> bool {
        self.users.contains(user) || groups.iter().any(|group| self.groups.contains(group))
    }

    /// Whether it requires a user namespace that the Pod does not ask for.
    pub fn wants_user_namespace_of(&self, pod: &Pod) -> bool {
        let host_users = pod.spec.as_ref().and_then(|spec| spec.host_users);
        self.user_namespace_level == UserNamespaceLevel::RequirePodLevel && host_users != Some(false)
    }

    /// With no list, every type is allowed. The older field alone decides about `hostPath`.
    pub fn allows_volume(&self, kind: &str) -> bool {
        match &self.volumes {
            _ if kind == "hostPath" => self.allow_host_dir_volume_plugin,
            Some(kinds) => kinds.iter().any(|own| own == kind || own == "*"),
            None => true,
        }
    }

    /// The lowest is tried first: by priority, then the most restrictive, then by name.
    pub fn rank(&self) -> impl Ord {
        (Reverse(self.priority), self.permissiveness(), self.name())
    }

    /// The weights are OpenShift's.
    fn permissiveness(&self) -> i64 {
        let is_harmless = |kind: &String| kind == "hostPath" || HARMLESS_VOLUMES.contains(&kind.as_str());
        let has_storage = self.volumes.as_ref().is_none_or(|kinds| !kinds.iter().all(is_harmless));
        let grants = [
            (self.allow_privileged_container, 1_600_000),
            (self.allow_host_ports, 800_000),
            (self.allow_host_network, 400_000),
            (self.allow_host_dir_volume_plugin, 200_000),
            (has_storage && !self.allow_host_dir_volume_plugin, 100_000),
        ];
        let strategies = [self.run_as_user.r#type, self.se_linux_context.r#type].map(|strategy| match strategy {
            Strategy::MustRunAs => 10_000,
            Strategy::MustRunAsRange => 20_000,
            Strategy::MustRunAsNonRoot => 30_000,
            Strategy::RunAsAny => 40_000,
        });
        let grants = grants.into_iter().filter(|(is_granted, _)| *is_granted).map(|(_, weight)| weight);
        grants.chain(strategies).sum::<i64>() + self.capability_weight()
    }

    fn capability_weight(&self) -> i64 {
        let has = |list: &[String], word: &str| list.iter().any(|one| one.eq_ignore_ascii_case(word));
        let each = |list: &[String], weight: i64| list.iter().map(|_| weight).sum::<i64>();
        let (allowed, dropped) = (&self.allowed_capabilities, &self.required_drop_capabilities);
        let allowed = if has(allowed, "*") || has(allowed, "ALL") { 4000 } else { each(allowed, 10) };
        let dropped = if has(dropped, "ALL") { 3000 } else { each(dropped, 50) };
        (5000 + each(&self.default_add_capabilities, 300) + allowed - dropped).clamp(0, 9999)
    }
}
