//! The test model, and the loader of our own suite format.

mod action_load;
mod builtin;
mod discover;
mod file;
mod footprint;
mod input_digest;
mod load;
mod marks;
mod model;
#[cfg(test)]
pub mod sample;
mod start_load;
mod step_file;
mod step_load;
mod steps;

pub use builtin::{BUILTIN_PREFIX, builtin_paths};
pub use discover::is_suite;
pub use file::SuiteFile;
pub use input_digest::InputDigest;
pub use load::{SharedSetup, load_suites};
pub use marks::MarkTable;
pub use model::{Body, ClusterNeed, Isolation, Rows, Setup, Suite, Test, UpgradeRole};
pub use step_file::StepEntry;
pub use steps::Steps;

/// What a loader gives: a value, or the user's mistake.
pub type Loaded<T> = Result<T, Box<crate::input::InputError>>;
