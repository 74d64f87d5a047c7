//! `--faults`: from clean runs to the faults to try, and from two runs to their difference. No I/O.

mod baseline;
mod choose;
mod end_state;
mod names;
mod repeat;
mod traffic;
mod trigger;

pub use baseline::{Baseline, Observation, Outcome};
pub use choose::{Chosen, FaultOptions};
pub use end_state::{EndState, is_compared};
pub use names::ObjectName;
pub use repeat::{Attempt, Decision, decide};
pub use traffic::{Change, Traffic};
pub use trigger::Trigger;
