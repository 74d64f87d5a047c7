use std::{num::NonZero, sync::Arc};

use tokio::sync::Semaphore;

use crate::host::Capacity;

/// The memory of a control plane at its busiest.
const CLUSTER_BYTES: u64 = 1 << 30;
const DEFAULT_TESTS: usize = 128;
/// File descriptors for the runner itself, for each cluster, and for each test with a command and a watch.
const OWN_FILES: usize = 64;
const CLUSTER_FILES: usize = 32;
const TEST_FILES: usize = 10;

/// What the user allows to run at once.
#[derive(Debug, Clone, Copy, Default)]
pub struct Concurrency {
    pub clusters: Option<NonZero<u16>>,
    /// Tests on each cluster.
    pub tests: Option<NonZero<u16>>,
}

/// How much runs at once.
pub struct Limits {
    /// Booting is all CPU: more boots than cores only makes each slower.
    pub boots: Arc<Semaphore>,
    pub(super) clusters: Semaphore,
    pub(super) tests: usize,
    /// How many clusters it takes to keep the machine busy.
    saturation: usize,
}

impl Limits {
    pub fn new(capacity: Capacity, Concurrency { clusters, tests }: Concurrency, columns: usize) -> Self {
        let by_memory = usize::try_from(capacity.free_bytes / CLUSTER_BYTES).unwrap_or(usize::MAX);
        // Tests spend much of their time waiting, so there is room for more clusters than boots.
        let by_cores = capacity.cores + capacity.cores.div_ceil(2);
        // A few last columns that had to wait would leave most cores idle.
        let by_cores = if columns <= 2 * capacity.cores { by_cores.max(columns) } else { by_cores };
        let files = usize::try_from(capacity.open_files).unwrap_or(usize::MAX).saturating_sub(OWN_FILES);
        let by_files = files / (CLUSTER_FILES + TEST_FILES);
        let saturation = clusters.map_or(capacity.cores, |limit| limit.get().into());
        let clusters = clusters.map_or(by_memory.min(by_cores).min(by_files).max(1), |limit| limit.get().into());
        let fitting_tests =
            (files / clusters.min(columns.max(saturation)).max(1)).saturating_sub(CLUSTER_FILES) / TEST_FILES;
        Self {
            boots: Arc::new(Semaphore::new(capacity.cores)),
            clusters: Semaphore::new(clusters),
            tests: tests.map_or(fitting_tests.clamp(1, DEFAULT_TESTS), |limit| limit.get().into()),
            saturation,
        }
    }

    /// How many clusters each of so many `columns` may have at once.
    pub(super) fn workers(&self, columns: usize) -> usize {
        (self.saturation / columns.max(1)).max(1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A `chosen` number of clusters of 0 leaves the choice to the limits.
    fn limits(cores: usize, gib: u64, open_files: u64, chosen: u16, columns: usize) -> Limits {
        let concurrency = Concurrency { clusters: NonZero::new(chosen), tests: None };
        Limits::new(Capacity { cores, free_bytes: gib << 30, open_files }, concurrency, columns)
    }

    #[test]
    fn clusters_are_limited_by_cores_and_memory_unless_the_user_says() {
        let clusters = |cores, gib, chosen| limits(cores, gib, 65_536, chosen, 14).clusters.available_permits();
        assert_eq!([clusters(2, 24, 0), clusters(16, 4, 0), clusters(2, 0, 0), clusters(2, 0, 9)], [3, 4, 1, 9]);
        assert_eq!(limits(2, 24, 65_536, 0, 4).clusters.available_permits(), 4);
    }

    #[test]
    fn columns_share_the_cores_that_they_would_leave_idle() {
        for (cores, chosen, columns, workers) in [(2, 0, 1, 2), (2, 0, 2, 1), (8, 0, 3, 2), (2, 0, 14, 1), (8, 1, 1, 1)]
        {
            assert_eq!(limits(cores, 24, 65_536, chosen, columns).workers(columns), workers);
        }
    }

    #[test]
    fn the_tests_of_all_clusters_together_fit_into_the_limit_on_open_files() {
        for (files, columns, expected) in
            [(65_536, 14, (3, 128)), (1024, 14, (3, 28)), (1024, 1, (3, 44)), (64, 14, (1, 1))]
        {
            let Limits { clusters, tests, .. } = limits(2, 24, files, 0, columns);
            assert_eq!((clusters.available_permits(), tests), expected);
        }
    }
}
