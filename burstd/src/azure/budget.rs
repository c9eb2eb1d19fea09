//! Keeps burstd's calls inside ARM's rate limits, and obeys `Retry-After`.

use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::Duration;

use governor::{DefaultDirectRateLimiter, Quota, RateLimiter};
use tokio::sync::{Semaphore, oneshot};
use tokio::time::Instant;

/// It keeps a burst from opening hundreds of connections at once.
const CALLS_AT_ONCE: usize = 48;
/// A slower call gives its slot up, so that a region which does not answer holds up no other.
const LONGEST_HOLD: Duration = Duration::from_secs(3);

/// One class of calls.
pub struct Budget {
    /// The lock is fair, so calls leave in the order in which they came.
    rate: tokio::sync::Mutex<DefaultDirectRateLimiter>,
    closed_until: parking_lot::Mutex<Instant>,
    slots: Arc<Semaphore>,
}

impl Budget {
    pub fn new(burst: u32, per_second: f64) -> Self {
        let quota = Quota::with_period(Duration::from_secs_f64(1.0 / per_second))
            .zip(NonZeroU32::new(burst))
            .map(|(quota, burst)| quota.allow_burst(burst));
        Self {
            rate: RateLimiter::direct(quota.expect("a budget's figures are positive")).into(),
            closed_until: Instant::now().into(),
            slots: Semaphore::new(CALLS_AT_ONCE).into(),
        }
    }

    /// Waits for this call's turn. Hold what it returns until it is answered.
    pub async fn turn(&self) -> oneshot::Receiver<()> {
        let rate = self.rate.lock().await;
        let slot = self.slots.clone().acquire_owned().await;
        loop {
            rate.until_ready().await;
            let until = *self.closed_until.lock();
            if until <= Instant::now() {
                break;
            }
            tokio::time::sleep_until(until).await;
        }
        let (mut watch, turn) = oneshot::channel();
        tokio::spawn(async move {
            let _ = tokio::time::timeout(LONGEST_HOLD, watch.closed()).await;
            drop(slot);
        });
        turn
    }

    pub fn close_for(&self, time: Duration) {
        let mut until = self.closed_until.lock();
        *until = (*until).max(Instant::now() + time);
    }
}
