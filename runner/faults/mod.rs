//! `--faults`: from clean runs to the faults to try, and from two runs to their difference. No I/O.

mod baseline;
mod choose;
mod end_state;
mod names;
mod repeat;
mod traffic;

pub use baseline::{Baseline, Observation};
pub use choose::{Chosen, FaultOptions};
pub use end_state::{EndState, is_compared};
pub use names::ObjectName;
pub use repeat::{Attempt, Decision, decide};
pub use traffic::{Change, Traffic};
