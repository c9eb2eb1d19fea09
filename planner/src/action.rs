//! What a plan is made of. An action leaves whoever carries it out no choice.

use std::fmt;
use std::sync::Arc;

use azburst_api::machine::VmName;
use azburst_policy::NodeName;
use azburst_policy::table::first_few;
use azburst_slurm::{Job, JobId, NodeChange, Selection};

use super::Hold;

use crate::azure::{Leftover, Vm};
use crate::memory::{Machine, Reason, Scope, Strike};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Action {
    Note(Note),
    Call(Call),
    /// Set the nodes down and power them down, which requeues `jobs` at once.
    Release {
        nodes: Vec<NodeName>,
        reason: String,
        jobs: Vec<JobId>,
    },
    Change {
        nodes: Vec<NodeName>,
        change: NodeChange,
    },
    /// Put this in the jobs' AdminComment, for `azjob`.
    Explain {
        jobs: Vec<Job>,
        text: String,
    },
    /// Send the jobs SIGTERM, and put them back in the queue: Azure is about to end their machine.
    Requeue(Vec<Job>),
    StartNow(Vec<Job>),
    Hold(Hold),
    /// Lift burstd's own hold, and put the AdminComment back as it was.
    Lift {
        jobs: Vec<Selection>,
        admin_comment: String,
    },
    /// Show each job's user the message, and cancel it.
    Cancel {
        jobs: Vec<JobId>,
        message: String,
    },
    Alert {
        key: String,
        message: String,
    },
}

/// A decision that changes only the memory.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Note {
    Launch(Arc<Machine>),
    Adopt(Box<Vm>),
    Created(VmName),
    Ready(VmName),
    Retire {
        vm: VmName,
        reason: Reason,
    },
    Vacated(VmName),
    Idle {
        vm: VmName,
        idle: bool,
    },
    /// A list shows a VM that we had seen deleted: a PUT that was given up landed late.
    Reappeared(VmName),
    Forget(VmName),
    SeeAgain,
    Strike(Strike),
    ForgetSetback(Scope),
    Prepared(JobId),
    ForgetPrepared(JobId),
    ForgetRequeued(JobId),
    Resolved(String),
}

/// A call to Azure. Its answer comes back as an [`Event`](crate::memory::Event).
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Call {
    Put(VmName),
    Delete(VmName),
    Inspect(VmName),
    List,
    Sweep,
    Remove(Leftover),
}

impl From<Note> for Action {
    fn from(note: Note) -> Self {
        Self::Note(note)
    }
}

impl From<Call> for Action {
    fn from(call: Call) -> Self {
        Self::Call(call)
    }
}

/// The first few, and how many more.
pub fn some_of<T: fmt::Display>(items: &[T]) -> String {
    first_few(20, items).unwrap_or_default()
}

fn ids(jobs: &[Job]) -> String {
    some_of(&Vec::from_iter(jobs.iter().map(|job| job.id)))
}

impl Action {
    /// What and why, for `burstd plan`. Bookkeeping has no sentence.
    pub fn sentence(&self) -> Option<String> {
        Some(match self {
            Self::Note(Note::Launch(machine)) => {
                let why = machine.job.map_or("Slurm asked for it".into(), |job| {
                    format!("job {job} needs it")
                });
                format!(
                    "create a {} for {}: {why}",
                    machine.offer.size, machine.node
                )
            }
            Self::Note(Note::Adopt(vm)) => format!("adopt {}: it has this cluster's tag", vm.name),
            Self::Note(Note::Retire { vm, reason }) => format!("retire {vm}: {reason}"),
            Self::Call(Call::Put(vm)) => {
                format!("send the create of {vm}: Azure has not accepted it yet")
            }
            Self::Call(Call::Delete(vm)) => format!("delete {vm}: it is retired and holds no job"),
            Self::Call(Call::Inspect(vm)) => format!("fetch {vm}: its state is in doubt"),
            Self::Call(Call::Remove(Leftover { id, .. })) => format!("delete {id}: its VM is gone"),
            Self::Note(_) | Self::Call(Call::List | Call::Sweep) | Self::Explain { .. } => {
                return None;
            }
            Self::Release { nodes, reason, .. } => {
                format!("power down {}: {reason}", some_of(nodes))
            }
            Self::Change { nodes, change } => {
                let (verb, why) = match change {
                    NodeChange::Drain { reason } | NodeChange::Down { reason } => {
                        ("drain", reason.as_str())
                    }
                    NodeChange::Undrain | NodeChange::Resume => ("resume", "it can be used again"),
                    NodeChange::PowerUp => (
                        "power up",
                        "it is kept warm, or a held job's push will soon end",
                    ),
                    NodeChange::PowerDown => ("power down", "it is idle, and Slurm would keep it"),
                    NodeChange::PowerDownForce => ("power down", "it has no machine"),
                };
                format!("{verb} {}: {why}", some_of(nodes))
            }
            Self::Requeue(jobs) => {
                format!("requeue job {}: Azure is ending its machine", ids(jobs))
            }
            Self::StartNow(jobs) => {
                format!(
                    "let job {} start now: it was requeued through no fault of its own",
                    ids(jobs)
                )
            }
            Self::Hold(hold) => format!("hold job {}: {}", some_of(&hold.jobs), hold.why()),
            Self::Lift { jobs, .. } => {
                format!("release job {}: credit no longer holds it", some_of(jobs))
            }
            Self::Cancel { jobs, message } => format!("cancel job {}: {message}", some_of(jobs)),
            Self::Alert { message, .. } => format!("alert the admin: {message}"),
        })
    }
}
