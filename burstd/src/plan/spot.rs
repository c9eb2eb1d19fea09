//! Moves the jobs off a Spot machine that Azure has said it will take back.

use azburst_slurm::{Job, JobState, NodeChange, Power};
use foldhash::HashSet;

use super::{Action, MARK, Round, SlurmView};
use crate::memory::Reason;

/// A signal would lose a job whose script exits on it. A requeue sends SIGTERM too, allows KillWait
/// to checkpoint, and keeps the job. The drain goes first, or the job would come straight back.
pub(super) fn evacuate(round: &Round, slurm: &SlurmView) -> Vec<Action> {
    let (mut doomed, mut nodes) = (HashSet::default(), Vec::new());
    for machine in round.live().filter(|machine| machine.eviction.is_some()) {
        let node = slurm.nodes.get(&machine.node);
        if let Some(node) = node.filter(|node| node.power == Power::On) {
            doomed.insert(&machine.node);
            nodes.extend((!node.drained).then(|| machine.node.clone()));
        }
    }
    // A `--no-requeue` or interactive job runs until the machine goes.
    let movable = |job: &&Job| {
        job.nodes.iter().any(|node| doomed.contains(node))
            && job.state == JobState::Running
            && job.batch
            && job.demand.may_requeue
    };
    let jobs: Vec<Job> = slurm.jobs.iter().filter(movable).cloned().collect();
    let reason = format!("{MARK}{}", Reason::Evicted);
    let explanation = super::jobs::explain(&jobs, reason.clone());
    let change = NodeChange::Drain { reason };
    let drain = (!nodes.is_empty()).then_some(Action::Change { nodes, change });
    let requeue = (!jobs.is_empty()).then_some(Action::Requeue(jobs));
    [drain, requeue, explanation]
        .into_iter()
        .flatten()
        .collect()
}
