use std::{num::NonZero, sync::Arc};

use tokio::sync::Semaphore;

use crate::host::Capacity;

/// A control plane at the height of its tests.
const CLUSTER_BYTES: u64 = 1 << 30;
const DEFAULT_TESTS: usize = 128;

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
}

impl Limits {
    pub fn new(capacity: Capacity, Concurrency { clusters, tests }: Concurrency) -> Self {
        let by_memory = usize::try_from(capacity.free_bytes / CLUSTER_BYTES).unwrap_or(usize::MAX);
        // Tests spend much of their time waiting, so there is room for more clusters than boots.
        let fitting = by_memory.min(capacity.cores + capacity.cores.div_ceil(2)).max(1);
        Self {
            boots: Arc::new(Semaphore::new(capacity.cores)),
            clusters: Semaphore::new(clusters.map_or(fitting, |limit| limit.get().into())),
            tests: tests.map_or(DEFAULT_TESTS, |limit| limit.get().into()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    #[test]
    fn clusters_are_limited_by_cores_and_memory_unless_the_user_says() {
        let clusters = |cores, gib: u64, chosen| {
            let concurrency = Concurrency { clusters: NonZero::new(chosen), tests: None };
            Limits::new(Capacity { cores, free_bytes: gib << 30 }, concurrency)
                .clusters
                .available_permits()
        };
        assert_eq!([clusters(2, 24, 0), clusters(16, 4, 0), clusters(2, 0, 0), clusters(2, 0, 9)], [3, 4, 1, 9]);
    }
}
