//! Keeps burstd's calls inside ARM's rate limits, and obeys `Retry-After`.

use std::num::NonZeroU32;
use std::time::Duration;

use governor::{DefaultDirectRateLimiter, Quota, RateLimiter};
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::Instant;

/// Enough for ten calls a second that each take several seconds.
const CALLS_AT_ONCE: usize = 48;

/// One class of calls.
pub struct Budget {
    /// The lock is fair, so calls leave in the order in which they came.
    rate: tokio::sync::Mutex<DefaultDirectRateLimiter>,
    closed_until: parking_lot::Mutex<Instant>,
    slots: Semaphore,
}

impl Budget {
    pub fn new(burst: u32, per_second: f64) -> Self {
        let quota = Quota::with_period(Duration::from_secs_f64(1.0 / per_second))
            .zip(NonZeroU32::new(burst))
            .map(|(quota, burst)| quota.allow_burst(burst));
        Self {
            rate: RateLimiter::direct(quota.expect("a budget's figures are positive")).into(),
            closed_until: Instant::now().into(),
            slots: Semaphore::new(CALLS_AT_ONCE),
        }
    }

    /// Waits for this call's turn. Hold the permit until it is answered.
    pub async fn turn(&self) -> SemaphorePermit<'_> {
        let rate = self.rate.lock().await;
        let slot = self.slots.acquire().await.expect("it is never closed");
        loop {
            rate.until_ready().await;
            let until = *self.closed_until.lock();
            if until <= Instant::now() {
                return slot;
            }
            tokio::time::sleep_until(until).await;
        }
    }

    pub fn close_for(&self, time: Duration) {
        let mut until = self.closed_until.lock();
        *until = (*until).max(Instant::now() + time);
    }
}
