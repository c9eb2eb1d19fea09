//! What burstd does to jobs themselves.
//!
//! Reads the jobs, and the state's lists of requeued jobs and of those that a mover has asked a machine
//! for. Cancels, releases and restarts jobs, powers nodes up, and shortens those lists.

use std::collections::{BTreeMap, HashMap};

use azburst_model::{Job, JobId, JobState, Mark, NodeChange, Power};
use azburst_policy::{QueueName, SlurmRelease};

use super::{MARK, Round};
use crate::action::{Action, SlurmChange, StateChange};
use crate::availability::{Availability, availability};
use crate::slurm::SlurmView;

/// A requeue takes Slurm seconds, or KillWait at the most.
const REQUEUE_TIMEOUT: u64 = 300;
/// A surviving node refuses a launch from the second in which it revoked the job's credential.
const REVOKED_FOR: u64 = 2;
/// The first failure leaves the job's script on the node, which makes a second launch there fail too.
const MOST_RELAUNCHES: u8 = 2;

pub(super) fn batch_only(queue: &QueueName) -> String {
    format!("{queue} runs batch jobs only. Put the commands in a script and use sbatch")
}

/// A site's own AdminComment is left as it is.
pub(super) fn annotate<'a>(
    jobs: impl IntoIterator<Item = &'a Job>,
    text: String,
) -> Option<Action> {
    let needs_it = |job: &&Job| {
        let comment = &job.admin_comment;
        (comment.is_empty() || comment.starts_with(MARK)) && *comment != text
    };
    let jobs: Vec<Job> = jobs.into_iter().filter(needs_it).cloned().collect();
    (!jobs.is_empty()).then_some(SlurmChange::Annotate { jobs, text }.into())
}

/// The queue that a job must run in, unless one of the site's partitions could take it too.
fn sole_queue<'a>(round: &Round<'a>, job: &Job) -> Option<&'a QueueName> {
    let queues = job
        .partitions
        .iter()
        .map(|name| round.config.queues.get_key_value(name.as_str()));
    queues
        .collect::<Option<Vec<_>>>()?
        .first()
        .map(|(name, _)| *name)
}

/// The jobs that are keys of `wanted`.
fn by_id<'a, T>(slurm: &'a SlurmView, wanted: &BTreeMap<JobId, T>) -> HashMap<JobId, &'a Job> {
    let jobs = slurm.jobs.iter().filter(|job| wanted.contains_key(&job.id));
    jobs.map(|job| (job.id, job)).collect()
}

/// Partition limits cannot say "batch only", so this is the authority when the plugin is bypassed.
pub(super) fn cancel_interactive(round: &Round, slurm: &SlurmView) -> Vec<Action> {
    let mut found: BTreeMap<&QueueName, Vec<Job>> = BTreeMap::new();
    for job in slurm
        .jobs
        .iter()
        .filter(|job| !job.batch && job.state != JobState::Completing)
    {
        let allowed = |name: &String| {
            let queue = round.config.queues.get(name.as_str());
            queue.is_some_and(|queue| queue.interactive)
        };
        if let Some(queue) = sole_queue(round, job)
            && !job.partitions.iter().any(allowed)
        {
            found.entry(queue).or_default().push(job.clone());
        }
    }
    let cancel = |(queue, jobs)| SlurmChange::Cancel {
        jobs,
        message: format!("{MARK}{}.", batch_only(queue)),
        for_credit: false,
    };
    found.into_iter().map(cancel).map(Action::Slurm).collect()
}

