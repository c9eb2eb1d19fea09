//! Gives each of our nodes the machine that Slurm wants for it, or tells Slurm that it has none.
//!
//! Reads the nodes, their jobs and machines, and each queue's availability. Adds machines to the state,
//! retires those whose job has lost another, and drains, resumes and powers down nodes.

use std::collections::{BTreeMap, BTreeSet};

use azburst_model::{Job, JobId, JobState, Node, NodeChange, Power};
use azburst_policy::{NodeName, Queue, QueueName};
use foldhash::HashMap;

use super::down_cause::{DownCause, down_cause};
use super::{MARK, Round};
use crate::action::{Action, SlurmChange, StateChange};
use crate::availability::{Availability, availability};
use crate::naming;
use crate::slurm::SlurmView;
use crate::state::{Machine, Phase, Reason};
use azburst_text::one_line;

/// A cancelled job can have been given a node in the second before it ended.
const AFTER_A_CANCEL: u64 = 30;
/// Slurm gives a stopped job's node to the next job within a second or two. Powering the node down at
/// once would requeue that job, or end it if it forbids a requeue.
const FOR_THE_NEXT_JOB: u64 = 4;

fn held_by_admin(node: &Node) -> bool {
    down_cause(node) == Some(DownCause::Admin)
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

    /// The node's last machine to be retired. One on which Slurm may still have jobs goes first.
    fn last_retired(&self) -> Option<&Phase> {
        let phases = self
            .machines
            .iter()
            .filter(|machine| !machine.is_live())
            .map(|machine| &machine.phase);
        phases.max_by_key(|phase| (!phase.is_vacated(), phase.retirement().map(|it| it.at)))
    }
}

/// Collects decisions so that nodes which are treated alike share one `scontrol`.
#[derive(Default)]
struct Decisions<'a> {
    notes: Vec<StateChange>,
    power_downs: BTreeMap<String, (Vec<NodeName>, BTreeSet<JobId>)>,
    changes: BTreeMap<NodeChange, Vec<NodeName>>,
    /// The jobs that lose a node, and why.
    displaced: BTreeMap<JobId, (&'a Job, String)>,
    launched: u32,
}

impl<'a> Decisions<'a> {
    fn power_down(&mut self, slot: &Slot<'a>, why: &str) {
        let why = format!("{MARK}{}", one_line(why, 500));
        // With the admin's own reason kept, the node stays out of service.
        let reason = if held_by_admin(slot.node) {
            &slot.node.reason
        } else {
            &why
        };
        let (nodes, jobs) = self.power_downs.entry(reason.clone()).or_default();
        nodes.push(slot.name.clone());
        for job in slot.jobs {
            jobs.insert(job.id);
            self.displaced.entry(job.id).or_insert((job, why.clone()));
        }
    }

    fn change(&mut self, slot: &Slot, change: NodeChange) {
        self.changes
            .entry(change)
            .or_default()
            .push(slot.name.clone());
    }

    fn into_actions(self) -> Vec<Action> {
        let notes = self.notes.into_iter().map(Action::State);
        let changes = self
            .changes
            .into_iter()
            .map(|(change, nodes)| SlurmChange::Nodes { nodes, change });
        let power_downs =
            self.power_downs
                .into_iter()
                .map(|(reason, (nodes, jobs))| SlurmChange::PowerDown {
                    nodes,
                    reason,
                    jobs: jobs.into_iter().collect(),
                });
        let mut displaced: BTreeMap<String, Vec<&Job>> = BTreeMap::new();
        for (job, why) in self.displaced.into_values() {
            displaced.entry(why).or_default().push(job);
        }
        let explanations =
            (displaced.into_iter()).filter_map(|(why, jobs)| super::jobs::annotate(jobs, why));
        // Drains go first, or a requeued job would land on the next node of a paused queue.
        let for_slurm = changes.chain(power_downs).map(Action::Slurm);
        notes.chain(for_slurm).chain(explanations).collect()
    }
}

pub(super) fn reconcile(round: &Round, slurm: &SlurmView) -> Vec<Action> {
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
        let availability = availability(name, queue, Some(slurm.release), round.state, round.now);
        supply(round, (name, queue), &availability, &slots, &mut decisions);
        power_down_partners(&slots, &mut decisions);
        open_or_close(queue, &availability, &slots, &mut decisions);
    }
    decisions.into_actions()
}

/// How many machines the queue may be given now.
fn allowance(round: &Round, name: &QueueName, queue: &Queue, availability: &Availability) -> usize {
    let mine = || {
        round
            .state
            .existing()
            .filter(|machine| machine.queue == *name)
    };
    let room = (queue.machines as usize).saturating_sub(mine().count());
    match availability {
        Availability::Trial(_, backoff) => {
            room.min(usize::from(!mine().any(|m| backoff.is_tried_by(m))))
        }
        Availability::Open(_) | Availability::Failing(..) | Availability::Closed(_) => room,
    }
}

