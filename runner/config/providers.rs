//! The parts of `matrix.yaml` that only one provider reads.

use std::{
    fmt,
    num::NonZero,
    path::{Path, PathBuf},
    str::FromStr,
};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Problem, Version, scalar::from_text};

#[derive(
    Debug,
    Clone,
    Copy,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    JsonSchema,
    clap::ValueEnum,
)]
#[serde(rename_all = "lowercase")]
pub enum ProviderKind {
    /// etcd, kube-apiserver and kube-controller-manager as child processes
    #[default]
    Native,
    /// rancher/k3s in a container
    K3s,
    /// kind, on Docker or Podman
    Kind,
    /// A kubeconfig context that you name
    Existing,
}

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

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema, Serialize)]
#[serde(rename_all = "kebab-case")]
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
}

/// A reference to a container image, or the start of one.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Image(String);

impl KindSettings {
    /// These settings, and where they are silent, those of `base`.
    pub(super) fn over(self, base: Self, folder: &Path) -> Self {
        Self {
            image: self.image.or(base.image),
            registry: self.registry.or(base.registry),
            config: self.config.or(base.config).map(|path| folder.join(path)),
            nodes: self.nodes.or(base.nodes),
        }
    }
}

impl K3sSettings {
    pub(super) fn over(self, base: Self) -> Self {
        Self {
            image: self.image.or(base.image),
            registry: self.registry.or(base.registry),
            enable: [base.enable, self.enable].concat(),
            args: [base.args, self.args].concat(),
        }
    }
}

impl ExistingSettings {
    pub(super) fn over(self, base: Self, folder: &Path) -> Self {
        Self {
            context: self.context.or(base.context),
            kubeconfig: self.kubeconfig.or(base.kubeconfig).map(|path| folder.join(path)),
        }
    }
}

impl Image {
    const PLACEHOLDER: &str = "{version}";

    /// `name` on Docker Hub, or on its mirror.
    pub fn on_hub(registry: Option<&Self>, name: &str) -> Self {
        Self(format!("{}/{name}", registry.map_or("docker.io", |registry| registry.0.trim_end_matches('/'))))
    }

    pub fn is_template(&self) -> bool {
        self.0.contains(Self::PLACEHOLDER)
    }

    pub fn for_version(&self, version: Version) -> Self {
        Self(self.0.replace(Self::PLACEHOLDER, &version.to_string()))
    }

    /// The repository, and the tag with any digest.
    pub fn split(&self) -> (&str, &str) {
        let start = self.0.rfind('/').map_or(0, |slash| slash + 1);
        match self.0[start..].find(':') {
            Some(colon) => (&self.0[..start + colon], &self.0[start + colon + 1..]),
            None => (&self.0, "latest"),
        }
    }

    /// The version that a tag such as `v1.30.3-k3s1` begins with.
    pub fn tagged_version(&self) -> Option<Version> {
        self.split().1.split(['-', '@', '_']).next()?.parse().ok()
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl FromStr for Image {
    type Err = Problem;

    fn from_str(text: &str) -> Result<Self, Problem> {
        let bare = text.replace(Self::PLACEHOLDER, "0");
        let valid = bare.starts_with(|c: char| c.is_ascii_alphanumeric())
            && bare.chars().all(|c| c.is_ascii_alphanumeric() || "-_./:@".contains(c))
            && !bare.contains("://");
        valid.then(|| Self(text.to_owned())).ok_or_else(|| {
            Problem::new(format!("`{text}` is not an image or a registry"))
                .hint("write it as for `docker pull`, with no https://; `{version}` is the only placeholder")
        })
    }
}

impl fmt::Display for Image {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl fmt::Display for K3sExtra {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Traefik => "traefik",
            Self::Servicelb => "servicelb",
            Self::MetricsServer => "metrics-server",
        })
    }
}

impl fmt::Display for ProviderKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Native => "native",
            Self::K3s => "k3s",
            Self::Kind => "kind",
            Self::Existing => "existing",
        })
    }
}

from_text!(Image, {"type": "string"});

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_registrys_port_and_a_digest_are_not_the_tag() {
        let image: Image = "mirror:5000/kindest/node:v1.30.3@sha256:ab".parse().unwrap();
        assert_eq!(image.split(), ("mirror:5000/kindest/node", "v1.30.3@sha256:ab"));
        assert_eq!(image.tagged_version(), Some(Version::new(30, 3)));
        assert_eq!("mirror:5000/node".parse::<Image>().unwrap().tagged_version(), None);
    }
}
