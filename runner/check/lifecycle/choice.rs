//! Which scenarios the user asks for.

use std::fmt;

use serde::{
    Deserialize, Deserializer,
    de::{self, SeqAccess, Visitor},
};

use crate::model::{Scenario, with_schema};

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Lifecycle {
    /// Each scenario that applies to the input and the columns.
    All,
    Only(Vec<Scenario>),
}

impl Default for Lifecycle {
    fn default() -> Self {
        Self::Only(Vec::new())
    }
}

impl Lifecycle {
    pub fn has(&self, scenario: Scenario) -> bool {
        match self {
            Self::All => true,
            Self::Only(named) => named.contains(&scenario),
        }
    }
}

impl<'de> Deserialize<'de> for Lifecycle {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self::default())
    }
}

impl<'de> Visitor<'de> for Lifecycle {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("`true`, or a list of scenarios such as `[reapply, render]`")
    }

    fn visit_bool<E: de::Error>(self, is_on: bool) -> Result<Self, E> {
        Ok(if is_on { Self::All } else { Self::default() })
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Self, E> {
        text.split(',')
            .map(|name| name.trim().parse().map_err(E::custom))
            .collect::<Result<_, E>>()
            .map(Self::Only)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> Result<Self, A::Error> {
        Vec::deserialize(de::value::SeqAccessDeserializer::new(items)).map(Self::Only)
    }
}

with_schema!(Lifecycle, {"anyOf": [
    {"type": "boolean"},
    {"enum": Scenario::ALL},
    {"type": "array", "items": {"enum": Scenario::ALL}}
]});
