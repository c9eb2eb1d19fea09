//! Follows the jobs that burstd holds, since one that its owner moves to the site must not stay held.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use azburst_model::{Job, JobId};
use azburst_policy::credit::split_hold;
use azburst_slurm::{JobFilter, Slurm};

use crate::shared::Shared;

/// After a failed search, burstd waits this many times as long as it took.
const PAUSE_FACTOR: u32 = 10;
const SHORTEST_PAUSE: Duration = Duration::from_secs(5);

pub struct HeldJobs {
    pub ids: BTreeSet<JobId>,
    /// When to search all of the site's jobs for the holds of an earlier burstd. `None` once that is done.
    next_search: Option<Instant>,
}

impl Default for HeldJobs {
    fn default() -> Self {
        Self {
            ids: BTreeSet::new(),
            next_search: Some(Instant::now()),
        }
    }
}

impl HeldJobs {
    pub fn are_none(&self) -> bool {
        self.ids.is_empty() && self.next_search.is_none()
    }

    pub fn replace(&mut self, jobs: &[Job]) {
        self.ids = held_among(jobs).collect();
    }

    /// At a large site this can time out, which must not keep burstd from its machines.
    pub fn search_if_due(&mut self, shared: &Shared, slurm: &Slurm) {
        let began = Instant::now();
        if self.next_search.is_some_and(|time| time <= began) {
            let found = shared.track("looking for earlier holds", slurm.jobs(JobFilter::Pending));
            let pause = SHORTEST_PAUSE.max(began.elapsed() * PAUSE_FACTOR);
            self.next_search = found.is_none().then(|| Instant::now() + pause);
            self.ids.extend(held_among(&found.unwrap_or_default()));
        }
    }
}

fn held_among(jobs: &[Job]) -> impl Iterator<Item = JobId> {
    let held = jobs
        .iter()
        .filter(|job| split_hold(&job.admin_comment).1.is_some());
    held.map(|job| job.id)
}
