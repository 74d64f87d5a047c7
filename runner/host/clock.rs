//! The clock for time limits. It stands still while the runner is suspended, as by Ctrl-Z, since no test makes progress
//! then.

use std::{
    ops::{Add, AddAssign, Sub},
    sync::LazyLock,
    time::Duration,
};

use parking_lot::{Mutex, MutexGuard};

const HEARTBEAT: Duration = Duration::from_millis(100);
/// A longer gap between heartbeats means that this process was suspended.
const MAX_HEARTBEAT_GAP: Duration = Duration::from_secs(1);

/// How long the runner had been running.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Instant(Duration);

#[derive(Debug, thiserror::Error)]
#[error("its time ran out")]
pub struct Elapsed;

struct Clock {
    last_read: std::time::Instant,
    running: Duration,
    /// When the last suspension ended.
    resumed: Option<Instant>,
    /// Without a heartbeat, a suspension cannot be told from a time when nobody read the clock.
    has_heartbeat: bool,
}

static CLOCK: LazyLock<Mutex<Clock>> = LazyLock::new(|| {
    let heartbeat = std::thread::Builder::new().spawn(|| {
        loop {
            std::thread::sleep(HEARTBEAT);
            Instant::now();
        }
    });
    let last_read = std::time::Instant::now();
    Mutex::new(Clock { last_read, running: Duration::ZERO, resumed: None, has_heartbeat: heartbeat.is_ok() })
});

/// Whoever reads the clock first after a suspension notices it, so no timer can fire before the heartbeat does.
fn read() -> MutexGuard<'static, Clock> {
    let mut clock = CLOCK.lock();
    let now = std::time::Instant::now();
    let gap = now - std::mem::replace(&mut clock.last_read, now);
    if gap > MAX_HEARTBEAT_GAP && clock.has_heartbeat {
        clock.resumed = Some(Instant(clock.running));
    } else {
        clock.running += gap;
    }
    clock
}

impl Instant {
    pub fn now() -> Self {
        Self(read().running)
    }

    pub fn elapsed(self) -> Duration {
        Self::now() - self
    }

    /// Whether the runner has been suspended since this instant.
    pub fn was_suspended_since(self) -> bool {
        read().resumed.is_some_and(|resumed| resumed >= self)
    }
}

pub async fn timeout<T>(limit: Duration, work: impl Future<Output = T>) -> Result<T, Elapsed> {
    timeout_at(Instant::now() + limit, work).await
}

pub async fn timeout_at<T>(deadline: Instant, work: impl Future<Output = T>) -> Result<T, Elapsed> {
    let expiry = async {
        while Instant::now() < deadline {
            tokio::time::sleep(deadline - Instant::now()).await;
        }
    };
    tokio::select! {
        biased;
        done = work => Ok(done),
        () = expiry => Err(Elapsed),
    }
}

impl Add<Duration> for Instant {
    type Output = Self;

    fn add(self, later: Duration) -> Self {
        Self(self.0.saturating_add(later))
    }
}

impl AddAssign<Duration> for Instant {
    fn add_assign(&mut self, later: Duration) {
        *self = *self + later;
    }
}

impl Sub for Instant {
    type Output = Duration;

    fn sub(self, earlier: Self) -> Duration {
        self.0.saturating_sub(earlier.0)
    }
}
