//! Slows the asking of the jobs that wait at the gate, as they grow in number.
//!
//! If each of hundreds asked once a second, slurmctld and burstd would answer too late, the jobs would
//! be requeued, and the site's own jobs would wait behind them.

use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

const SECOND: Duration = Duration::from_secs(1);

/// Of a whole machine.
const CALLS_TO_BURSTD_A_SECOND: u32 = 32;
const LOOKS_AT_SLURM_A_SECOND: u32 = 8;

/// burstd drops an errand that nobody has asked after for 15 s.
const LONGEST_BETWEEN_CALLS: Duration = Duration::from_secs(6);
/// Slurm drains a node whose step outlasts a cancel by a minute.
const LONGEST_BETWEEN_LOOKS: Duration = Duration::from_secs(20);

#[derive(Default)]
pub struct Crowd(AtomicU32);

/// Counts as one of the crowd until it is dropped.
pub struct Member<'a>(&'a Crowd);

impl Crowd {
    pub fn join(&self) -> Member<'_> {
        self.0.fetch_add(1, Ordering::Relaxed);
        Member(self)
    }
}

impl Member<'_> {
    pub fn between_calls(&self) -> Duration {
        self.share_of(CALLS_TO_BURSTD_A_SECOND, LONGEST_BETWEEN_CALLS)
    }

    pub fn between_looks(&self) -> Duration {
        self.share_of(LOOKS_AT_SLURM_A_SECOND, LONGEST_BETWEEN_LOOKS)
    }

    fn share_of(&self, each_second: u32, longest: Duration) -> Duration {
        (SECOND * self.0.0.load(Ordering::Relaxed) / each_second).clamp(SECOND, longest)
    }
}

impl Drop for Member<'_> {
    fn drop(&mut self) {
        self.0.0.fetch_sub(1, Ordering::Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn jobs_ask_less_often_in_a_crowd_and_each_second_again_once_it_has_gone() {
        let crowd = Crowd::default();
        let job = crowd.join();
        for (others, expected) in [(7, [1, 1]), (63, [2, 8]), (999, [6, 20]), (0, [1, 1])] {
            let _others = Vec::from_iter((0..others).map(|_| crowd.join()));
            let periods = [job.between_calls(), job.between_looks()];
            assert_eq!(periods, expected.map(Duration::from_secs));
        }
    }
}
