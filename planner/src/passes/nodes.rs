//! Gives each of our nodes the machine that Slurm wants for it, or tells Slurm that it has none.

use std::collections::{BTreeMap, BTreeSet};

use azburst_policy::{NodeName, Queue, QueueName};
use azburst_slurm::{Job, JobId, Node, NodeChange, Power};
use foldhash::HashMap;

use super::blame::{Blame, blame};
use super::{Action, MARK, Note, Outlook, Round, SlurmView, outlook};
use crate::azure::naming;
use crate::memory::{Machine, Reason, one_line};

/// A cancelled job can have been given a node in the second before it ended.
const AFTER_A_CANCEL: u64 = 30;

fn held_by_admin(node: &Node) -> bool {
    blame(node) == Some(Blame::Admin)
}

/// One of our nodes, with all that bears on it.
struct Slot<'a> {
    name: &'a NodeName,
    node: &'a Node,
    machines: &'a [&'a Machine],
    jobs: &'a [&'a Job],
}

impl Slot<'_> {
    fn has_live_machine(&self) -> bool {
        self.machines.iter().any(|machine| machine.is_live())
    }

    /// Why the node's last machine went, and whether Slurm may still have jobs on it.
    fn last_end(&self) -> Option<&crate::memory::End> {
        let ends = self
            .machines
            .iter()
            .filter_map(|machine| machine.end.as_ref());
        ends.max_by_key(|end| (!end.vacated, end.at))
    }
}

/// Collects decisions so that nodes which are treated alike share one `scontrol`.
#[derive(Default)]
struct Decisions<'a> {
    notes: Vec<Note>,
    releases: BTreeMap<String, (Vec<NodeName>, BTreeSet<JobId>)>,
    changes: BTreeMap<NodeChange, Vec<NodeName>>,
    /// The jobs that lose a node, and why.
    losers: BTreeMap<JobId, (&'a Job, String)>,
    launched: u32,
}

impl<'a> Decisions<'a> {
    fn release(&mut self, slot: &Slot<'a>, why: &str) {
        let why = format!("{MARK}{}", one_line(why, 500));
        // With the admin's own reason kept, the node stays out of service.
        let reason = if held_by_admin(slot.node) {
            &slot.node.reason
        } else {
            &why
        };
        let (nodes, jobs) = self.releases.entry(reason.clone()).or_default();
        nodes.push(slot.name.clone());
        for job in slot.jobs {
            jobs.insert(job.id);
            self.losers.entry(job.id).or_insert((job, why.clone()));
        }
    }

    fn change(&mut self, slot: &Slot, change: NodeChange) {
        self.changes
            .entry(change)
            .or_default()
            .push(slot.name.clone());
    }

    fn into_actions(self) -> Vec<Action> {
        let notes = self.notes.into_iter().map(Action::Note);
        let changes = self
            .changes
            .into_iter()
            .map(|(change, nodes)| Action::Change { nodes, change });
        let releases = self
            .releases
            .into_iter()
            .map(|(reason, (nodes, jobs))| Action::Release {
                nodes,
                reason,
                jobs: jobs.into_iter().collect(),
            });
        let mut losers: BTreeMap<String, Vec<&Job>> = BTreeMap::new();
        for (job, why) in self.losers.into_values() {
            losers.entry(why).or_default().push(job);
        }
        let explanations =
            (losers.into_iter()).filter_map(|(why, jobs)| super::jobs::explain(jobs, why));
        // Drains go first, or a requeued job would land on the next node of a paused queue.
        notes
            .chain(changes)
            .chain(releases)
            .chain(explanations)
            .collect()
    }
}

pub(super) fn tend(round: &Round, slurm: &SlurmView) -> Vec<Action> {
    let jobs = slurm.jobs_by_node();
    let mut machines: HashMap<_, Vec<_>> = HashMap::default();
    for machine in round.machines() {
        machines.entry(&machine.node).or_default().push(machine);
    }
    let mut decisions = Decisions::default();
    for (name, queue) in &round.config.queues {
        let slots: Vec<Slot> = (1..=queue.machines)
            .filter_map(|number| slurm.nodes.get_key_value(&name.node(number)))
            .map(|(name, node)| Slot {
                name,
                node,
                machines: machines.get(name).map_or(&[], Vec::as_slice),
                jobs: jobs.get(name).map_or(&[], Vec::as_slice),
            })
            .collect();
        let outlook = outlook(name, queue, Some(slurm.release), round.memory, round.now);
        supply(round, (name, queue), &outlook, &slots, &mut decisions);
        release_partners(&slots, &mut decisions);
        open_or_close(queue, &outlook, &slots, &mut decisions);
    }
    decisions.into_actions()
}

/// How many machines the queue may be given now.
fn allowance(round: &Round, name: &QueueName, queue: &Queue, outlook: &Outlook) -> usize {
    let mine = || {
        round
            .memory
            .existing()
            .filter(|machine| machine.queue == *name)
    };
    let room = (queue.machines as usize).saturating_sub(mine().count());
    match outlook {
        Outlook::Trial(_, setback) => {
            room.min(usize::from(!mine().any(|m| setback.is_tried_by(m))))
        }
        Outlook::Open(_) | Outlook::Failing(..) | Outlook::Closed(_) => room,
    }
}

