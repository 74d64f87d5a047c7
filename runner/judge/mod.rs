//! Turns evidence, a cluster's capabilities and the user's marks into a status, and names the rule that gave it. No I/O.
//!
//! Evidence is typed: an answer's status, an exit code, a Pod's state, an audit event. Words in a message are a guess, which
//! may add a hint to a cell and never comes here.

mod install;
mod marks;
mod rule;
mod status;
mod test;

pub use install::{Effect, ObjectEvidence, WaitEnd, judge_object};
pub use marks::{KnownFailure, Marks, RowMarks, skip_for_unmet_requirement};
pub use rule::{Rule, Skip};
pub use status::Status;
pub use test::{Evidence, Outcome, Ruling, judge, judge_exit_code};
