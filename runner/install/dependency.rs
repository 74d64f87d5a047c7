//! Something that an input needs and does not bring.

use std::{fmt, str::FromStr};

use crate::{
    cluster::MissingRef,
    model::{Problem, from_text},
};

/// As `--assume-present` takes it: `secret/tls`.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Dependency {
    pub(super) kind: Kind,
    pub(super) name: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Kind {
    Secret,
    ConfigMap,
    Service,
    PersistentVolumeClaim,
    StorageClass,
    Crd,
    Scheduler,
}

/// Each with its word for the flag, and its name in a message.
const KINDS: [(Kind, &str, &str); 7] = [
    (Kind::Secret, "secret", "Secret"),
    (Kind::ConfigMap, "configmap", "ConfigMap"),
    (Kind::Service, "service", "Service"),
    (Kind::PersistentVolumeClaim, "pvc", "PersistentVolumeClaim"),
    (Kind::StorageClass, "storageclass", "StorageClass"),
    (Kind::Crd, "crd", "CustomResourceDefinition"),
    (Kind::Scheduler, "scheduler", "scheduler"),
];

impl Kind {
    fn words(self) -> (&'static str, &'static str) {
        KINDS
            .iter()
            .find(|(kind, ..)| *kind == self)
            .map(|(_, flag, name)| (*flag, *name))
            .unwrap_or_default()
    }

    pub fn name(self) -> &'static str {
        self.words().1
    }

    pub fn named(self, name: &str) -> Dependency {
        Dependency { kind: self, name: name.to_owned() }
    }
}

impl Dependency {
    pub(super) fn of(lack: &MissingRef) -> Self {
        if lack.resource == "secrets" { Kind::Secret } else { Kind::ConfigMap }.named(&lack.name)
    }

    pub(super) fn left_to(&self, creator: &str) -> String {
        format!("the {} {} is left to {creator}", self.kind.name(), self.name)
    }

    /// `cause`, and how the user can excuse it.
    pub(super) fn offered_after(&self, cause: &str) -> String {
        format!("{cause}; if something else provides it, pass --assume-present {self}")
    }
}

impl FromStr for Dependency {
    type Err = Problem;

    fn from_str(text: &str) -> Result<Self, Problem> {
        let parts = text.split_once('/').filter(|(_, name)| !name.is_empty() && !name.contains([',', ' ']));
        let need = parts.and_then(|(word, name)| {
            let is_it = |(_, flag, full): &&(Kind, &str, &str)| {
                [flag, full]
                    .iter()
                    .any(|one| one.eq_ignore_ascii_case(word) || format!("{one}s").eq_ignore_ascii_case(word))
            };
            Some(KINDS.iter().find(is_it)?.0.named(name))
        });
        let kinds = KINDS.map(|(_, flag, _)| flag).join(", ");
        need.ok_or_else(|| {
            Problem::new(format!("`{text}` is not one KIND/NAME")).hint(format!("KIND is one of {kinds}"))
        })
    }
}

impl fmt::Display for Dependency {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.kind.words().0, self.name)
    }
}

from_text!(Dependency, {"type": "string", "examples": ["secret/tls", "storageclass/gp3"]});

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_is_read_as_kubectl_names_an_object() {
        let read = |text: &str| text.parse::<Dependency>().ok().map(|need| need.to_string());
        for text in ["secret/a", "Secret/a", "secrets/a"] {
            assert_eq!(read(text).as_deref(), Some("secret/a"));
        }
        assert_eq!(["a", "secret/", "pod/a", "secret/a,secret/b"].map(read), [None, None, None, None]);
    }
}
