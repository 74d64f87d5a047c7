//! What a run found. Every report is made from this alone.

mod baseline;
mod failure;
mod junit_input;
mod merge;
mod model;
mod rows;
mod shard;
mod summary;
mod table;

pub use baseline::Comparison;
pub use failure::{Difference, Exchange, Failure, StepFailure, clip};
pub use junit_input::{Case, CaseResult, read_junit};
pub use merge::merge;
pub use model::{Cell, ClusterInfo, Column, FORMAT, Results, Status, SuiteInfo, TestInfo};
pub use rows::{Entry, line_up};
pub use shard::{Shard, ShardInfo};
pub use summary::{Tally, untested_minors, works_on};
pub use table::{Row, Section, Standing};
