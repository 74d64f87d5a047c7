//! Carries out steps on a cluster, and judges their expectations.

mod aftermath;
mod carry;
mod chart;
mod command;
mod confide;
mod dropped;
mod exec;
mod expect;
mod finding;
mod gate;
mod guard;
mod hold;
mod install;
mod ledger;
mod miss;
mod namespace;
mod objects;
mod request;
mod rollout;
mod session;
mod shell;
mod stage;
mod start;
mod subset;
mod wait;
mod watch;
mod webhook;

pub use finding::Finding;
pub use gate::Pass;
pub use namespace::Role;
pub use session::{Session, Stopped};
pub use stage::{Features, Folders, Stage};
