//! Which Azure jobs' results a new job needs, in a home that they were not written to.

use std::collections::BTreeSet;
use std::path::Path;
use std::time::Duration;

use azburst_model::{Dependency, JobId, Parents};
use azburst_policy::passwd::own_uid;
use azburst_policy::{Config, ON_MACHINE_MARKER};
use azburst_slurm::{AttemptFilter, JobFilter, Slurm};

use crate::boundary::{self, Options};
use crate::target::Target;

/// `sbatch` has to wait for a busy controller anyway, but not for the accounts.
const SLURMCTLD_TIMEOUT: Duration = Duration::from_secs(30);
const SLURMDBD_TIMEOUT: Duration = Duration::from_secs(3);

/// Costs a job with no dependency nothing.
pub fn of(options: &Options, target: Option<&Target>) -> Parents {
    let dependency = Dependency::parse(&options.text(c"dependency").unwrap_or_default());
    let node = std::env::var_os("SLURM_JOB_ID")
        .and_then(|_| std::fs::read_to_string(Path::new(ON_MACHINE_MARKER)).ok());
    // Nothing is ever copied for root.
    if (dependency.is_empty() && node.is_none()) || own_uid() == 0 {
        return Parents::None;
    }
    let Some(config) = Target::config_for(options) else {
        return Parents::None;
    };
    let partitions = target.map(Target::partitions).unwrap_or_default();
    let ids = boundary::with_default_signals(|| named(&config, options, &dependency, &partitions));
    let submitter = node.and_then(|node| {
        let (queue, _) = config.queue_of(node.trim())?;
        let id = std::env::var("SLURM_JOB_ID").ok()?.parse().ok();
        id.filter(|_| config.results_must_move(&[queue.to_string()], &partitions))
    });
    match (ids.is_empty(), submitter) {
        (false, _) => Parents::after(ids.into_iter().chain(submitter).collect()),
        (true, Some(id)) => Parents::From(id),
        (true, None) => Parents::None,
    }
}

fn named(
    config: &Config,
    options: &Options,
    dependency: &Dependency,
    partitions: &[String],
) -> BTreeSet<u32> {
    let slurm = Slurm::new(&config.slurm.bin_dir).with_deadline(SLURMCTLD_TIMEOUT);
    let uid = own_uid();
    let name = options.text(c"job-name").unwrap_or_default();
    let mut jobs = slurm
        .jobs(JobFilter::Jobs(&dependency.labels()))
        .unwrap_or_default();
    let listed: BTreeSet<JobId> = jobs
        .iter()
        .flat_map(|job| [job.id, job.label.job()])
        .collect();
    if dependency.singleton && !name.is_empty() {
        jobs.extend(slurm.jobs(JobFilter::Named(&name)).unwrap_or_default());
    }
    let own = jobs.iter().filter(|job| job.uid == uid);
    let mut ids = dependency.parents_elsewhere(config, (&name, partitions), own);

    let forgotten = Vec::from_iter(dependency.ends_of.difference(&listed).copied());
    let attempts = slurm
        .with_deadline(SLURMDBD_TIMEOUT)
        .attempts(AttemptFilter::Ids(&forgotten))
        .unwrap_or_default();
    let own = attempts.iter().filter(|attempt| attempt.uid == uid);
    let elsewhere = own.filter(|attempt| config.results_must_move(&attempt.partitions, partitions));
    ids.extend(elsewhere.map(|attempt| attempt.whole().0));
    ids
}