/// For the nodes that Slurm takes to be up or starting, and that have no machine.
fn supply<'a>(
    round: &Round,
    (name, queue): (&QueueName, &Queue),
    availability: &Availability,
    slots: &[Slot<'a>],
    decisions: &mut Decisions<'a>,
) {
    let run = &round.state.run;
    let rebuilding = round.state.rebuilding_until.is_some();
    let mut allowance = allowance(round, name, queue, availability);
    let just_cancelled = run
        .cancelled
        .is_some_and(|at| round.age(at) < AFTER_A_CANCEL);
    for slot in slots {
        let node = slot.node;
        let wanted = matches!(node.power, Power::Starting | Power::On);
        let unwanted = round.state.unwanted.get(slot.name);
        if !wanted || slot.has_live_machine() || (node.down && node.power_down_asked) {
            // Slurm can still start a node that was off when its job was stopped.
            let may_start = |since| node.power == Power::Off && round.age(since) < AFTER_A_CANCEL;
            if unwanted.is_some_and(|(since, _)| !may_start(*since)) {
                (decisions.notes).push(StateChange::ForgetUnwanted(slot.name.clone()));
            }
            continue;
        }
        let last = slot.last_retired();
        let last_reason = || {
            last.and_then(Phase::retirement)
                .map_or("the node has no machine".into(), |end| {
                    end.reason.to_string()
                })
        };
        let has_work = slot.jobs.iter().any(|job| job.batch || queue.interactive);
        // An interactive job is cancelled in this round, and so the wait for the next job begins again.
        let is_being_freed = (slot.jobs.iter()).any(|job| job.state != JobState::Completing);
        if matches!(last, Some(Phase::Retiring(_))) || node.down {
            decisions.power_down(slot, &last_reason());
        } else if rebuilding {
            continue;
        } else if node.power == Power::On {
            // State from an old backup may lack this node's machine, which the first list brings.
            if round.azure.vms.is_some() {
                decisions.power_down(slot, &last_reason());
            }
        } else if let Some((since, why)) = unwanted.filter(|_| !has_work && !is_being_freed) {
            if round.age(*since) >= FOR_THE_NEXT_JOB {
                decisions.power_down(slot, why);
            }
        } else if !queue.interactive && !has_work && (just_cancelled || !slot.jobs.is_empty()) {
            decisions.notes.push(StateChange::Unwanted {
                node: slot.name.clone(),
                why: super::jobs::batch_only(name),
            });
        } else {
            match availability {
                Availability::Failing(pause, _) | Availability::Closed(pause) => {
                    decisions.power_down(slot, &pause.reason)
                }
                Availability::Open(_) | Availability::Trial(..) if allowance == 0 => {}
                Availability::Open(offer) | Availability::Trial(offer, _) => {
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
                    decisions.notes.push(StateChange::Launch(machine.into()));
                    decisions.launched += 1;
                    allowance -= 1;
                }
            }
        }
    }
}

/// A job's machines arrive together or are powered down together.
fn power_down_partners<'a>(slots: &[Slot<'a>], decisions: &mut Decisions<'a>) {
    for slot in slots {
        if slot.node.power == Power::Starting
            && slot.has_live_machine()
            && !slot.jobs.is_empty()
            && slot
                .jobs
                .iter()
                .all(|job| decisions.displaced.contains_key(&job.id))
        {
            let reason = Reason::JobLostAnother;
            decisions.power_down(slot, &reason.to_string());
            let live = slot.machines.iter().filter(|machine| machine.is_live());
            decisions
                .notes
                .extend(live.map(|machine| StateChange::Retire {
                    vm: machine.vm.clone(),
                    reason: reason.clone(),
                }));
        }
    }
}

/// Drains the nodes of a paused queue, so that its jobs wait in Slurm with the cause in `sinfo -R`,
/// and brings back every node that burstd or Slurm took out and that can be used again.
fn open_or_close(
    queue: &Queue,
    availability: &Availability,
    slots: &[Slot],
    decisions: &mut Decisions,
) {
    let unusable = |node: &Node| node.down || node.drained;
    // A trial opens enough nodes for one job, so that only one job is requeued if it fails.
    let mut openings = match availability {
        Availability::Trial(..) => {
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
        match availability {
            Availability::Failing(..) | Availability::Closed(_)
                if !off && !slot.has_live_machine() => {}
            // Slurm ends the jobs of a node that is drained while it starts.
            Availability::Closed(_) if node.power == Power::Starting && node.busy => {}
            Availability::Closed(pause) => drain(slot, &pause.reason, decisions),
            Availability::Failing(pause, _) if off => drain(slot, &pause.reason, decisions),
            _ if !off => {
                let doomed = slot
                    .machines
                    .iter()
                    .any(|m| m.notice().is_some() && !m.phase.is_vacated());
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
