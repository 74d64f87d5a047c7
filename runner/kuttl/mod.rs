//! KUTTL suites, unchanged: their loader, and their way of running. `docs/kuttl.md` says where we differ from KUTTL.

mod assert;
mod case_dir;
mod case_load;
mod command;
mod entry;
mod file;
mod find;
mod load;
mod name;
mod options;
mod step;
mod teardown;
mod template;
mod variables;

pub use find::{has_test_suite, is_in_test_suite, is_kuttl};
pub use load::load_kuttl;
pub use options::KuttlOptions;
