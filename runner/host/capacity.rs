use std::{num::NonZero, thread::available_parallelism};

use sysinfo::{Process, ProcessRefreshKind, ProcessesToUpdate, System};

/// The cores and memory that this process may use, within the limits of its cgroup.
#[derive(Debug, Clone, Copy)]
pub struct Capacity {
    pub cores: usize,
    pub free_bytes: u64,
}

impl Capacity {
    pub fn measure() -> Self {
        Self { cores: available_parallelism().map_or(1, NonZero::get), free_bytes: free_bytes().unwrap_or(u64::MAX) }
    }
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
