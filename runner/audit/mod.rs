//! The apiserver's audit log, as far as it is about the user's commands and processes.

mod activity;
mod content;
mod event;
mod grants;
mod implied;
mod policy;
mod recorder;
mod recording;
mod retries;
mod served;
mod tail;
mod writes;

pub use activity::{LOOP_TIME, Rewrites, summarize};
pub use event::needed_node;
pub use grants::{grants_of, replace_roles, wait_for_authorizer};
pub use policy::{RUNNER_GROUP, audit_flags, session_group};
pub use recorder::Recorder;
pub use recording::{AuditIncident, IncidentKind, LastCall, LogPosition};
pub use retries::Retry;
pub use writes::{Write, WrittenObject};
