//! What the k3s and kind providers share.

mod claim;
mod engine;
mod host;
mod images;
mod inotify;
mod nodes;
mod relay;

pub use claim::{Claim, sweep};
pub use engine::{ContainerEngine, Runtime};
pub use host::ContainerHost;
pub use images::ImageCatalog;
pub use inotify::inotify_advice;
pub use nodes::{Distribution, Nodes};
