//! What users write: YAML, versions, ranges and `matrix.yaml`.

mod error;
pub mod matrix;
pub mod providers;
mod range;
pub mod scalar;
mod selection;
mod source_spec;
mod upgrade;
mod version;
pub mod yaml;

pub use error::{InputError, Problem};
pub use range::Range;
pub use selection::{Selection, Selector};
pub use source_spec::{RemoteKind, SourceSpec};
pub use upgrade::UpgradePath;
pub use version::{Minor, ServerVersion, Version, VersionSpec};
