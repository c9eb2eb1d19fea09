//! Keeps a queue's warm machines up, and no other machine idle for long.
//!
//! Reads the nodes, the ready machines and each queue's availability. Powers nodes up and down, and
//! records since when a machine has been idle.

use std::collections::BTreeMap;

use azburst_model::{NodeChange, Power};
use azburst_policy::{NodeName, Queue};

use super::{MARK, Round};
use crate::action::{Action, SlurmChange, StateChange};
use crate::availability::{Availability, availability};
use crate::slurm::SlurmView;

/// Slurm powers an idle node down. This long after it should have, its configuration is wrong.
pub const OVERDUE: u64 = 300;

pub fn is_warm(node: &NodeName, queue: &Queue) -> bool {
    let number = node
        .as_str()
        .rsplit('-')
        .next()
        .and_then(|n| n.parse().ok());
    number.is_some_and(|number: u32| number <= queue.warm_machines)
}

/// `SuspendExcNodes` keeps a warm node up, but neither starts it nor replaces it when it is lost.
pub(super) fn reconcile(round: &Round, slurm: &SlurmView) -> Vec<Action> {
    let (mut actions, mut changes) = (Vec::new(), BTreeMap::<_, Vec<_>>::new());
    let mut ask = |change, node: &NodeName| changes.entry(change).or_default().push(node.clone());
    for (name, queue) in &round.config.queues {
        let availability = availability(name, queue, Some(slurm.release), round.state, round.now);
        let warm = (1..=queue.warm_machines).map(|number| name.node(number));
        for (name, node) in warm.filter_map(|name| slurm.nodes.get_key_value(&name)) {
            let free = !(node.busy || node.down || node.power_up_asked || node.power_down_asked);
            match (&availability, node.power, node.drained) {
                (Availability::Open(_) | Availability::Trial(..), Power::Off, false) if free => {
                    ask(NodeChange::PowerUp, name)
                }
                // A paused queue's nodes are drained, and a drained node is of no use warm.
                (_, Power::On, true) if free && node.reason.starts_with(MARK) => {
                    ask(NodeChange::PowerDown, name)
                }
                _ => {}
            }
        }
    }
    for machine in round.live().filter(|machine| machine.was_ready()) {
        let Some(node) = slurm.nodes.get(&machine.node) else {
            continue;
        };
        match (node.busy, machine.contact.idle_since) {
            (true, None) => {}
            (true, Some(_)) | (false, None) => {
                let (vm, idle) = (machine.vm.clone(), !node.busy);
                actions.push(StateChange::Idle { vm, idle }.into());
            }
            (false, Some(since)) => {
                if let Some((_, queue)) = round.config.queue_of(machine.node.as_str())
                    && round.age(since) > queue.idle_time.seconds() + OVERDUE
                    && !is_warm(&machine.node, queue)
                    // Slurm lifts a drain when it powers a node down on request.
                    && !(node.power_down_asked || node.drained)
                {
                    ask(NodeChange::PowerDown, &machine.node);
                }
            }
        }
    }
    let changes = changes.into_iter();
    actions
        .extend(changes.map(|(change, nodes)| Action::Slurm(SlurmChange::Nodes { nodes, change })));
    actions
}
