//! Carries out steps on a cluster, and judges their expectations.

mod command;
mod expect;
mod gate;
mod guard;
mod ledger;
mod miss;
mod namespace;
mod objects;
mod request;
mod session;
mod shell;
mod stage;
mod subset;
mod wait;
mod watch;
mod webhook;

pub use session::{Session, Stopped};
pub use stage::Stage;
