//! Clusters that outlive a run. Each belongs to a keeper: a process of its own, which lends it to one run at a time
//! and puts it back as it was in between. `docs/warm.md` has the rules.

mod keeper;
mod lease;
mod protocol;
mod registry;

pub use keeper::{KeeperSpec, Lifetime, keep};
pub use lease::Lease;
pub use protocol::KeeperState;
pub use registry::{KeeperInfo, KeeperRegistry, ParentLink};
