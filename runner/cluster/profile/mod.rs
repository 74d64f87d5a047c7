//! Profiles: the flags, objects and admission rules that make a native cluster like another kind.

mod boot;
mod definition;
mod file;
mod namespaces;
mod scc;
mod tenant;
mod webhook;

use std::{collections::BTreeMap, path::Path};

use itertools::Itertools;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use self::namespaces::NamespaceRule;
pub use self::{
    definition::{ProfileCatalog, ProfileDefinition},
    file::ProfileFile,
    tenant::Tenant,
};
use super::{Flag, Flags, Settings};
use crate::{
    host::write_private,
    model::{Fault, Object, Problem, ProfileId, Version},
};

const CONFIG_FLAG: &str = "admission-control-config-file";
const CONFIG_FILE: &str = "admission.json";

/// A profile as it is on one version.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Profile {
    pub id: ProfileId,
    pub version_suffix: Option<String>,
    flags: Flags,
    feature_gates: BTreeMap<String, bool>,
    /// Each with its configuration, if it has one.
    admission_plugins: BTreeMap<String, Option<Value>>,
    objects: Vec<Object>,
    namespaces: Vec<NamespaceRule>,
    installer: Option<InstallerRole>,
    default_storage_class: Option<bool>,
    security_context_constraints: Option<bool>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
enum InstallerRole {
    ClusterAdmin,
    NamespaceAdmin,
}

impl Profile {
    pub fn has_tenant(&self) -> bool {
        self.installer == Some(InstallerRole::NamespaceAdmin)
    }

    pub fn has_sccs(&self) -> bool {
        self.security_context_constraints == Some(true)
    }

    /// Whether simulated nodes come with their StorageClass.
    pub(super) fn has_default_storage_class(&self) -> bool {
        self.default_storage_class != Some(false)
    }

    /// The names of the objects that each namespace is given.
    pub(super) fn names_in_namespaces(&self) -> Vec<&str> {
        self.namespaces.iter().flat_map(|rule| &rule.objects).filter_map(Object::name).collect()
    }

    /// The column's own flags and gates come after the profile's.
    pub fn add_to(self, settings: &mut Settings) -> Result<(), Problem> {
        settings.flags = self.flags.clone().followed_by(&settings.flags);
        settings.feature_gates = self.feature_gates.clone().into_iter().chain(settings.feature_gates.clone()).collect();
        let is_configured = self.admission_plugins.values().any(Option::is_some);
        if is_configured
            && settings
                .flags
                .apiserver
                .iter()
                .any(|flag| flag.split().0.replace('_', "-") == CONFIG_FLAG)
        {
            let problem = Problem::new(format!("the profile {} needs `--{CONFIG_FLAG}` for itself", self.id.name));
            return Err(problem.hint("move your configuration to `admissionPlugins`, in a profile that extends it"));
        }
        settings.profile = Some(self);
        Ok(())
    }

    /// Writes what they name into `dir`.
    pub(super) fn apiserver_flags(&self, version: Version, dir: &Path) -> Result<Vec<Flag>, Fault> {
        let mut flags =
            Vec::from_iter(self.version_suffix.iter().map(|suffix| format!("--version=v{version}{suffix}")));
        if !self.admission_plugins.is_empty() {
            flags.push(format!(
                "--enable-admission-plugins=NodeRestriction,{}",
                self.admission_plugins.keys().join(",")
            ));
        }
        let configured = self.admission_plugins.iter().filter(|(_, configuration)| configuration.is_some());
        let plugins = configured.map(|(name, own)| json!({"name": name, "configuration": own})).collect_vec();
        if !plugins.is_empty() {
            let all = json!({"apiVersion": "apiserver.config.k8s.io/v1", "kind": "AdmissionConfiguration", "plugins": plugins});
            write_private(&dir.join(CONFIG_FILE), all.to_string().as_bytes())?;
            flags.push(format!("--{CONFIG_FLAG}={CONFIG_FILE}"));
        }
        Ok(flags.into_iter().map(Flag).collect())
    }

