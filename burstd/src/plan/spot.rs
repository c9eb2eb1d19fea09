//! Moves the jobs off a Spot machine that Azure has said it will take back.

use azburst_slurm::{JobState, NodeChange, Power};

use super::{Action, MARK, Round, SlurmView};
use crate::memory::Reason;

/// A signal would lose a job whose script exits on it. A requeue sends SIGTERM too, allows KillWait
/// to checkpoint, and keeps the job. The drain goes first, or the job would come straight back.
pub(super) fn evacuate(round: &Round, slurm: &SlurmView) -> Vec<Action> {
    let mut actions = Vec::new();
    for machine in round.live().filter(|machine| machine.eviction.is_some()) {
        let node = slurm.nodes.get(&machine.node);
        let Some(node) = node.filter(|node| node.power == Power::On) else {
            continue;
        };
        let text = format!("{MARK}{}", Reason::Evicted);
        if !node.drained {
            actions.push(Action::Change {
                nodes: vec![machine.node.clone()],
                change: NodeChange::Drain {
                    reason: text.clone(),
                },
            });
        }
        // Each is asked once. One that refuses, for `--no-requeue`, runs until the machine goes.
        for job in slurm.jobs.iter().filter(|job| {
            job.batch
                && job.state == JobState::Running
                && job.nodes.contains(&machine.node)
                && !round.memory.requeued.contains_key(&job.id)
        }) {
            actions.push(Action::Requeue(job.id));
            actions.extend(super::jobs::explain(job, text.clone()));
        }
    }
    actions
}
