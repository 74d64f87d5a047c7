//! Chainsaw's tests. The real `chainsaw` runs each one; this module only finds them, and reads its answer.

mod config;
mod find;
mod load;
mod options;
mod report;
mod run;

pub use find::{has_chainsaw_tests, is_chainsaw, is_chainsaw_config};
pub use load::ChainsawLoader;
pub use options::ChainsawOptions;
