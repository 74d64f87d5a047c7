//! Compares what a server or a command gave with what was expected. No I/O.

mod dropped;
mod expect;
mod ignore;
mod subset;

pub use dropped::{dropped_fields, pruned_fields};
pub use expect::{Answer, Expect, Mismatch, Warning};
pub use ignore::Ignore;
pub use subset::{Lists, MatchRules, check_subset, matches};
