//! Finds, downloads, verifies and caches the programs that a cluster is made of.

mod artifact;
mod cache;
mod chainsaw;
mod conda;
mod conda_index;
mod download;
mod envtest;
mod etcd;
mod helm;
mod local;
mod lock;
mod offers;
mod official;
mod platform;
mod prerelease;
mod resolve;
mod select;
mod source;
mod source_spec;
mod store;
mod tools;
mod unpack;

pub use artifact::{Program, Programs, Release, Tool};
pub use chainsaw::ChainsawVersion;
pub use etcd::etcd_reports_watch_progress;
pub use helm::{HelmChoice, HelmVersion, version_of_helm};
pub use lock::check_lock;
pub use platform::Platform;
pub use resolve::Resolver;
pub use source_spec::SourceSpec;
pub use store::{Store, StoreOptions};
pub use tools::{Kubectl, version_of_kubectl};
