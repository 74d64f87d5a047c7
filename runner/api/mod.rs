//! One client for every Kubernetes version. It keeps what typed clients drop: status, warnings and raw bytes.

mod client;
mod crd;
mod discovery;
mod exchange;
mod kubeconfig;
mod object;

pub use client::{Api, Lines, Opened};
pub use discovery::Resource;
pub use exchange::{Request, Response, media};
pub use kubeconfig::Access;
pub use object::Object;