    /// Lists add up. Otherwise `later` wins, also for an object of the same name.
    fn followed_by(mut self, later: Self) -> Self {
        self.objects.retain(|own| !later.objects.iter().any(|other| is_same_object(own, other)));
        self.objects.extend(later.objects);
        self.namespaces.extend(later.namespaces);
        self.feature_gates.extend(later.feature_gates);
        for (plugin, configuration) in later.admission_plugins {
            let own = self.admission_plugins.entry(plugin).or_default();
            *own = configuration.or(own.take());
        }
        Self {
            flags: self.flags.followed_by(&later.flags),
            version_suffix: later.version_suffix.or(self.version_suffix),
            installer: later.installer.or(self.installer),
            default_storage_class: later.default_storage_class.or(self.default_storage_class),
            security_context_constraints: later.security_context_constraints.or(self.security_context_constraints),
            ..self
        }
    }

    /// What the two profiles set in different ways, if anything.
    fn conflict_with(&self, other: &Self) -> Option<String> {
        let theirs = other.settings();
        self.settings()
            .into_iter()
            .find(|(key, own)| theirs.get(key).is_some_and(|value| value != own))
            .map(|(key, _)| key)
    }

    /// All that can be set only once, by the words for it.
    fn settings(&self) -> BTreeMap<String, Value> {
        let mut all = BTreeMap::from([
            ("versionSuffix".to_owned(), json!(self.version_suffix)),
            ("installer".to_owned(), json!(self.installer)),
            ("defaultStorageClass".to_owned(), json!(self.default_storage_class)),
            ("securityContextConstraints".to_owned(), json!(self.security_context_constraints)),
        ]);
        all.extend(
            self.admission_plugins
                .iter()
                .map(|(name, configuration)| (name.clone(), json!(configuration))),
        );
        all.extend(self.feature_gates.iter().map(|(name, is_on)| (name.clone(), json!(is_on))));
        let Flags { apiserver, controller_manager, etcd, scheduler } = &self.flags;
        for (server, flags) in [
            ("apiserver", apiserver),
            ("controller-manager", controller_manager),
            ("etcd", etcd),
            ("scheduler", scheduler),
        ] {
            all.extend(
                flags
                    .iter()
                    .map(Flag::split)
                    .map(|(name, value)| (format!("the {server}'s --{name}"), json!(value))),
            );
        }
        let in_namespace = |object: &Object| object.namespace().map(|name| format!(" in {name}")).unwrap_or_default();
        all.extend(
            self.objects
                .iter()
                .map(|object| (format!("{object}{}", in_namespace(object)), json!(object))),
        );
        for NamespaceRule { labels, annotations, objects, .. } in &self.namespaces {
            all.extend(
                labels
                    .iter()
                    .chain(annotations)
                    .map(|(key, value)| (format!("each namespace's {key}"), json!(value))),
            );
            all.extend(objects.iter().map(|object| (format!("each namespace's {object}"), json!(object))));
        }
        all.retain(|_, value| !value.is_null());
        all
    }

    /// A policy with no binding, or a binding with no policy, would let everything pass.
    fn unpaired_policy(&self) -> Option<&Object> {
        let binds = |binding: &Object, policy: &Object| {
            binding.kind() == format!("{}Binding", policy.kind())
                && binding.value()["spec"]["policyName"].as_str() == policy.name()
        };
        let mut parts = self
            .objects
            .iter()
            .filter(|object| object.kind().contains("AdmissionPolicy") && !object.is_custom());
        parts.find(|part| !self.objects.iter().any(|other| binds(part, other) || binds(other, part)))
    }
}

fn is_same_object(a: &Object, b: &Object) -> bool {
    (a.group(), a.kind(), a.namespace(), a.name()) == (b.group(), b.kind(), b.namespace(), b.name())
}
