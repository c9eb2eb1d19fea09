//! Decides which machines are ready, which must go, and when it is safe to delete them.
//!
//! Reads the machines and their nodes. Moves a machine on to its next [`Phase`](crate::Phase), and
//! records the failures that lead to a backoff.

use std::cell::LazyCell;
use std::collections::{HashMap, HashSet};

use azburst_model::{Node, Power};
use azburst_policy::Queue;

use super::down_cause::{DownCause, NOT_RESPONDING, RESUME_TIMEOUT, down_cause};
use super::{Round, evacuation};
use crate::action::{Action, StateChange};
use crate::fault::{Reach, Remedy};
use crate::slurm::SlurmView;
use crate::state::{Failure, Machine, Phase, Reason, Scope};
use crate::time::age;

/// slurmd waits up to two minutes between its tries to register.
const REGISTRATION_TIMEOUT: u64 = 180;
const HEARD_LATELY: u64 = 15;

pub(super) fn decide(round: &Round, slurm: &SlurmView) -> Vec<Action> {
    // A node is given a machine only once the one before has been given up, so the newest is its own.
    let rank = |machine: &Machine| (!machine.adopted, machine.requested);
    let newest = LazyCell::new(|| {
        let mut machines: Vec<_> = round.live().collect();
        machines.sort_by_key(|machine| rank(machine));
        HashMap::<_, _>::from_iter(machines.into_iter().map(|m| (&m.node, &m.vm)))
    });
    let mut notes = Vec::new();
    for machine in round.live() {
        let node = slurm.nodes.get(&machine.node);
        let queue = round
            .config
            .queue_of(machine.node.as_str())
            .map(|(_, queue)| queue);
        let reason = if machine.adopted && *newest[&machine.node] != machine.vm {
            Some(Reason::Stray)
        } else {
            reason_to_retire(round, machine, node, queue).map(|reason| {
                match is_loss(machine, &reason) && was_orphaned(round, machine, node, queue) {
                    true => Reason::Orphaned,
                    false => reason,
                }
            })
        };
        let vm = machine.vm.clone();
        match reason {
            Some(reason) => {
                notes.extend(
                    queue
                        .and_then(|q| failure(round, machine, &reason, q))
                        .map(StateChange::Failure),
                );
                notes.push(StateChange::Retire { vm, reason });
            }
            None if !machine.was_ready()
                && machine.may_run_slurmd()
                && node.is_some_and(|node| node.power == Power::On && !node.down) =>
            {
                notes.push(StateChange::Ready(vm));
            }
            None => {}
        }
    }
    notes.into_iter().map(Action::State).collect()
}

fn reason_to_retire(
    round: &Round,
    machine: &Machine,
    node: Option<&Node>,
    queue: Option<&Queue>,
) -> Option<Reason> {
    if machine.trouble.is_some() {
        // It may be the node's last machine, and the job on a newer one that no list shows yet.
        let in_doubt = machine.adopted && round.state.rebuilding_until.is_some();
        return machine.trouble.clone().filter(|_| !in_doubt);
    }
    let Some(node) = node else {
        // Slurm's list alone condemns nothing: it hides nodes when it is badly configured.
        return queue.is_none().then_some(Reason::QueueRemoved);
    };
    let booted = machine.was_ready();
    // Until then its jobs are being requeued, and have the time to save their work.
    if let Some((at, reason)) = machine.notice()
        && (round.now >= at || !node.busy || (!booted && evacuation::is_due(round, at)))
    {
        return Some(reason);
    }
    match (node.power, queue) {
        // We may not power down a node that is no longer ours, and Slurm has not done so.
        (Power::On, None) => (machine.contact.idle_since)
            .filter(|since| !node.busy && round.age(*since) > 2 * super::idle::OVERDUE)
            .map(|_| Reason::QueueRemoved),
        // Slurm would keep a warm node so for ever, and any other until its idle time.
        (Power::On, Some(_)) => match down_cause(node).filter(|_| !node.busy)? {
            DownCause::Machine => Some(Reason::GivenUp(node.reason.clone())),
            DownCause::Queue => Some(Reason::Unfit(node.reason.clone())),
            DownCause::Burstd | DownCause::Admin => None,
        },
        // If it is starting again, then it was powered down while burstd was away.
        (Power::Off | Power::Stopping | Power::Starting, _) if booted => Some(Reason::Idle),
        (Power::Off | Power::Stopping, _) if node.reason == RESUME_TIMEOUT => {
            Some(Reason::BootTimedOut)
        }
        (Power::Off | Power::Stopping, _) => Some(Reason::NotWanted),
        (Power::Starting, None) => Some(Reason::QueueRemoved),
        (Power::Starting, Some(queue)) => {
            let contact = &machine.contact;
            if round.age(machine.requested) >= queue.boot_timeout.seconds() {
                return Some(Reason::BootTimedOut);
            }
            let waited = contact
                .slurmd_since
                .is_some_and(|t| round.age(t) > REGISTRATION_TIMEOUT);
            let in_touch = contact.heard.is_some_and(|t| round.age(t) < HEARD_LATELY);
            (waited && in_touch).then_some(Reason::NeverRegistered)
        }
    }
}

