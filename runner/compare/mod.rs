//! Compares versions with each other (`diff` and `bisect`), and a run with an earlier one.

mod answers;
mod apis;
mod baseline;
mod bisect;
mod calls;
mod diff;
mod mask;
mod observe;
mod search;

pub use baseline::{Comparison, NewVersion};
pub use bisect::{BisectError, Bisection};
pub use diff::{Aspect, Change, Diff, Direction, VerdictChange};
pub use observe::Comparer;
pub use search::Boundary;
