//! Finds, downloads, verifies and caches the programs that a cluster is made of.

mod artifact;
mod cache;
mod chainsaw;
mod conda;
mod download;
mod envtest;
mod local;
mod lock;
mod official;
pub mod platform;
mod resolve;
mod source;
mod source_spec;
mod store;
mod tools;
mod unpack;

pub use artifact::{Program, Programs, Release, Tool};
pub use chainsaw::ChainsawVersion;
pub use lock::check_lock;
pub use resolve::Resolver;
pub use source_spec::SourceSpec;
pub use store::{Store, StoreOptions};
pub use tools::{HelmChoice, HelmVersion, version_of_helm};
