//! Something that an input needs and does not bring.

use std::str::FromStr;

use derive_more::Display;

use crate::{
    cluster::MissingRef,
    model::{Object, Problem, from_text},
};

/// Written as `--assume-present` takes it: `secret/tls`.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Display)]
#[display("{}/{name}", kind.keyword())]
pub struct Dependency {
    pub(super) kind: DependencyKind,
    pub(super) name: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Display)]
pub(super) enum DependencyKind {
    Secret,
    ConfigMap,
    Service,
    PersistentVolumeClaim,
    StorageClass,
    #[display("CustomResourceDefinition")]
    Crd,
    #[display("scheduler")]
    Scheduler,
}

impl DependencyKind {
    /// The kind's word in `--assume-present`.
    pub fn keyword(self) -> String {
        match self {
            Self::PersistentVolumeClaim => "pvc".to_owned(),
            Self::Crd => "crd".to_owned(),
            other => other.to_string().to_lowercase(),
        }
    }

    pub fn named(self, name: &str) -> Dependency {
        Dependency { kind: self, name: name.to_owned() }
    }
}

impl Dependency {
    pub(super) fn of(MissingRef { resource, name, .. }: &MissingRef) -> Self {
        if resource == "secrets" { DependencyKind::Secret } else { DependencyKind::ConfigMap }.named(name)
    }

    pub(super) fn is(&self, object: &Object) -> bool {
        object.name() == Some(&self.name) && object.kind() == self.kind.to_string()
    }

    pub(super) fn left_to(&self, creator: &str) -> String {
        format!("the {} {} is left to {creator}", self.kind, self.name)
    }

    pub(super) fn with_hint(&self, cause: &str) -> String {
        format!("{cause}; if something else provides it, pass --assume-present {self}")
    }
}

impl FromStr for Dependency {
    type Err = Problem;

    fn from_str(text: &str) -> Result<Self, Problem> {
        use DependencyKind::{ConfigMap, Crd, PersistentVolumeClaim, Scheduler, Secret, Service, StorageClass};
        let kinds = [Secret, ConfigMap, Service, PersistentVolumeClaim, StorageClass, Crd, Scheduler];
        let (word, name) = text.split_once('/').unwrap_or_default();
        let is_word = |one: &String| one.eq_ignore_ascii_case(word) || format!("{one}s").eq_ignore_ascii_case(word);
        match kinds.iter().find(|kind| [kind.keyword(), kind.to_string()].iter().any(is_word)) {
            Some(kind) if !name.is_empty() && !name.contains([',', ' ']) => Ok(kind.named(name)),
            _ => {
                let hint = format!("KIND is one of {}", kinds.map(DependencyKind::keyword).join(", "));
                Err(Problem::new(format!("`{text}` is not one KIND/NAME")).hint(hint))
            }
        }
    }
}

from_text!(Dependency, {"type": "string", "examples": ["secret/tls", "storageclass/gp3"]});

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_dependency_is_read_as_kubectl_names_an_object() {
        let read = |text: &str| text.parse::<Dependency>().ok().map(|dependency| dependency.to_string());
        for text in ["secret/a", "Secret/a", "secrets/a"] {
            assert_eq!(read(text).as_deref(), Some("secret/a"));
        }
        assert_eq!(["a", "secret/", "pod/a", "secret/a,secret/b"].map(read), [None, None, None, None]);
    }
}
