//! Moves the jobs off a machine that Azure has said it will take back, restart, move or delete.
//!
//! Reads the machines' notices, and their nodes and jobs. Drains the nodes and requeues the jobs.

use std::collections::BTreeMap;

use azburst_model::{Job, JobState, NodeChange, Power};
use azburst_policy::NodeName;
use foldhash::HashSet;
use jiff::Timestamp;

use super::{MARK, Round};
use crate::action::{Action, SlurmChange};
use crate::slurm::SlurmView;
use crate::time::age;

/// Maintenance can be announced days ahead. Jobs run on until this many seconds before it, since
/// most will have ended by then.
pub const EVACUATION_LEAD: u64 = 300;

pub(super) fn is_due(round: &Round, event: Timestamp) -> bool {
    age(event, round.now) <= EVACUATION_LEAD
}

/// A signal would lose a job whose script exits on it. A requeue sends SIGTERM too, allows KillWait
/// to checkpoint, and keeps the job. The drain goes first, or the job would come straight back.
pub(super) fn evacuate(round: &Round, slurm: &SlurmView) -> Vec<Action> {
    let mut drains: BTreeMap<String, Vec<NodeName>> = BTreeMap::new();
    let mut doomed: BTreeMap<String, HashSet<&NodeName>> = BTreeMap::new();
    for machine in round.live() {
        if let Some((at, reason)) = machine.notice()
            && let Some(node) = slurm.nodes.get(&machine.node)
            && node.power == Power::On
        {
            let reason = format!("{MARK}{reason}");
            if !node.drained {
                let nodes = drains.entry(reason.clone()).or_default();
                nodes.push(machine.node.clone());
            }
            if is_due(round, at) {
                doomed.entry(reason).or_default().insert(&machine.node);
            }
        }
    }
    let drain = |(reason, nodes)| SlurmChange::Nodes {
        nodes,
        change: NodeChange::Drain { reason },
    };
    let mut actions: Vec<Action> = drains.into_iter().map(drain).map(Action::Slurm).collect();
    let mut moved = HashSet::default();
    for (reason, nodes) in doomed {
        // A `--no-requeue` or interactive job runs until the machine goes.
        let movable = |job: &&Job| {
            job.nodes.iter().any(|node| nodes.contains(node))
                && job.state == JobState::Running
                && job.batch
                && job.may_requeue
                && moved.insert(job.id)
        };
        let jobs: Vec<Job> = slurm.jobs.iter().filter(movable).cloned().collect();
        let explanation = super::jobs::annotate(&jobs, reason);
        actions.extend((!jobs.is_empty()).then_some(SlurmChange::Requeue(jobs).into()));
        actions.extend(explanation);
    }
    actions
}
