//! Clusters, and the providers that start them.

pub mod container;
mod existing;
mod handle;
mod image;
pub mod k3s;
pub mod kind;
mod loopback;
mod native;
mod node_pool;
pub mod pki;
mod profile;
mod provider;
mod settings;
pub mod warm;

pub use existing::Existing;
pub use handle::Cluster;
pub use image::Image;
pub use loopback::{LoopbackHandler, LoopbackServer};
pub use native::{
    ASSUMED_PRESENT, CONTROLLER_MANAGER, DEFAULT_CLASS, HOUSEKEEPER, MissingPart, MissingRef, Native, PROVISIONER,
    SIMULATED_RUNTIME, StartError, is_unreachable_service, restart_policy, unresolved_probe,
};
pub use node_pool::{NodeEntry, NodePool};
pub use profile::{Profile, ProfileCatalog, ProfileDefinition, ProfileFile, Tenant};
pub use provider::{Provider, ProviderSpec, StartOptions};
pub use settings::{ExistingSettings, Flag, Flags, K3sSettings, KindSettings, Settings};
