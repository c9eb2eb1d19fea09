//! Finds the part of a job that runs its script, since that part's output files are the job's.

use azburst_model::{Job, JobLabel, JobState, Tasks};
use azburst_slurm::{AttemptRecord, expand_hostlist};

use super::history::History;

/// The accounts do not say how a job was submitted, so one that they alone know passes for a batch
/// job with the usual output file.
pub fn of(history: &History) -> Option<Job> {
    let recorded = || first(history.records().iter().rev().filter_map(from_accounts));
    listed(history).or_else(recorded)
}

/// While slurmctld remembers the job.
pub fn listed(history: &History) -> Option<Job> {
    let mut job = first(history.listed.iter().cloned())?;
    // A clean-up job must start in a full home, so its script opens the usual file by itself.
    if job.is_clean_up() && job.output == "/dev/null" {
        job.output.clear();
        job.error.clear();
    }
    Some(job)
}

/// Of an array, the lowest task that runs, or else the lowest of all.
fn first(parts: impl Iterator<Item = Job>) -> Option<Job> {
    let with_script = parts.filter(|job| !matches!(job.label, JobLabel::Component(_, 1..)));
    with_script.min_by_key(|job| (!job.is_under_way(), task_of(job)))
}

pub fn task_of(job: &Job) -> Option<u32> {
    match job.label {
        JobLabel::Task(_, task) => Some(task),
        _ => job.tasks.as_ref().and_then(Tasks::lowest),
    }
}

fn from_accounts(record: &AttemptRecord) -> Option<Job> {
    let nodes = expand_hostlist(record.nodes.as_deref()?).unwrap_or_default();
    Some(Job {
        id: record.id,
        label: record.job.parse().ok()?,
        uid: record.uid,
        user: record.user.clone(),
        name: record.name.clone(),
        state: JobState::from(record.state.as_str()),
        partitions: record.partitions.clone(),
        nodes: nodes.iter().filter_map(|node| node.parse().ok()).collect(),
        batch: true,
        submitted: record.submitted,
        working_directory: record.working_directory.clone(),
        ..Job::default()
    })
}
