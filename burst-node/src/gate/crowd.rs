//! Slows the looks at Slurm of the jobs that wait at the gate, as they grow in number.
//!
//! If each of hundreds looked once a second, slurmctld would answer too late, the jobs would be
//! requeued, and the site's own jobs would wait behind them.

use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

const SECOND: Duration = Duration::from_secs(1);

/// Of a whole machine.
const LOOKS_AT_SLURM_A_SECOND: u32 = 4;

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
    pub fn between_looks(&self) -> Duration {
        let share = SECOND * self.0.0.load(Ordering::Relaxed) / LOOKS_AT_SLURM_A_SECOND;
        share.clamp(SECOND, LONGEST_BETWEEN_LOOKS)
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
    fn jobs_look_less_often_in_a_crowd_and_each_second_again_once_it_has_gone() {
        let crowd = Crowd::default();
        let job = crowd.join();
        for (others, expected) in [(3, 1), (31, 8), (999, 20), (0, 1)] {
            let _others = Vec::from_iter((0..others).map(|_| crowd.join()));
            assert_eq!(job.between_looks(), Duration::from_secs(expected));
        }
    }
}
