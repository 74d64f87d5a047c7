//! The test model, and the loaders that build it from files.

mod builtin;
mod discover;
mod exec;
mod file;
mod install;
mod kuttl;
mod load;
mod manifest;
mod model;
mod start;
mod step;
mod step_file;
mod step_load;
mod work;

pub use exec::{CommandEntry, Exec, Glob, Script};
pub use file::SuiteFile;
pub use install::{Chart, Content, Install, Layout, Manifest};
pub use kuttl::KuttlOptions;
pub use model::{Body, KnownFailure, Requirement, Suite, Tenancy, Test, Wanted};
pub use start::{Ready, Start};
pub use step::*;
pub use step_file::StepEntry;
pub use work::Work;
