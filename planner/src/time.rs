//! Whole seconds between times.

use jiff::Timestamp;

/// Whole seconds from `then` to `now`, and 0 if the clock went back.
pub fn age(now: Timestamp, then: Timestamp) -> u64 {
    now.duration_since(then).as_secs().try_into().unwrap_or(0)
}

pub fn later(time: Timestamp, seconds: u64) -> Timestamp {
    time.checked_add(std::time::Duration::from_secs(seconds))
        .unwrap_or(Timestamp::MAX)
}
