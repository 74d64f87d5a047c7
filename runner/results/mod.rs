//! What a run found. Every report is made from this alone.

mod failure;
mod junit_input;
mod model;
mod summary;
mod table;

pub use failure::{Difference, Exchange, Failure, StepFailure, clip};
pub use junit_input::{Case, CaseResult, read_junit};
pub use model::{Cell, ClusterInfo, Column, FORMAT, Results, Status, SuiteInfo, TestInfo};
pub use summary::{Tally, untested_minors, works_on};
pub use table::{Row, Section};