/// Whether a power-off or the timer's delete would look like this.
fn is_loss(machine: &Machine, reason: &Reason) -> bool {
    match reason {
        Reason::Stopped(_) | Reason::Vanished | Reason::BootTimedOut => true,
        Reason::Evicted | Reason::NoSpotCapacity => machine.eviction.is_none(),
        Reason::GivenUp(why) => why.starts_with(NOT_RESPONDING),
        _ => false,
    }
}

/// Whether it can have been without burstd for long enough to end. A machine that cannot reach a
/// burstd which ran all through its boot has failed, and the next one would too.
fn was_orphaned(
    round: &Round,
    machine: &Machine,
    node: Option<&Node>,
    queue: Option<&Queue>,
) -> bool {
    let (contact, orphan_time) = (&machine.contact, round.config.burstd.orphan_time.seconds());
    let age_at_start = age(round.state.run.began, machine.requested);
    if machine.was_ready() {
        let silent = contact.heard.map_or(age_at_start, |at| round.age(at));
        return silent >= orphan_time && !node.is_some_and(|node| node.busy);
    }
    let boot_timeout = queue.map_or(u64::MAX, |queue| queue.boot_timeout.seconds());
    contact.heard.is_none()
        && !contact.asked_to_join
        && age_at_start >= orphan_time.min(boot_timeout)
}

/// What this failure should teach the next create.
fn failure(round: &Round, machine: &Machine, reason: &Reason, queue: &Queue) -> Option<Failure> {
    if !reason.is_failure() || (machine.was_ready() && !matches!(reason, Reason::Unfit(_))) {
        return None;
    }
    let reach = |reach| Scope::of(reach, &machine.queue, &machine.offer);
    let boots = Scope::Boots(machine.queue.clone());
    let (scope, needs_admin, detail) = match reason {
        Reason::CreateFailed(fault) => match fault.remedy() {
            // If lists work, the trouble is this region's, and the others go on.
            Remedy::Retry if round.state.run.azure_failing.is_none() => {
                (reach(Reach::Region), false, fault.in_full())
            }
            Remedy::Retry => (reach(Reach::Access), false, fault.in_full()),
            Remedy::Replace => (boots, false, fault.in_full()),
            Remedy::SetAside(how_far) => (reach(how_far), false, fault.in_full()),
            Remedy::Stop(how_far) => (reach(how_far), true, fault.in_full()),
        },
        Reason::Unfit(_) => (reach(Reach::Queue), false, reason.to_string()),
        Reason::NoSpotCapacity => (reach(Reach::Zone), false, reason.to_string()),
        _ => (boots, false, reason.to_string()),
    };
    Some(Failure {
        scope,
        cause: reason.to_string(),
        detail,
        first_pause: queue.retry_time,
        needs_admin,
    })
}

/// The one rule that lets a machine be deleted: Slurm can have no job running on it.
///
/// Until it holds, the node is powered down and the machine waits. So a job that starts between our
/// reading of Slurm and our acting on it is requeued by Slurm, never cut off by Azure.
pub(super) fn allow_deletes(round: &Round, slurm: &SlurmView) -> Vec<Action> {
    let replaced = LazyCell::new(|| HashSet::<_>::from_iter(round.live().map(|m| &m.node)));
    let has_time = |machine: &Machine| {
        let queue = round.config.queues.get(&machine.queue);
        queue.is_some_and(|queue| round.age(machine.requested) < queue.boot_timeout.seconds())
    };
    let is_vacated = |machine: &Machine, reason: &Reason| {
        let Some(node) = slurm.nodes.get(&machine.node) else {
            return true;
        };
        let ours = round.config.queue_of(machine.node.as_str()).is_some();
        match node.power {
            Power::Off | Power::Stopping => true,
            _ if node.down || replaced.contains(&machine.node) => true,
            // Another machine may take its place without the job noticing, unless the time is spent.
            Power::Starting => match reason {
                Reason::Idle | Reason::QueueRemoved => true,
                Reason::CreateFailed(_)
                | Reason::Vanished
                | Reason::NoSpotCapacity
                | Reason::Stopped(_) => !machine.may_run_slurmd() || !ours,
                Reason::Orphaned if ours => !machine.may_run_slurmd() && has_time(machine),
                _ => !ours,
            },
            // We do not touch a node that has left the configuration, so we wait for its jobs.
            Power::On => !ours && !node.busy,
        }
    };
    round
        .machines()
        .filter(|m| {
matches!(&m.phase, Phase::Retiring(retirement) if is_vacated(m, &retirement.reason))
        })
        .map(|machine| StateChange::Vacated(machine.vm.clone()).into())
        .collect()
}
