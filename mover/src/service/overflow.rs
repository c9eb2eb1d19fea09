//! The mover's part in overflow: it names the jobs to burstd, and makes them site jobs while that is down.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::Ordering;
use std::time::Duration;

use azburst_api::Client;
use azburst_model::{Job, JobSetting};
use azburst_policy::Config;
use jiff::{SignedDuration, Timestamp};

use super::Mover;

/// More than the time between two looks at all jobs.
const AHEAD: SignedDuration = SignedDuration::from_secs(30);
const MOST_AT_ONCE: usize = 5000;
const BURSTD_TIMEOUT: Duration = Duration::from_secs(2);

impl Mover {
    /// Whatever fails here is found again by a later look.
    pub fn tend_overflow(&self, config: &Config, jobs: &[Job]) {
        let marked = jobs
            .iter()
            .filter_map(|job| Some((job, job.overflow(config)?)));
        if !self.burstd_is_reachable.load(Ordering::Relaxed) {
            let mut open = BTreeMap::<_, Vec<_>>::new();
            for (job, _) in marked.filter(|(job, _)| job.homes(config).next().is_some()) {
                open.entry(job.site_partitions(config))
                    .or_default()
                    .push(job.selection());
            }
            for (site, jobs) in open {
                let _ = self.slurm().update(&jobs, &[JobSetting::Partitions(&site)]);
            }
            return;
        }
        let soon = Timestamp::now() + AHEAD;
        let due = marked.filter(|(job, mark)| {
            // burstd may owe that one a release.
            job.is_held_for_failed_launch()
                || mark.0.iter().any(|(name, wait)| {
                    job.after_waiting(*wait).is_some_and(|time| time <= soon)
                        && job.bar_to_overflow(config, name).is_none()
                })
        });
        let due = BTreeSet::from_iter(due.map(|(job, _)| job.array()));
        let due = Vec::from_iter(due.into_iter().take(MOST_AT_ONCE));
        if !due.is_empty() {
            let _ = Client::from_config(config, BURSTD_TIMEOUT).and_then(|it| it.overflow(&due));
        }
    }
}
