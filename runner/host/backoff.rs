use std::time::Duration;

/// Pauses for a polling loop. They start short and grow.
pub struct Backoff {
    next: Duration,
    longest: Duration,
}

impl Backoff {
    pub fn up_to(longest: Duration) -> Self {
        Self::between(Duration::from_millis(5), longest)
    }

    pub fn between(first: Duration, longest: Duration) -> Self {
        Self { next: first, longest }
    }

    pub async fn pause(&mut self) {
        let pause = self.next;
        self.next = self.longest.min(pause * 3 / 2);
        tokio::time::sleep(pause).await;
    }
}

impl Default for Backoff {
    fn default() -> Self {
        Self::up_to(Duration::from_millis(100))
    }
}
