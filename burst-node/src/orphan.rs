//! Powers the machine off when burstd has been silent for `burstd.orphan_time` and no job needs it.
//!
//! A VM that is off still bills. The template's timer deletes it, since a VM that could delete itself
//! would give that right to its jobs.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use azburst_api::Client;
use azburst_api::machine::{HEARTBEAT_PERIOD, HeartbeatReply, held_until};
use azburst_model::{Node, NodeChange, Power};
use azburst_policy::NodeName;
use azburst_slurm::{JobFilter, Slurm, SlurmError};
use jiff::Timestamp;
use tracing::{error, warn};

use crate::gate::Occupancy;
use crate::units;

/// burstd brings back a node whose reason starts so.
const MARK: &str = "azburst: ";
const REASON: &str = "its machine has not heard from burstd, and powers off once it has no job";

/// Each machine asks for itself, so slurmctld is asked seldom unless the answer can end a bill.
const LOOK_SOON: Duration = Duration::from_secs(30);
const LOOK_SELDOM: Duration = Duration::from_secs(300);

pub struct OrphanWatch {
    node: NodeName,
    pub occupancy: Arc<Occupancy>,
    known: Mutex<Known>,
}

#[derive(Clone)]
struct Known {
    orphan_time: Duration,
    heard: Instant,
    /// The last word on [`held_until`], from burstd or from Slurm.
    held_until: Timestamp,
    /// Only while this machine stands for its node. Before and after that, no job can need it.
    peers: Option<Arc<Peers>>,
}

pub struct Peers {
    pub slurm: Slurm,
    pub burstd: Client,
}

/// What came of asking Slurm about the node.
enum Sight {
    Seen(Node),
    /// slurmctld may only be restarting.
    Missed,
    MissedAgain,
}

impl OrphanWatch {
    pub fn new(node: NodeName, orphan_time: Duration) -> Self {
        let known = Known {
            orphan_time,
            heard: Instant::now(),
            held_until: Timestamp::UNIX_EPOCH,
            peers: None,
        };
        Self {
            node,
            occupancy: Arc::default(),
            known: known.into(),
        }
    }

    fn known(&self) -> MutexGuard<'_, Known> {
        self.known.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn hear(&self) {
        self.known().heard = Instant::now();
    }

    pub fn hear_reply(&self, reply: &HeartbeatReply) {
        let mut known = self.known();
        (known.heard, known.orphan_time) = (Instant::now(), reply.orphan_time);
        known.held_until = reply.held_until.unwrap_or(known.held_until);
    }

    /// Give them before slurmd starts, and take them away when slurmd has ended for good.
    pub fn serve(&self, peers: Option<Peers>) {
        self.known().peers = peers.map(Arc::new);
    }

    /// A burstd that has returned since the last heartbeat is already giving the node jobs. So it is
    /// asked, and any question will do.
    fn is_orphaned(&self) -> bool {
        let known = self.known().clone();
        known.heard.elapsed() >= known.orphan_time
            && known
                .peers
                .is_none_or(|peers| peers.burstd.home(0).is_err())
    }

    /// Returns only if the machine is about to go off.
    pub fn run(&self) {
        let (mut looked, mut was_missed) = (Instant::now(), false);
        loop {
            std::thread::sleep(Duration::from_secs(1));
            let known = self.known().clone();
            let silent = known.heard.elapsed();
            let pace = match silent >= known.orphan_time && !self.occupancy.is_in_use() {
                true => LOOK_SOON,
                false => LOOK_SELDOM,
            };
            if silent < 3 * HEARTBEAT_PERIOD {
                was_missed = false;
                continue;
            } else if looked.elapsed() < pace.min(known.orphan_time / 6) {
                continue;
            }
            let is_orphaned = self.is_orphaned();
            // The gate closes first, so that no job passes it between the look and the power-off.
            let closed = is_orphaned.then(|| self.occupancy.close()).flatten();
            let is_free = known.peers.as_deref().is_none_or(|Peers { slurm, .. }| {
                let sight = match self.look(slurm, is_orphaned) {
                    Ok(node) => Sight::Seen(node),
                    Err(_) if was_missed => Sight::MissedAgain,
                    Err(_) => Sight::Missed,
                };
                was_missed = !matches!(sight, Sight::Seen(_));
                closed.is_some() && self.leave(slurm, &sight)
            });
            if is_orphaned && is_free {
                warn!("burstd has been silent for too long and no job is here. Powering off");
                match units::power_off() {
                    Ok(()) => return std::mem::forget(closed),
                    Err(error) => error!("{error:#}"),
                }
            }
            looked = Instant::now();
        }
    }

    /// A drained node gets no new job, and one that waits at its gate goes back to the queue by itself.
    fn look(&self, slurm: &Slurm, drains: bool) -> Result<Node, SlurmError> {
        // Slurm can hide a node that it has powered down.
        let read = || Ok(slurm.nodes()?.remove(&self.node).unwrap_or_default());
        let mut node = read()?;
        if drains && node.power == Power::On && !(node.drained || node.down) {
            warn!("burstd has been silent for too long. Draining the node");
            let reason = format!("{MARK}{REASON}");
            self.change(slurm, &NodeChange::Drain { reason });
            node = read()?;
        }
        let jobs = match node.busy {
            true => slurm.jobs(JobFilter::All),
            false => Ok(Vec::new()),
        };
        if let Ok(jobs) = jobs {
            self.known().held_until = held_until(&jobs, &self.node);
        }
        Ok(node)
    }

    /// Gives the node up if no job needs it, and returns whether it did.
    fn leave(&self, slurm: &Slurm, sight: &Sight) -> bool {
        let held = self.known().held_until;
        let held = held.max(self.occupancy.last_limit().unwrap_or(held));
        if is_needed(sight, held > Timestamp::now()) || !self.is_orphaned() {
            return false;
        }
        // A burstd that returns would lift a mere drain before it found the machine off.
        if let Sight::Seen(node) = sight
            && node.power == Power::On
        {
            // With the admin's own reason kept, the node stays out of service.
            let reason = match node.reason.as_str() {
                "" => format!("{MARK}{REASON}"),
                given => given.into(),
            };
            self.change(slurm, &NodeChange::Down { reason });
            self.change(slurm, &NodeChange::PowerDownForce);
        }
        true
    }

    fn change(&self, slurm: &Slurm, change: &NodeChange) {
        if let Err(error) = slurm.change_nodes(std::slice::from_ref(&self.node), change) {
            warn!("{error}");
        }
    }
}

/// For a machine with no step past its gate. `is_held` is by what was last known of Slurm's jobs.
fn is_needed(sight: &Sight, is_held: bool) -> bool {
    match sight {
        // A job on a node that is starting again waits for the node's next machine.
        Sight::Seen(node) => node.power == Power::On && node.busy,
        Sight::Missed => true,
        Sight::MissedAgain => is_held,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn slurms_word_decides_and_its_last_word_stands_while_it_is_away() {
        let seen = |power, busy| {
            Sight::Seen(Node {
                power,
                busy,
                ..Node::default()
            })
        };
        let rows = [
            (seen(Power::On, true), false, true),
            (seen(Power::On, false), true, false),
            (seen(Power::Starting, true), true, false),
            (seen(Power::Off, false), false, false),
            (Sight::Missed, false, true),
            (Sight::MissedAgain, true, true),
            (Sight::MissedAgain, false, false),
        ];
        for (row, (sight, is_held, needed)) in rows.into_iter().enumerate() {
            assert_eq!(is_needed(&sight, is_held), needed, "row {row}");
        }
    }
}
