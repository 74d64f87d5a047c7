//! What an SCC sets where a Pod has not.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::core::v1::{Capabilities, Container, Pod, PodSecurityContext, SecurityContext};

use super::{
    constraints::{Constraints, Users},
    seccomp,
};

impl Constraints<'_> {
    pub fn fill_in(&self, Pod { metadata, spec, .. }: &mut Pod) {
        let Some(spec) = spec else { return };
        let (shared, annotations) =
            (spec.security_context.get_or_insert_default(), metadata.annotations.get_or_insert_default());
        let first_group = self.supplemental_groups.first().map(|range| vec![range.min]);
        shared.supplemental_groups = shared.supplemental_groups.take().or(first_group);
        shared.fs_group = shared.fs_group.or(self.fs_groups.first().map(|range| range.min));
        shared.se_linux_options = shared.se_linux_options.take().or(self.se_linux.clone());

        let by_annotation = annotations.get(seccomp::POD_ANNOTATION).filter(|name| !name.is_empty()).cloned();
        let first_allowed = self.scc.seccomp_profiles.iter().find(|name| *name != "*").cloned();
        if let Some(name) = by_annotation.or(shared.seccomp_profile.as_ref().map(seccomp::name_of)).or(first_allowed) {
            shared.seccomp_profile = seccomp::named(&name);
            annotations.insert(seccomp::POD_ANNOTATION.into(), name);
        }
        for container in spec.init_containers.iter_mut().flatten().chain(&mut spec.containers) {
            let context = self.context_of(container, shared, annotations);
            if container.security_context.is_some() || context != SecurityContext::default() {
                container.security_context = Some(context);
            }
        }
    }

    fn context_of(
        &self,
        container: &Container,
        shared: &PodSecurityContext,
        annotations: &BTreeMap<String, String>,
    ) -> SecurityContext {
        let (scc, mut own) = (self.scc, container.security_context.clone().unwrap_or_default());
        if let (None, Users::Within(range)) = (own.run_as_user.or(shared.run_as_user), self.users) {
            own.run_as_user = Some(range.min);
        }
        let is_non_root = own
            .run_as_user
            .or(shared.run_as_user)
            .map_or(matches!(self.users, Users::NonRoot), |uid| uid > 0);
        if is_non_root && own.run_as_non_root.or(shared.run_as_non_root).is_none() {
            own.run_as_non_root = Some(true);
        }
        own.capabilities = self.capabilities(own.capabilities);
        own.read_only_root_filesystem = own.read_only_root_filesystem.or(scc.read_only_root_filesystem.then_some(true));
        if let Some(name) = seccomp::container_annotation(annotations, &container.name) {
            own.seccomp_profile = seccomp::named(name);
        }
        let mut added = own.capabilities.iter().flat_map(|all| all.add.iter().flatten());
        let always_escalates = own.privileged == Some(true) || added.any(|name| name == "CAP_SYS_ADMIN");
        let by_default = scc.default_allow_privilege_escalation.filter(|_| !always_escalates);
        let if_forbidden = scc.allow_privilege_escalation.filter(|is_allowed| !is_allowed);
        own.allow_privilege_escalation = own.allow_privilege_escalation.or(by_default).or(if_forbidden);
        own
    }

    /// A container's own lists stay as they were written, unless the SCC has something to add.
    fn capabilities(&self, own: Option<Capabilities>) -> Option<Capabilities> {
        let Capabilities { add, drop } = own.clone().unwrap_or_default();
        let [mut add, mut drop] = [add, drop].map(|list| BTreeSet::from_iter(list.unwrap_or_default()));
        let before = add.len() + drop.len();
        add.extend(self.scc.default_add_capabilities.iter().filter(|name| !drop.contains(*name)).cloned());
        drop.extend(self.scc.required_drop_capabilities.iter().cloned());
        if add.len() + drop.len() == before {
            return own;
        }
        let [add, drop] = [add, drop].map(|set| (!set.is_empty()).then(|| Vec::from_iter(set)));
        Some(Capabilities { add, drop })
    }
}
