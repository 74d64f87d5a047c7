use std::{num::NonZero, sync::Arc};

use tokio::sync::{AcquireError, Semaphore, SemaphorePermit};

use crate::host::Capacity;

/// A control plane at the height of its tests.
const CLUSTER_BYTES: u64 = 1 << 30;
const DEFAULT_TESTS: usize = 128;
/// A warm cluster takes no more memory and spends its time in tests, which mostly wait. So more of them fit.
const WARM_FOR_COLD: u32 = 2;

/// How much runs at once.
pub struct Limits {
    /// Booting is all CPU: more boots than cores only makes each slower.
    pub boots: Arc<Semaphore>,
    clusters: Semaphore,
    warm_weight: u32,
    pub(super) tests: usize,
}

impl Limits {
    pub fn new(capacity: Capacity, clusters: Option<NonZero<u16>>, tests: Option<NonZero<u16>>) -> Self {
        let by_memory = usize::try_from(capacity.free_bytes / CLUSTER_BYTES).unwrap_or(usize::MAX);
        // Tests spend much of their time waiting, so there is room for more clusters than boots.
        let fitting = by_memory.min(capacity.cores + capacity.cores.div_ceil(2)).max(1);
        Self {
            boots: Arc::new(Semaphore::new(capacity.cores)),
            clusters: Semaphore::new(clusters.map_or(fitting, |limit| limit.get().into()) * WARM_FOR_COLD as usize),
            warm_weight: if clusters.is_some() { WARM_FOR_COLD } else { 1 },
            tests: tests.map_or(DEFAULT_TESTS, |limit| limit.get().into()),
        }
    }

    pub(super) async fn room_for_cluster(&self, is_warm: bool) -> Result<SemaphorePermit<'_>, AcquireError> {
        self.clusters.acquire_many(if is_warm { self.warm_weight } else { WARM_FOR_COLD }).await
    }
}
