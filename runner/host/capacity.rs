use std::{fs, num::NonZero, thread::available_parallelism};

use nix::sys::resource::{Resource, getrlimit, setrlimit};
use sysinfo::{Process, ProcessRefreshKind, ProcessesToUpdate, System};

/// Far more than a run needs, but not unlimited: children inherit the limit, and some visit every descriptor up to it.
const WANTED_OPEN_FILES: u64 = 1 << 16;

/// What this process may use, within the limits of its cgroup.
#[derive(Debug, Clone, Copy)]
pub struct Capacity {
    pub cores: usize,
    pub free_bytes: u64,
    pub open_files: u64,
}

impl Capacity {
    pub fn measure() -> Self {
        Self {
            cores: available_parallelism().map_or(1, NonZero::get),
            free_bytes: free_bytes().unwrap_or(u64::MAX),
            open_files: getrlimit(Resource::RLIMIT_NOFILE).map_or(u64::MAX, |(soft, _)| soft),
        }
    }
}

/// The usual soft limit of 1,024 is too low for a few hundred tests at once.
pub fn raise_open_file_limit() {
    let Ok((soft, hard)) = getrlimit(Resource::RLIMIT_NOFILE) else { return };
    // macOS refuses more than its own maximum, whatever the hard limit says.
    let mut wanted = hard.min(WANTED_OPEN_FILES);
    while wanted > soft && setrlimit(Resource::RLIMIT_NOFILE, wanted, hard).is_err() {
        wanted /= 2;
    }
}

/// How many processes the kernel has killed for lack of memory since it started. Only Linux tells.
pub(super) fn oom_kills() -> Option<u64> {
    let counters = fs::read_to_string("/proc/vmstat").ok()?;
    counters.lines().find_map(|line| line.strip_prefix("oom_kill ")?.parse().ok())
}

fn free_bytes() -> Option<u64> {
    let mut system = System::new().ok()?;
    let pid = sysinfo::get_current_pid().ok()?;
    system.refresh_memory();
    system.refresh_processes_specifics(ProcessesToUpdate::Some(&[pid]), false, ProcessRefreshKind::nothing());
    let limits = system.process(pid).and_then(Process::cgroup_limits);
    // The cgroup's own "free" counts the page cache as used, and a download fills that.
    let in_cgroup = limits.map_or(u64::MAX, |limits| limits.total_memory.saturating_sub(limits.rss));
    Some(system.available_memory().min(in_cgroup))
}
