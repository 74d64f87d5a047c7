//! What a run takes from the machine, and gives back: processes, folders, cores and memory.

mod backoff;
mod capacity;
mod files;
mod process;
mod scratch;

pub use backoff::Backoff;
pub use capacity::Capacity;
pub use files::{write_atomically, write_private};
pub use process::{Captured, Process, describe_exit};
pub use scratch::Scratch;
