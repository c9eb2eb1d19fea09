//! Follows the jobs at the site that may burst. The movers name them, since they list every job anyway.

use std::collections::{BTreeSet, HashSet};

use azburst_model::{Job, JobId, JobLabel};
use azburst_policy::Config;
use azburst_slurm::{JobFilter, Slurm, SlurmError};
use parking_lot::Mutex;

/// The earliest are kept, as their turn comes first.
const MOST: usize = 5000;

/// By the id of the job or its array.
#[derive(Default)]
pub struct Overflowing(Mutex<BTreeSet<JobId>>);

impl Overflowing {
    pub fn add(&self, jobs: Vec<JobId>) {
        let mut ids = self.0.lock();
        ids.extend(jobs);
        while ids.len() > MOST {
            ids.pop_last();
        }
    }

    pub fn are_none(&self) -> bool {
        self.0.lock().is_empty()
    }

    /// Adds those that still wait to the queues' own jobs, and forgets the rest.
    pub fn add_to(
        &self,
        jobs: &mut Vec<Job>,
        config: &Config,
        slurm: &Slurm,
    ) -> Result<(), SlurmError> {
        let mut asked = self.0.lock().clone();
        let labels = Vec::from_iter(asked.iter().copied().map(JobLabel::Whole));
        let listed: HashSet<JobId> = jobs.iter().map(|job| job.id).collect();
        for job in slurm.jobs(JobFilter::Jobs(&labels))? {
            if job.overflow(config).is_some() {
                asked.remove(&job.array());
                jobs.extend((!listed.contains(&job.id)).then_some(job));
            }
        }
        self.0.lock().retain(|id| !asked.contains(id));
        Ok(())
    }
}