/// Slurm makes a requeued job wait two minutes, for the sake of an old node that is gone by now.
pub(super) fn restart_requeued(round: &Round, slurm: &SlurmView) -> Vec<Action> {
    let jobs = by_id(slurm, &round.state.requeued);
    let (mut actions, mut due) = (Vec::new(), Vec::new());
    for (id, since) in &round.state.requeued {
        match (jobs.get(id).copied(), round.age(*since)) {
            // The gate may have put its start off, and then the mover brings it forward.
            (Some(job), REVOKED_FOR..)
                if job.state == JobState::Pending && Mark::in_comment(&job.comment).is_none() =>
            {
                due.push(job.clone())
            }
            (Some(_), ..REQUEUE_TIMEOUT) => {}
            _ => actions.push(StateChange::ForgetRequeued(*id).into()),
        }
    }
    actions.extend((!due.is_empty()).then_some(SlurmChange::StartNow(due).into()));
    actions
}

/// Slurm 22.05 keeps the address `TBD` for a job whose machine never came, and so its next launch fails,
/// even on the site's node. Slurm then holds the job, though the failure has cleared that address.
pub(super) fn relaunch_overflow(round: &Round, slurm: &SlurmView) -> Vec<Action> {
    let is_owed = |job: &&Job| {
        slurm.release < SlurmRelease::new(23, 2)
            && job.is_held_for_failed_launch()
            && job.overflow(round.config).is_some()
            && round.state.run.relaunches.get(&job.id) < Some(&MOST_RELAUNCHES)
    };
    let jobs = Vec::from_iter(slurm.jobs.iter().filter(is_owed).cloned());
    Vec::from_iter((!jobs.is_empty()).then(|| SlurmChange::Relaunch(jobs).into()))
}

/// burstd and the gate each lift `--no-requeue` for a moment, and either can die in that moment.
pub(super) fn restore_no_requeue(slurm: &SlurmView) -> Vec<Action> {
    let is_owed = |job: &&Job| job.is_pending() && job.may_requeue && job.forbids_requeue();
    let jobs = Vec::from_iter(slurm.jobs.iter().filter(is_owed).cloned());
    Vec::from_iter((!jobs.is_empty()).then(|| SlurmChange::ForbidRequeue(jobs).into()))
}

/// Boots a machine for a job whose push will soon end, unless one is spare. It is done once for each
/// job, so a push that drags on costs one idle time and no more.
pub(super) fn prepare(round: &Round, slurm: &SlurmView) -> Vec<Action> {
    let jobs = by_id(slurm, &round.state.run.prepared);
    let mut actions = Vec::new();
    let mut asking: BTreeMap<&QueueName, Vec<(JobId, bool)>> = BTreeMap::new();
    for (&id, &answered) in &round.state.run.prepared {
        let held = jobs.get(&id).filter(|job| {
            job.state == JobState::Pending && Mark::in_comment(&job.comment).is_some()
        });
        match held.and_then(|job| sole_queue(round, job)) {
            Some(queue) => asking.entry(queue).or_default().push((id, answered)),
            None => actions.push(StateChange::ForgetPrepared(id).into()),
        }
    }
    for (name, asks) in asking {
        let queue = &round.config.queues[name];
        let new: Vec<JobId> = asks
            .iter()
            .filter(|(_, answered)| !answered)
            .map(|(id, _)| *id)
            .collect();
        let availability = availability(name, queue, Some(slurm.release), round.state, round.now);
        if !new.is_empty() && matches!(availability, Availability::Open(_)) {
            let (off, spare): (Vec<_>, Vec<_>) = (1..=queue.machines)
                .filter_map(|number| slurm.nodes.get_key_value(&name.node(number)))
                .filter(|(_, n)| !n.busy && !n.down && !n.drained && n.power != Power::Stopping)
                .partition(|(_, node)| node.power == Power::Off && !node.power_up_asked);
            let lacking = asks.len().saturating_sub(spare.len()).min(new.len());
            let nodes: Vec<_> = off
                .into_iter()
                .take(lacking)
                .map(|(name, _)| name.clone())
                .collect();
            let change = NodeChange::PowerUp;
            actions
                .extend((!nodes.is_empty()).then_some(SlurmChange::Nodes { nodes, change }.into()));
        }
        actions.extend(
            new.into_iter()
                .map(|id| Action::from(StateChange::Prepared(id))),
        );
    }
    actions
}
