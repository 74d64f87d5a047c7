//! A column of the table: one version, provider, profile and set of settings.

use std::{fmt, num::NonZero, str::FromStr};

use derive_more::Display;
use itertools::{Itertools, chain};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Problem, ProfileId, ServerVersion, Version, from_text, to_text};

/// What tells one column of the table from another.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Column {
    /// The version that the cluster started on, if it was then upgraded to `version`.
    #[serde(rename = "upgradedFrom", default, skip_serializing_if = "Option::is_none")]
    pub upgraded_from: Option<Version>,
    pub version: ServerVersion,
    pub provider: ProviderKind,
    #[serde(rename = "cluster", default, skip_serializing_if = "Option::is_none")]
    pub name: Option<ColumnName>,
    /// The versions that the upgrade went through.
    #[serde(rename = "upgradedThrough", default, skip_serializing_if = "Vec::is_empty")]
    pub through: Vec<Version>,
    #[serde(rename = "simulatedNodes", default, skip_serializing_if = "Option::is_none")]
    pub simulated_nodes: Option<NonZero<u32>>,
    #[serde(flatten)]
    pub profile: Option<ProfileId>,
}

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
    Display,
)]
#[serde(rename_all = "lowercase")]
#[display(rename_all = "lowercase")]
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

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Display)]
pub struct ColumnName(String);

impl Column {
    pub fn new(version: ServerVersion, provider: ProviderKind, name: Option<ColumnName>) -> Self {
        Self { upgraded_from: None, version, provider, name, through: Vec::new(), simulated_nodes: None, profile: None }
    }

    /// Whether the column represents its minor, under its profile: it has no settings of its own, and was not upgraded.
    pub fn is_plain(&self) -> bool {
        self.name.is_none() && self.upgraded_from.is_none()
    }

    /// `1.34.3`, or `1.33.4→1.34.3`. A version in between is shown only if it is a patch of the first or the last
    /// minor.
    pub fn versions(&self) -> String {
        let Some(from) = self.upgraded_from else { return self.version.to_string() };
        let ends = [from.minor, self.version.release.minor];
        let stops = [&from].into_iter().chain(self.through.iter().filter(|stop| ends.contains(&stop.minor)));
        stops.map(|stop| format!("{stop}→")).chain([self.version.to_string()]).collect()
    }

    /// What follows the version in an id: a provider other than the default, the name and the profile.
    pub fn qualifiers(&self) -> Vec<String> {
        let provider = (self.provider != ProviderKind::default()).then(|| self.provider.to_string());
        let profile = self.profile.as_ref().map(|profile| profile.name.clone());
        chain!(provider, self.name.as_ref().map(ToString::to_string), profile).collect()
    }

    pub fn without_profile(&self) -> Self {
        Self { profile: None, ..self.clone() }
    }

    /// What follows the version in a table's heading, to tell this column from the others in `all`.
    pub fn captions(&self, all: &[&Self]) -> Vec<String> {
        let provider = all.iter().any(|other| other.provider != self.provider).then(|| self.provider.to_string());
        let is_mixed = all.iter().any(|other| other.simulated_nodes.is_none());
        let nodes = self.simulated_nodes.filter(|_| is_mixed).map(|_| "simulated".to_owned());
        let profile = self.profile.as_ref().map(|profile| profile.label.clone());
        chain!(provider, self.name.as_ref().map(ToString::to_string), profile, nodes).collect()
    }

    /// The names that `--cluster` and `shell` accept for this column.
    pub fn names(&self) -> impl Iterator<Item = String> {
        [self.id()].into_iter().chain(self.name.as_ref().map(ToString::to_string))
    }

    /// One word, for a directory or `--cluster`: `1.34.3`, `1.33.4-gates-on` or `1.33.4-to-1.34.3`.
    pub fn id(&self) -> String {
        let without_suffix = Self { version: self.version.release.into(), ..self.clone() };
        chain!([without_suffix.versions().replace('→', "-to-")], self.qualifiers()).join("-")
    }
}

impl fmt::Display for Column {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.versions())?;
        self.without_profile().qualifiers().iter().try_for_each(|word| write!(f, " {word}"))?;
        self.profile.iter().try_for_each(|profile| write!(f, " {}", profile.label))?;
        self.simulated_nodes.map_or(Ok(()), |_| f.write_str(" (simulated nodes)"))
    }
}

impl FromStr for ColumnName {
    type Err = Problem;

    fn from_str(text: &str) -> Result<Self, Problem> {
        let allowed = |c: char| c.is_alphanumeric() || "-_.".contains(c);
        if text.is_empty() || text.len() > 64 || !text.chars().all(allowed) {
            return Err(Problem::new(format!("`{text}` cannot name a cluster"))
                .hint("it also names a log directory: use up to 64 letters, digits, `-`, `_` and `.`"));
        }
        Ok(Self(text.to_owned()))
    }
}

from_text!(ColumnName, {"type": "string"});

to_text!(ColumnName);
