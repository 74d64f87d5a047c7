//! A part of a run, for one of several machines.

use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::Entry;
use crate::model::Problem;

/// `index` counts from 1.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, derive_more::Display)]
#[display("{index}/{count}")]
pub struct Shard {
    pub index: usize,
    pub count: usize,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ShardInfo {
    #[serde(flatten)]
    pub shard: Shard,
    /// A digest of the whole run's columns and tests.
    pub plan: String,
    /// For inputs and commands, whose rows can be lined up only once every column is there.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub entries: Vec<Entry>,
}

impl Shard {
    pub const WHOLE: Self = Self { index: 1, count: 1 };
    const MAX_COUNT: usize = 10_000;

    /// Whole columns are distributed across shards. With more shards than columns, a column's units are too.
    pub fn owns(self, column: usize, columns: usize, unit: usize) -> bool {
        if self.count <= columns {
            return column % self.count == self.index - 1;
        }
        let sharers = (self.count - column).div_ceil(columns);
        column + unit % sharers * columns == self.index - 1
    }

    /// Whether any unit of the column is this shard's.
    pub fn shares(self, column: usize, columns: usize) -> bool {
        (0..self.count).any(|unit| self.owns(column, columns, unit))
    }

    pub(super) fn is_valid(self) -> bool {
        (1..=self.count).contains(&self.index) && self.count <= Self::MAX_COUNT
    }
}

impl FromStr for Shard {
    type Err = Problem;

    fn from_str(text: &str) -> Result<Self, Problem> {
        let numbers = text.split_once('/').and_then(|(index, count)| index.parse().ok().zip(count.parse().ok()));
        let shard = numbers.map(|(index, count)| Self { index, count });
        shard.filter(|shard| shard.is_valid()).ok_or_else(|| {
            Problem::new(format!("`{text}` is not a shard")).hint("write I/N, with I from 1 to N, such as 2/4")
        })
    }
}
