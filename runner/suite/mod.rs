//! The test model, and the loaders that build it from files.

mod builtin;
mod discover;
mod file;
mod load;
pub mod manifest;
mod model;
mod step;
mod step_file;
mod step_load;

pub use builtin::builtin_paths;
pub use file::SuiteFile;
pub use load::load;
pub use model::{KnownFailure, Requirement, Suite, Test};
pub use step::*;
