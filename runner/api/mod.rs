//! One client for every Kubernetes version. It keeps what typed clients drop: status, warnings and raw bytes.

mod address;
mod client;
mod crd;
mod discovery;
mod exchange;
mod kubeconfig;

pub use address::{Address, is_custom_group};
pub use client::{Api, Lines, Opened};
pub use crd::{CRDS, CrdProbe};
pub use discovery::{Kinds, Resource, guess_plural};
pub use exchange::{Actor, Call, Request, Response, media, mentions_timeout};
pub use kubeconfig::Access;