/// For the nodes that Slurm takes to be up or starting, and that have no machine.
fn supply<'a>(
    round: &Round,
    (name, queue): (&QueueName, &Queue),
    outlook: &Outlook,
    slots: &[Slot<'a>],
    decisions: &mut Decisions<'a>,
) {
    let run = &round.memory.run;
    let blind = round.memory.blind_until.is_some();
    let mut allowance = allowance(round, name, queue, outlook);
    let just_cancelled = run
        .cancelled
        .is_some_and(|at| round.age(at) < AFTER_A_CANCEL);
    for slot in slots {
        let node = slot.node;
        let wanted = matches!(node.power, Power::Starting | Power::On);
        if !wanted || slot.has_live_machine() || (node.down && node.power_down_asked) {
            continue;
        }
        let end = slot.last_end();
        let last_reason = || {
            end.map_or("the node has no machine".into(), |end| {
                end.reason.to_string()
            })
        };
        if end.is_some_and(|end| !end.vacated) || node.down {
            decisions.release(slot, &last_reason());
        } else if blind {
            continue;
        } else if node.power == Power::On {
            // State from an old backup may lack this node's machine, which the first list brings.
            if round.azure.vms.is_some() {
                decisions.release(slot, &last_reason());
            }
        } else if !queue.interactive
            && slot.jobs.iter().all(|job| !job.batch)
            && (just_cancelled || !slot.jobs.is_empty())
        {
            decisions.release(slot, &super::jobs::batch_only(name));
        } else {
            match outlook {
                Outlook::Failing(pause, _) | Outlook::Closed(pause) => {
                    decisions.release(slot, &pause.reason)
                }
                Outlook::Open(_) | Outlook::Trial(..) if allowance == 0 => {}
                Outlook::Open(offer) | Outlook::Trial(offer, _) => {
                    let serial = run.serial.wrapping_add(decisions.launched);
                    let vm = naming::vm_name(&round.config.cluster, slot.name, serial);
                    let mut machine = Machine::new(
                        vm,
                        slot.name.clone(),
                        name.clone(),
                        offer.clone(),
                        round.now,
                    );
                    machine.job = slot.jobs.first().map(|job| job.id);
                    machine.contact.unsent = true;
                    decisions.notes.push(Note::Launch(machine.into()));
                    decisions.launched += 1;
                    allowance -= 1;
                }
            }
        }
    }
}

/// A job's machines arrive together or are released together.
fn release_partners<'a>(slots: &[Slot<'a>], decisions: &mut Decisions<'a>) {
    for slot in slots {
        if slot.node.power == Power::Starting
            && slot.has_live_machine()
            && !slot.jobs.is_empty()
            && slot
                .jobs
                .iter()
                .all(|job| decisions.losers.contains_key(&job.id))
        {
            let reason = Reason::JobLostAnother;
            decisions.release(slot, &reason.to_string());
            let live = slot.machines.iter().filter(|machine| machine.is_live());
            decisions.notes.extend(live.map(|machine| Note::Retire {
                vm: machine.vm.clone(),
                reason: reason.clone(),
            }));
        }
    }
}

/// Drains the nodes of a paused queue, so that its jobs wait in Slurm with the cause in `sinfo -R`,
/// and brings back every node that burstd or Slurm took out and that can be used again.
fn open_or_close(queue: &Queue, outlook: &Outlook, slots: &[Slot], decisions: &mut Decisions) {
    let unusable = |node: &Node| node.down || node.drained;
    // A trial opens enough nodes for one job, so that only one job is requeued if it fails.
    let mut openings = match outlook {
        Outlook::Trial(..) => {
            let open = |slot: &&Slot| {
                matches!(slot.node.power, Power::Off | Power::Starting) && !unusable(slot.node)
            };
            (queue.machines_per_job as usize).saturating_sub(slots.iter().filter(open).count())
        }
        _ => usize::MAX,
    };
    for slot in slots
        .iter()
        .filter(|slot| !held_by_admin(slot.node) && !slot.node.power_down_asked)
    {
        let node = slot.node;
        let off = matches!(node.power, Power::Off | Power::Stopping);
        match outlook {
            Outlook::Failing(..) | Outlook::Closed(_) if !off && !slot.has_live_machine() => {}
            // Slurm ends the jobs of a node that is drained while it starts.
            Outlook::Closed(_) if node.power == Power::Starting && node.busy => {}
            Outlook::Closed(pause) => drain(slot, &pause.reason, decisions),
            Outlook::Failing(pause, _) if off => drain(slot, &pause.reason, decisions),
            _ if !off => {
                let doomed = slot
                    .machines
                    .iter()
                    .any(|m| m.notice().is_some() && !m.is_vacated());
                if node.drained && !node.down && node.reason.starts_with(MARK) && !doomed {
                    decisions.change(slot, NodeChange::Undrain);
                }
            }
            _ => {
                let free = match node.power {
                    Power::Stopping => !slot.machines.iter().any(|machine| machine.exists()),
                    _ => unusable(node),
                };
                // A warm node needs no job to make its trial.
                if free && (openings > 0 || super::idle::is_warm(slot.name, queue)) {
                    openings = openings.saturating_sub(1);
                    decisions.change(slot, NodeChange::Resume);
                }
            }
        }
    }
}

fn drain(slot: &Slot, why: &str, decisions: &mut Decisions) {
    let reason = format!("{MARK}{why}");
    if !(slot.node.drained && slot.node.reason == reason) {
        decisions.change(slot, NodeChange::Drain { reason });
    }
}
