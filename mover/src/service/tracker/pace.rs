//! When to push during a run of submissions, and after a failure.

use std::time::{Duration, Instant};

/// Submissions closer together than this come from a script.
const GAP: Duration = Duration::from_millis(500);

/// A busy host or controller slows a script too, so the gap grows with `sbatch`'s slowness, to this.
const WIDEST_GAP: Duration = Duration::from_secs(5);

/// So many may come in quick succession and each get its own push, and its own warnings.
const BEFORE_A_RUN: u32 = 3;

const LONGEST_PAUSE: Duration = Duration::from_secs(30);

#[derive(Default)]
pub struct Pace {
    last: Option<Instant>,
    gap: Duration,
    /// When the present quick succession began, and how many it has had.
    succession: Option<(Instant, u32)>,
}

impl Pace {
    /// For one of a run, the latest time for its push. That is put off for as long as the run has
    /// lasted, so that a long run has few pushes and the first jobs of any run start soon.
    ///
    /// `took` is how long its `sbatch` has needed to get this far.
    pub fn submission(&mut self, now: Instant, took: Duration) -> Option<Instant> {
        let goes_on = self.end_of_run().is_some_and(|end| now < end);
        let so_far = if goes_on { self.gap } else { GAP };
        self.gap = took.saturating_mul(10).clamp(so_far, WIDEST_GAP);
        let (began, count) = self.succession.filter(|_| goes_on).unwrap_or((now, 0));
        (self.last, self.succession) = (Some(now), Some((began, count.saturating_add(1))));
        let put_off = (now - began).clamp(Duration::from_secs(2), LONGEST_PAUSE);
        (count >= BEFORE_A_RUN).then(|| now + put_off)
    }

    /// The time that `sbatch` spent waiting for us is not a gap.
    pub fn client_left(&mut self, now: Instant) {
        self.last = Some(now);
    }

    /// When the run is over, unless another submission comes.
    pub fn end_of_run(&self) -> Option<Instant> {
        Some(self.last? + self.gap)
    }
}

pub fn retry_pause(failing_for: Duration) -> Duration {
    (failing_for / 4).clamp(Duration::from_secs(1), LONGEST_PAUSE)
}
