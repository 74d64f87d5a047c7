//! `nodes` in `matrix.yaml`: the simulated nodes of a native cluster.

use std::{collections::BTreeMap, fmt};

use schemars::JsonSchema;
use serde::{
    Deserialize, Deserializer, Serialize,
    de::{self, MapAccess, Visitor, value::MapAccessDeserializer},
};

use crate::model::Problem;

/// A number of nodes, or a mapping that says what they are like.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(transparent)]
pub struct NodeEntry(#[schemars(with = "Written")] pub NodePool);

/// Simulated nodes that are alike but for their name and zone.
#[derive(Debug, Clone, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NodePool {
    /// Default: 1.
    #[serde(default = "one")]
    pub count: u16,
    /// These add to the usual ones, or replace them.
    #[serde(default)]
    pub labels: BTreeMap<String, String>,
    #[serde(default)]
    pub taints: Vec<Taint>,
    /// Such as `cpu: 2` or `nvidia.com/gpu: 1`. What is not named is ample.
    #[serde(default)]
    pub capacity: BTreeMap<String, Quantity>,
}

#[derive(Debug, Clone, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Taint {
    key: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    value: Option<String>,
    effect: TaintEffect,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
enum TaintEffect {
    NoSchedule,
    PreferNoSchedule,
    NoExecute,
}

/// Such as `2`, `500m` or `4Gi`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Quantity(String);

#[derive(JsonSchema)]
#[serde(untagged)]
#[expect(dead_code, reason = "only for its schema")]
enum Written {
    Count(u16),
    Pool(NodePool),
}

fn one() -> u16 {
    1
}

impl NodePool {
    pub fn of(count: u16) -> Self {
        Self { count, ..Self::default() }
    }

    pub fn is_plain(&self) -> bool {
        *self == Self::of(self.count)
    }
}

impl std::str::FromStr for Quantity {
    type Err = Problem;

    fn from_str(text: &str) -> Result<Self, Problem> {
        let (number, suffix) =
            text.split_at(text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len()));
        let suffixes = ["", "m", "k", "M", "G", "T", "P", "Ki", "Mi", "Gi", "Ti", "Pi"];
        match number.parse::<f64>().is_ok() && suffixes.contains(&suffix) {
            true => Ok(Self(text.to_owned())),
            false => Err(Problem::new(format!("`{text}` is not a quantity")).hint("such as 2, 500m or 4Gi")),
        }
    }
}

crate::model::from_text!(Quantity, {"type": ["string", "number"]});

impl<'de> Deserialize<'de> for NodeEntry {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(EntryVisitor).map(Self)
    }
}

struct EntryVisitor;

impl<'de> Visitor<'de> for EntryVisitor {
    type Value = NodePool;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a number of nodes, or a mapping with `count`")
    }

    fn visit_u64<E: de::Error>(self, count: u64) -> Result<NodePool, E> {
        let count = count.try_into().map_err(|_| E::custom(format!("{count} nodes are too many")))?;
        Ok(NodePool::of(count))
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<NodePool, A::Error> {
        NodePool::deserialize(MapAccessDeserializer::new(map))
    }
}
