//! A column's settings, as `matrix.yaml` gives them.

use std::{
    collections::BTreeMap,
    num::NonZero,
    path::{Path, PathBuf},
    str::FromStr,
};

use derive_more::Display;
use itertools::Itertools;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Image, NodePool, Profile};
use crate::model::{Problem, ProviderKind, from_text};

/// How one column's cluster is set up.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Settings {
    pub controllers: bool,
    pub nodes: Vec<NodePool>,
    pub feature_gates: BTreeMap<String, bool>,
    pub flags: Flags,
    pub load_images: Vec<Image>,
    pub kind: KindSettings,
    pub k3s: K3sSettings,
    pub existing: ExistingSettings,
    /// Its flags and feature gates are among those above.
    pub profile: Option<Profile>,
}

/// Extra command-line flags, such as `--runtime-config=api/all=true`.
#[derive(Debug, Clone, Default, PartialEq, Eq, Deserialize, JsonSchema, Serialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Flags {
    pub apiserver: Vec<Flag>,
    pub controller_manager: Vec<Flag>,
    pub etcd: Vec<Flag>,
    /// For a native cluster with `nodes`.
    pub scheduler: Vec<Flag>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Flag(pub String);

#[derive(Debug, Clone, Default, PartialEq, Eq, Deserialize, JsonSchema, Serialize)]
#[serde(deny_unknown_fields)]
pub struct KindSettings {
    /// The node image, in place of the shipped table's. `{version}` stands for the version, such as 1.30.3.
    pub image: Option<Image>,
    /// A registry mirror to pull the shipped table's images from.
    pub registry: Option<Image>,
    /// Your own kind config, relative to this file.
    pub config: Option<PathBuf>,
    /// How many nodes: one control plane, and the rest workers.
    pub nodes: Option<NonZero<u8>>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Deserialize, JsonSchema, Serialize)]
#[serde(deny_unknown_fields)]
pub struct K3sSettings {
    /// The image, in place of the shipped table's. `{version}` stands for the version, such as 1.30.3.
    pub image: Option<Image>,
    /// A registry mirror to pull the shipped table's images from.
    pub registry: Option<Image>,
    /// Bundled extras to turn on.
    #[serde(default)]
    pub enable: Vec<K3sExtra>,
    /// More arguments for `k3s server`.
    #[serde(default)]
    pub args: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Display, Deserialize, JsonSchema, Serialize)]
#[serde(rename_all = "kebab-case")]
#[display(rename_all = "kebab-case")]
pub enum K3sExtra {
    Traefik,
    Servicelb,
    MetricsServer,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Deserialize, JsonSchema, Serialize)]
#[serde(deny_unknown_fields)]
pub struct ExistingSettings {
    /// The context to use. The current context is never assumed.
    pub context: Option<String>,
    /// The file that has it, relative to this one. Default: KUBECONFIG or ~/.kube/config.
    pub kubeconfig: Option<PathBuf>,
    /// Resources that steps may create although they could affect others, such as `ingresses` or `clusterissuers.cert-manager.io`.
    #[serde(default)]
    pub allow: Vec<String>,
}

impl Settings {
    /// The value of a `--feature-gates` flag, if there are any.
    pub fn feature_gate_list(&self) -> Option<String> {
        let gates = self.feature_gates.iter().map(|(gate, on)| format!("{gate}={on}")).join(",");
        (!gates.is_empty()).then_some(gates)
    }

    pub fn node_count(&self) -> u32 {
        self.nodes.iter().map(|pool| u32::from(pool.count)).sum()
    }

    /// A key that would change answers, but that `provider` cannot honour.
    pub fn unsupported_by(&self, provider: ProviderKind) -> Option<&'static str> {
        let existing = provider == ProviderKind::Existing;
        let keys = [
            ("controllers: false", !self.controllers && provider != ProviderKind::Native),
            ("nodes", provider != ProviderKind::Native && !self.nodes.iter().all(NodePool::is_plain)),
            ("flags.scheduler", provider != ProviderKind::Native && !self.flags.scheduler.is_empty()),
            ("featureGates", existing && !self.feature_gates.is_empty()),
            ("flags", existing && self.flags != Flags::default()),
            ("flags.etcd", provider == ProviderKind::K3s && !self.flags.etcd.is_empty()),
        ];
        keys.into_iter().find(|(_, unsupported)| *unsupported).map(|(key, _)| key)
    }
}

impl Flags {
    pub fn followed_by(self, later: &Self) -> Self {
        Self {
            apiserver: [self.apiserver, later.apiserver.clone()].concat(),
            controller_manager: [self.controller_manager, later.controller_manager.clone()].concat(),
            etcd: [self.etcd, later.etcd.clone()].concat(),
            scheduler: [self.scheduler, later.scheduler.clone()].concat(),
        }
    }
}

impl Flag {
    /// The name without its dashes, and the value.
    pub fn split(&self) -> (&str, &str) {
        let flag = self.0.trim_start_matches('-');
        flag.split_once('=').unwrap_or((flag, "true"))
    }
}

impl FromStr for Flag {
    type Err = Problem;

    fn from_str(text: &str) -> Result<Self, Problem> {
        let name = text.split('=').next().and_then(|name| name.strip_prefix("--"));
        let Some(name) = name.filter(|name| !name.contains(' ')).map(|name| name.replace('_', "-")) else {
            return Err(Problem::new(format!("`{text}` is not a flag")).hint("write each flag as `--name=value`"));
        };
        let reserved = ["bind-address", "address", "port", "secure-port", "insecure-port", "etcd-servers", "data-dir"];
        if reserved.contains(&name.as_str()) || name.starts_with("listen-") {
            return Err(Problem::new(format!("`--{name}` cannot be changed"))
                .hint("kubematrix chooses addresses and directories itself, to keep each cluster private"));
        }
        Ok(Self(text.to_owned()))
    }
}

from_text!(Flag, {"type": "string", "pattern": "^--"});

impl KindSettings {
    /// Takes from `base` whatever is not set here.
    pub fn or_defaults(self, base: Self, dir: &Path) -> Self {
        Self {
            image: self.image.or(base.image),
            registry: self.registry.or(base.registry),
            config: self.config.or(base.config).map(|path| dir.join(path)),
            nodes: self.nodes.or(base.nodes),
        }
    }
}

impl K3sSettings {
    pub fn or_defaults(self, base: Self) -> Self {
        Self {
            image: self.image.or(base.image),
            registry: self.registry.or(base.registry),
            enable: [base.enable, self.enable].concat(),
            args: [base.args, self.args].concat(),
        }
    }
}

impl ExistingSettings {
    pub fn or_defaults(self, base: Self, dir: &Path) -> Self {
        Self {
            context: self.context.or(base.context),
            kubeconfig: self.kubeconfig.or(base.kubeconfig).map(|path| dir.join(path)),
            allow: [base.allow, self.allow].concat(),
        }
    }
}
