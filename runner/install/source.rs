//! What to install, as a user writes it.

use std::{
    fmt,
    path::{Path, PathBuf},
};

use serde::{
    Deserialize, Deserializer,
    de::{self, MapAccess, SeqAccess, Visitor},
};

use crate::{
    input::{FileSelection, OwnFiles},
    model::{OneOrMany, with_schema},
};

/// Declares a struct with the keys of a [`Source`] and then its own. `#[serde(flatten)]` would lose the places of errors.
macro_rules! with_source_keys {
    ($(#[$doc:meta])* pub struct $name:ident { $($own:tt)* }) => {
        $(#[$doc])*
        #[derive(Debug, Clone, Default, serde::Deserialize, schemars::JsonSchema)]
        #[serde(deny_unknown_fields, rename_all = "camelCase")]
        pub struct $name {
            /// Manifests, a kustomization, a chart, or a directory of charts; relative to this file.
            pub path: PathBuf,
            /// The namespace for objects that name none. It is created if need be.
            pub namespace: Option<$crate::model::NamespaceName>,
            /// The name of a chart's release.
            pub release: Option<String>,
            /// Values files, for charts.
            #[serde(default)]
            pub values: OneOrMany<PathBuf>,
            /// As helm's `--set`.
            #[serde(default)]
            pub set: $crate::install::Settings,
            /// As helm's `--set-string`.
            #[serde(default)]
            pub set_string: $crate::install::Settings,
            /// Patterns for files and charts to leave out.
            #[serde(default)]
            pub exclude: OneOrMany<$crate::input::Exclusion>,
            $($own)*
        }

        impl From<PathBuf> for $name {
            fn from(path: PathBuf) -> Self {
                Self { path, ..Self::default() }
            }
        }
    };
}
pub(crate) use with_source_keys;

with_source_keys! {
    /// Manifests, a kustomization or a chart.
    pub struct Source {}
}

/// The arguments of helm's `--set`, each as `KEY=VALUE`.
#[derive(Debug, Clone, Default)]
pub struct Settings(pub Vec<String>);

impl Source {
    pub fn relative_to(mut self, dir: &Path) -> Self {
        for path in self.values.0.iter_mut().chain([&mut self.path]) {
            *path = dir.join(&*path).components().collect();
        }
        self
    }

    pub fn selection<'a>(&'a self, own: &'a OwnFiles) -> FileSelection<'a> {
        FileSelection { exclude: &self.exclude.0, own }
    }

    pub fn has_values(&self) -> bool {
        !(self.values.0.is_empty() && self.set.0.is_empty() && self.set_string.0.is_empty())
    }
}

impl<'de> Deserialize<'de> for Settings {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self::default())
    }
}

impl<'de> Visitor<'de> for Settings {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a mapping such as `{image.tag: v2}`, or a list of KEY=VALUE")
    }

    fn visit_str<E: de::Error>(self, setting: &str) -> Result<Self, E> {
        Ok(Self(vec![setting.to_owned()]))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> Result<Self, A::Error> {
        Vec::deserialize(de::value::SeqAccessDeserializer::new(items)).map(Self)
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some((key, value)) = map.next_entry::<String, String>()? {
            self.0.push(format!("{key}={}", value.replace('\\', r"\\").replace(',', r"\,")));
        }
        Ok(self)
    }
}

with_schema!(Settings, {"anyOf": [
    {"type": "object", "additionalProperties": {"type": ["string", "number", "boolean"]}},
    {"type": "array", "items": {"type": "string"}},
    {"type": "string"}
]});
