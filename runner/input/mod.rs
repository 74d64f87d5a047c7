//! Reads what users write: YAML and manifests, with errors that name the place.

mod chart_file;
mod error;
mod files;
mod helm_ignore;
mod manifest;
mod named_paths;
mod outline;
mod own_output;
mod packed;
mod selection;
mod yaml;

pub use chart_file::{ChartDependency, ChartFile, DEPENDENCY_FILES, Origin};
pub use error::{Abort, InputError};
pub use files::{CHART_FILE, MATRIX_FILES, Syntax, charts_below, data_files, data_files_where, dir_entries};
pub use helm_ignore::{HelmIgnore, IGNORE_FILE};
pub use manifest::{Layout, Manifest, TooLarge};
pub use named_paths::{paths_in_script, paths_in_words};
pub use outline::ItemDigests;
pub use own_output::{LOG_DIR_MARK, OwnFiles, chart_that_packages};
pub use selection::{Exclusion, FileSelection};
pub use yaml::{Document, LenientParse, Located, Position, check_key_count};
