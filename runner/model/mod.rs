//! Plain types that every other module shares. No I/O.

mod capabilities;
mod column;
mod digest;
mod fault;
mod injection;
mod namespace_name;
mod object;
mod place;
mod problem;
mod profile;
mod range;
mod scalar;
mod scenario;
mod selection;
mod shortage;
mod upgrade;
mod version;

pub use capabilities::{Capabilities, Requirement};
pub use column::{Column, ColumnName, ProviderKind};
pub use digest::{Digest, Digester};
pub use fault::{Fault, FaultContext, FaultKind, causes};
pub use injection::{Injection, InjectionKind, InjectionKinds, InjectionSpec, WriteVerb};
pub use namespace_name::NamespaceName;
pub use object::{NotAnObject, Object, is_custom_group};
pub use place::Place;
pub use problem::{Problem, nearest};
pub use profile::{DEFAULT_PROFILE, ProfileId, is_among_profiles};
pub use range::{Interval, Range};
pub use scalar::{OneOrMany, PathOr, Timeout};
pub(crate) use scalar::{from_text, to_text, with_schema};
pub use scenario::Scenario;
pub use selection::{Selector, VersionSelection};
pub use shortage::Shortage;
pub use upgrade::UpgradePath;
pub use version::{Minor, ServerVersion, Version, VersionSpec};
