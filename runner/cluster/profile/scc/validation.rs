//! What an SCC does not allow, in a Pod that has its defaults. Messages have OpenShift's form, which users search for.

use std::{collections::BTreeMap, fmt::Debug};

use itertools::Itertools;
use k8s_openapi::api::core::v1::{
    Container, Pod, PodSecurityContext, PodSpec, SELinuxOptions, Volume, VolumeProjection,
};
use kube::ResourceExt;
use serde_json::json;

use super::{
    constraints::{Constraints, Users},
    seccomp,
};
use crate::{cluster::native::is_safe_sysctl, model::Version};

/// OpenShift has a list of safe sysctls of its own, which is that of this kubelet.
const SYSCTLS_OF: Version = Version::new(32, 0);

/// The violations under one path.
struct Violations {
    path: String,
    found: Vec<String>,
}

impl Violations {
    fn invalid(&mut self, field: &str, value: impl Debug, cause: impl AsRef<str>) {
        self.found
            .push(format!("{}.{field}: Invalid value: {value:?}: {}", self.path, cause.as_ref()));
    }

    fn forbidden(&mut self, field: &str, cause: &str) {
        self.found.push(format!("{}.{field}: Forbidden: {cause}", self.path));
    }
}

impl Constraints<'_> {
    pub fn violations(&self, pod: &Pod) -> Vec<String> {
        let Some(spec) = &pod.spec else { return Vec::new() };
        let shared = spec.security_context.clone().unwrap_or_default();
        let mut all = Violations { path: ".spec".into(), found: Vec::new() };
        self.check_host_access(spec, &mut all);
        if self.scc.wants_user_namespace_of(pod) {
            all.invalid("hostUsers", true, "Host Users must be set to false");
        }
        for (index, volume) in spec.volumes.iter().flatten().enumerate() {
            self.check_volume(volume, &format!("volumes[{index}]"), &mut all);
        }
        all.path += ".securityContext";
        self.check_shared(&shared, pod.annotations(), &mut all);
        for (list, containers) in
            [("initContainers", spec.init_containers.as_ref()), ("containers", Some(&spec.containers))]
        {
            for (index, container) in containers.into_iter().flatten().enumerate() {
                all.path = format!(".{list}[{index}]");
                self.check_user(container, &shared, &mut all);
                self.check_container(container, pod.annotations(), &mut all);
            }
        }
        all.found
    }

    fn check_host_access(&self, spec: &PodSpec, all: &mut Violations) {
        let scc = self.scc;
        for (field, name, is_used, is_allowed) in [
            ("hostNetwork", "network", spec.host_network, scc.allow_host_network),
            ("hostPID", "PID", spec.host_pid, scc.allow_host_pid),
            ("hostIPC", "IPC", spec.host_ipc, scc.allow_host_ipc),
        ] {
            if is_used == Some(true) && !is_allowed {
                all.invalid(field, true, format!("Host {name} is not allowed to be used"));
            }
        }
    }

    fn check_volume(&self, volume: &Volume, field: &str, all: &mut Violations) {
        let keys = json!(volume)
            .as_object()
            .into_iter()
            .flat_map(|fields| fields.keys().cloned())
            .collect_vec();
        let kind = match keys.iter().map(String::as_str).find(|key| *key != "name").unwrap_or("unknown") {
            "cephfs" => "cephFS",
            "vsphereVolume" => "vsphere",
            "storageos" => "storageOS",
            same => same,
        };
        // The volume of a ServiceAccount's token was once a Secret.
        let is_token = volume
            .projected
            .as_ref()
            .is_some_and(|projected| projected.sources.iter().flatten().all(is_token_source));
        if !(self.scc.allows_volume(kind) || (is_token && self.scc.allows_volume("secret"))) {
            all.invalid(field, kind, format!("{kind} volumes are not allowed to be used"));
        } else if let (Some(flex), allowed @ [_, ..]) = (&volume.flex_volume, &self.scc.allowed_flex_volumes[..])
            && allowed.iter().all(|own| own.driver != flex.driver)
        {
            all.invalid(field, &flex.driver, "Flexvolume driver is not allowed to be used");
        }
    }

    fn check_shared(&self, shared: &PodSecurityContext, annotations: &BTreeMap<String, String>, all: &mut Violations) {
        for (field, groups, ranges) in [
            ("fsGroup", shared.fs_group.as_slice(), &self.fs_groups),
            (
                "supplementalGroups",
                shared.supplemental_groups.as_deref().unwrap_or_default(),
                &self.supplemental_groups,
            ),
        ] {
            let is_outside = |group: &&i64| !ranges.is_empty() && !ranges.iter().any(|range| range.contains(**group));
            for group in groups.iter().filter(is_outside) {
                all.invalid(field, groups, format!("{group} is not an allowed group"));
            }
        }
        let profile = annotations.get(seccomp::POD_ANNOTATION).map_or("", String::as_str);
        if let Some(cause) = seccomp::refusal(profile, &self.scc.seccomp_profiles) {
            all.forbidden("seccompProfile", &cause);
        }
        self.check_se_linux(shared.se_linux_options.as_ref(), all);
        for (index, name) in shared.sysctls.iter().flatten().map(|sysctl| &sysctl.name).enumerate() {
            let matches =
                |pattern: &String| pattern.strip_suffix('*').map_or(name == pattern, |start| name.starts_with(start));
            let is_safe = !name.contains('/') && is_safe_sysctl(name, SYSCTLS_OF);
            if self.scc.forbidden_sysctls.iter().any(matches)
                || !(is_safe || self.scc.allowed_unsafe_sysctls.iter().any(matches))
            {
                all.forbidden(&format!("sysctls[{index}]"), &format!("sysctl {name:?} is not allowed"));
            }
        }
    }

    fn check_se_linux(&self, own: Option<&SELinuxOptions>, all: &mut Violations) {
        let Some((own, required)) = own.zip(self.se_linux.as_ref()) else { return };
        let fields = |options: &SELinuxOptions| {
            let SELinuxOptions { level, role, type_, user } = options.clone();
            [("level", level), ("role", role), ("type", type_), ("user", user)]
                .map(|(field, text)| (field, text.unwrap_or_default()))
        };
        // The categories of a level are in no order.
        let parts = |level: &str| {
            level
                .split_once(':')
                .map(|(first, rest)| (first.to_owned(), rest.split(',').sorted().join(",")))
        };
        for ((field, own), (_, required)) in fields(own).into_iter().zip(fields(required)) {
            let is_reordered = field == "level" && parts(&own).is_some() && parts(&own) == parts(&required);
            if own != required && !is_reordered {
                all.invalid(&format!("seLinuxOptions.{field}"), own, format!("must be {required}"));
            }
        }
    }

    fn check_user(&self, container: &Container, shared: &PodSecurityContext, all: &mut Violations) {
        let own = container.security_context.as_ref();
        let non_root = own.and_then(|own| own.run_as_non_root).or(shared.run_as_non_root);
        match (self.users, own.and_then(|own| own.run_as_user).or(shared.run_as_user)) {
            (Users::Within(range), Some(uid)) if !range.contains(uid) => {
                all.invalid("runAsUser", uid, format!("must be in the ranges: [{}, {}]", range.min, range.max));
            }
            (Users::NonRoot, _) if non_root == Some(false) => all.invalid("runAsNonRoot", false, "must be true"),
            (Users::NonRoot, Some(0)) => all.invalid("runAsUser", 0, "running with the root UID is forbidden"),
            _ => {}
        }
    }

    fn check_container(&self, container: &Container, annotations: &BTreeMap<String, String>, all: &mut Violations) {
        let (scc, own) = (self.scc, container.security_context.clone().unwrap_or_default());
        self.check_se_linux(own.se_linux_options.as_ref(), all);
        let by_annotation = seccomp::container_annotation(annotations, &container.name).cloned();
        let profile = own.seccomp_profile.as_ref().map(seccomp::name_of).or(by_annotation);
        if let Some(cause) = profile.and_then(|name| seccomp::refusal(&name, &scc.seccomp_profiles)) {
            all.forbidden("seccompProfile", &cause);
        }
        if own.privileged == Some(true) && !scc.allow_privileged_container {
            all.invalid("privileged", true, "Privileged containers are not allowed");
        }
        let is_allowed = |name: &String| {
            scc.default_add_capabilities.contains(name)
                || scc.allowed_capabilities.iter().any(|own| own == name || own == "*")
        };
        for name in own
            .capabilities
            .iter()
            .flat_map(|own| own.add.iter().flatten())
            .filter(|name| !is_allowed(name))
        {
            all.invalid("capabilities.add", name, "capability may not be added");
        }
        for port in container.ports.iter().flatten().filter_map(|port| port.host_port) {
            if port > 0 && !scc.allow_host_ports {
                all.invalid("hostPort", port, "Host ports are not allowed to be used");
            }
        }
        if scc.read_only_root_filesystem && own.read_only_root_filesystem == Some(false) {
            all.invalid("readOnlyRootFilesystem", false, "ReadOnlyRootFilesystem must be set to true");
        }
        if scc.allow_privilege_escalation == Some(false) && own.allow_privilege_escalation == Some(true) {
            all.invalid(
                "allowPrivilegeEscalation",
                true,
                "Allowing privilege escalation for containers is not allowed",
            );
        }
    }
}

/// Whether it is one of the sources that the ServiceAccount plugin projects.
fn is_token_source(source: &VolumeProjection) -> bool {
    let VolumeProjection { service_account_token: token, config_map, downward_api, .. } = source;
    let is_authority =
        config_map
            .as_ref()
            .map(|map| match (map.name.as_str(), map.items.as_deref().unwrap_or_default()) {
                ("kube-root-ca.crt", [item]) => item.key == "ca.crt" && item.path == item.key,
                ("openshift-service-ca.crt", [item]) => item.key == "service-ca.crt" && item.path == item.key,
                _ => false,
            });
    let is_namespace = downward_api.as_ref().map(|fields| {
        fields.items.iter().flatten().all(|item| {
            item.path == "namespace"
                && item.field_ref.as_ref().is_some_and(|field| field.field_path == "metadata.namespace")
        })
    });
    let is_token = token
        .as_ref()
        .map(|token| token.path == "token" && token.audience.as_ref().is_none_or(String::is_empty));
    is_token.or(is_authority).or(is_namespace) == Some(true)
}
