//! What a started process wrote during a test. It differs from run to run, so no committed table shows it.

use std::fmt;

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ProcessWrites {
    pub process: String,
    pub count: usize,
    #[serde(rename = "loop", default, skip_serializing_if = "Option::is_none")]
    pub hot_loop: Option<HotLoop>,
}

/// An object that the process was still rewriting when the test had ended.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct HotLoop {
    pub object: String,
    pub per_minute: u64,
}

impl HotLoop {
    pub fn rate(&self) -> String {
        match self.per_minute {
            ..120 => format!("{} times a minute", self.per_minute),
            many => format!("{} times a second", many / 60),
        }
    }
}

impl fmt::Display for ProcessWrites {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { process, count, hot_loop } = self;
        write!(f, "{process} made {count} write{}", if *count == 1 { "" } else { "s" })?;
        hot_loop
            .iter()
            .try_for_each(|found| write!(f, ", and keeps writing {}, {}", found.object, found.rate()))
    }
}
