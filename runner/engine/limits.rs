use std::{num::NonZero, sync::Arc};

use tokio::sync::Semaphore;

use crate::host::Capacity;

/// A control plane at the height of its tests.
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
    /// On each cluster.
    pub tests: Option<NonZero<u16>>,
}

/// How much runs at once.
pub struct Limits {
    /// Booting is all CPU: more boots than cores only makes each slower.
    pub boots: Arc<Semaphore>,
    pub(super) clusters: Semaphore,
    pub(super) tests: usize,
    /// How many clusters it takes to use the machine.
    saturation: usize,
}

impl Limits {
    pub fn new(capacity: Capacity, Concurrency { clusters, tests }: Concurrency, columns: usize) -> Self {
        let by_memory = usize::try_from(capacity.free_bytes / CLUSTER_BYTES).unwrap_or(usize::MAX);
        // Tests spend much of their time waiting, so there is room for more clusters than boots.
        let by_cores = capacity.cores + capacity.cores.div_ceil(2);
        // A last few that had to wait would leave most cores idle.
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
    #[test]
    fn clusters_are_limited_by_cores_and_memory_unless_the_user_says() {
        let clusters = |cores, gib: u64, chosen| {
            let concurrency = Concurrency { clusters: NonZero::new(chosen), tests: None };
            Limits::new(Capacity { cores, free_bytes: gib << 30, open_files: 65_536 }, concurrency, 14)
                .clusters
                .available_permits()
        };
        assert_eq!([clusters(2, 24, 0), clusters(16, 4, 0), clusters(2, 0, 0), clusters(2, 0, 9)], [3, 4, 1, 9]);
        let roomy = Capacity { cores: 2, free_bytes: 24 << 30, open_files: 65_536 };
        assert_eq!(Limits::new(roomy, Concurrency::default(), 4).clusters.available_permits(), 4);
    }

    #[test]
    fn columns_share_the_cores_that_they_would_leave_idle() {
        let workers = |cores, chosen, columns| {
            let concurrency = Concurrency { clusters: NonZero::new(chosen), tests: None };
            Limits::new(Capacity { cores, free_bytes: 24 << 30, open_files: 65_536 }, concurrency, columns)
                .workers(columns)
        };
        assert_eq!(
            [workers(2, 0, 1), workers(2, 0, 2), workers(8, 0, 3), workers(2, 0, 14), workers(8, 1, 1)],
            [2, 1, 2, 1, 1]
        );
    }

    #[test]
    fn the_tests_of_all_clusters_together_fit_into_the_limit_on_open_files() {
        let limits = |open_files, columns| {
            let limits =
                Limits::new(Capacity { cores: 2, free_bytes: 24 << 30, open_files }, Concurrency::default(), columns);
            (limits.clusters.available_permits(), limits.tests)
        };
        assert_eq!(
            [limits(65_536, 14), limits(1024, 14), limits(1024, 1), limits(64, 14)],
            [(3, 128), (3, 28), (3, 44), (1, 1)]
        );
    }
}
