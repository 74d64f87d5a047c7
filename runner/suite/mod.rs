//! The test model, and the loader of our own suite format.

mod builtin;
mod discover;
mod file;
mod footprint;
mod input_digest;
mod load;
mod marks;
mod model;
mod process_load;
#[cfg(test)]
pub mod sample;
mod start_file;
mod step_file;
mod step_load;
mod steps;
mod webhook_load;

pub use builtin::{BUILTIN_PREFIX, builtin_paths};
pub use discover::is_suite;
pub use file::SuiteFile;
pub use input_digest::InputDigest;
pub use load::{SharedSetup, load_suites};
pub use marks::MarkTable;
pub use model::{Body, ClusterNeed, Isolation, Rows, Setup, Suite, Test, UpgradeRole};
pub use step_file::StepEntry;
pub use steps::Steps;
