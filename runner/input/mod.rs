//! Reads what users write: YAML and manifests, with errors that name the place.

mod error;
mod files;
mod manifest;
mod packed;
mod yaml;

pub use error::{Abort, InputError};
pub use files::{MATRIX_FILES, Syntax, data_files, dir_entries};
pub use manifest::{Layout, Manifest, TooLarge};
pub use yaml::{Document, Lenient, Located, Position, check_key_count};
