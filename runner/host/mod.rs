//! What a run takes from the machine, and gives back: processes, directories, cores and memory.

mod backoff;
mod capacity;
mod clock;
mod files;
mod fingerprint_key;
mod head_and_tail;
mod interrupt;
mod keyboard;
mod locked_file;
mod log;
mod names;
mod output;
mod process;
mod sandbox;
mod scratch;
mod staged_logs;
mod supervisor;
mod time_limits;
mod tool;
mod tree;

pub use backoff::Backoff;
pub use capacity::{Capacity, raise_open_file_limit};
pub use clock::{Instant, timeout, timeout_at};
pub use files::{file_digest, write_atomically, write_private, write_together};
pub use fingerprint_key::{fingerprint_key, key_for_secrets_in};
pub use interrupt::{Interrupt, StopSignal, Terminations};
pub use keyboard::EnterKey;
pub use locked_file::LockedFile;
pub use log::{is_cause_of_exit, live_log_tail, log_tail};
pub use names::{
    NAMESPACE_PREFIX, file_name_for, free_port, has_random_part, is_random_name, random_name, random_token,
};
pub use output::{Captured, ProcessExit, describe_exit};
pub use process::Process;
pub use sandbox::{Mount, Network, Sandbox, run_as_sandbox};
pub use scratch::Scratch;
pub use staged_logs::{LogPath, StagedLogs};
pub use supervisor::{is_supervisor, supervise};
pub use time_limits::{SERVER_TIMEOUT, TimeLimit};
pub use tool::{
    REDUCED_GO_GC, csv_quoted, failure_line, find_program, require_tool_success, run_captured, run_logged, run_tool,
};
pub use tree::{NotStarted, ProcessTree, ProcessTrees};
