//! The apiserver's audit log, as far as it is about the user's commands and processes.

mod event;
mod grants;
mod policy;
mod recorder;
mod served;
mod tail;

pub use event::needed_node;
pub use grants::{grants_of, wait_for_authorizer};
pub use policy::{RUNNER_GROUP, audit_flags, session_group};
pub use recorder::{AuditIncident, IncidentKind, LastCall, LogPosition, Recorder};
