//! One client for every Kubernetes version. It keeps what typed clients drop: status, warnings and raw bytes.

mod address;
mod admission;
mod client;
mod crd;
mod discovery;
mod exchange;
mod kubeconfig;
mod raw;
mod self_signed;
mod served_by;

pub use address::ResourcePath;
pub use admission::{MUTATING_POLICY_REFRESH, MUTATING_WEBHOOKS, NAMESPACES, PolicyProbe};
pub use client::{Api, Lines, Opened};
pub use crd::{CRDS, Crd, CrdProbe};
pub use discovery::{KindFilter, PartialList, Resource, StoredKind, guess_plural};
pub use exchange::{Actor, Call, Request, Response, media};
pub use kubeconfig::Access;
pub use raw::RawClient;
pub use served_by::ServedBy;
