//! Stands between a started process and the apiserver, under the process's own identity, and injects one fault.

mod backlog;
mod comeback;
mod injector;
mod request;
mod server;
mod watch;
mod wire;

pub use backlog::Backlog;
pub use injector::Injector;
pub use server::Proxy;
