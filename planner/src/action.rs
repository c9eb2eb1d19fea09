//! What a plan is made of. An action leaves whoever carries it out no choice.

use std::fmt;
use std::sync::Arc;

use azburst_model::{Job, JobId, NodeChange, Selection, VmName};
use azburst_policy::NodeName;
use azburst_policy::credit::split_hold;
use azburst_text::first_few;

use crate::azure::{Leftover, Vm};
use crate::state::{Failure, Machine, Reason, Scope};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Action {
    State(StateChange),
    Azure(AzureCall),
    Slurm(SlurmChange),
    Alert(Alert),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum SlurmChange {
    /// Set the nodes down and power them down, which requeues `jobs` at once.
    PowerDown {
        nodes: Vec<NodeName>,
        reason: String,
        jobs: Vec<JobId>,
    },
    Nodes {
        nodes: Vec<NodeName>,
        change: NodeChange,
    },
    /// Put this in the jobs' AdminComment, for `azjob`.
    Annotate {
        jobs: Vec<Job>,
        text: String,
    },
    /// Send the jobs SIGTERM, and put them back in the queue: Azure is about to take their machine.
    Requeue(Vec<Job>),
    StartNow(Vec<Job>),
    /// Lift the hold that Slurm put on these jobs when their launch failed.
    Relaunch(Vec<Job>),
    Hold(Hold),
    /// Give waiting jobs these partitions.
    Move {
        jobs: Vec<Selection>,
        partitions: Vec<String>,
    },
    /// Give back the `--no-requeue` that a forced requeue had lifted when it was cut short.
    ForbidRequeue(Vec<Job>),
    /// Lift burstd's own hold, and put the AdminComment back as it was.
    ReleaseHold {
        jobs: Vec<Selection>,
        admin_comment: String,
    },
    /// Show each job's user the message, and cancel it.
    Cancel {
        jobs: Vec<Job>,
        message: String,
        for_credit: bool,
    },
}

/// An admin's hold, with the reason in the AdminComment, by which burstd knows it as its own.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Hold {
    pub jobs: Vec<Selection>,
    pub admin_comment: String,
    /// All of them, if they have been given nodes and must go back to waiting. Otherwise none.
    pub requeue: Vec<Job>,
}

impl Hold {
    pub fn why(&self) -> &str {
        split_hold(&self.admin_comment).1.unwrap_or_default()
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Alert {
    pub key: String,
    pub message: String,
}

/// A decision that changes only the memory.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum StateChange {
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
    Rebuilt,
    Failure(Failure),
    ForgetBackoff(Scope),
    Prepared(JobId),
    ForgetPrepared(JobId),
    ForgetRequeued(JobId),
    Unwanted {
        node: NodeName,
        why: String,
    },
    ForgetUnwanted(NodeName),
    Resolved(String),
}

/// A call to Azure. Its answer comes back as an [`Event`](crate::Event).
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum AzureCall {
    Put(VmName),
    /// Tell the timer that the machine has joined.
    Tag(VmName),
    Delete(VmName),
    Inspect(VmName),
    List,
    Sweep,
    Remove(Leftover),
}

impl From<StateChange> for Action {
    fn from(change: StateChange) -> Self {
        Self::State(change)
    }
}

impl From<SlurmChange> for Action {
    fn from(change: SlurmChange) -> Self {
        Self::Slurm(change)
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
            Self::State(StateChange::Launch(machine)) => {
                let why = machine.job.map_or("Slurm asked for it".into(), |job| {
                    format!("job {job} needs it")
                });
                format!(
                    "create a {} for {}: {why}",
                    machine.offer.size, machine.node
                )
            }
            Self::State(StateChange::Adopt(vm)) => {
                format!("adopt {}: it has this cluster's tag", vm.name)
            }
            Self::State(StateChange::Retire { vm, reason }) => format!("retire {vm}: {reason}"),
            Self::Azure(AzureCall::Put(vm)) => {
                format!("send the create of {vm}: Azure has not accepted it yet")
            }
            Self::Azure(AzureCall::Tag(vm)) => {
                format!("tag {vm} as joined: the timer would delete it otherwise")
            }
            Self::Azure(AzureCall::Delete(vm)) => {
                format!("delete {vm}: it is retired and holds no job")
            }
            Self::Azure(AzureCall::Inspect(vm)) => format!("fetch {vm}: its state is in doubt"),
            Self::Azure(AzureCall::Remove(Leftover { id, .. })) => {
                format!("delete {id}: its VM is gone")
            }
            Self::State(_) | Self::Azure(AzureCall::List | AzureCall::Sweep) => return None,
            Self::Slurm(change) => return change.sentence(),
            Self::Alert(Alert { message, .. }) => format!("alert the admin: {message}"),
        })
    }
}

impl SlurmChange {
    pub fn sentence(&self) -> Option<String> {
        Some(match self {
            Self::Annotate { .. } => return None,
            Self::PowerDown { nodes, reason, .. } => {
                format!("power down {}: {reason}", some_of(nodes))
            }
            Self::Nodes { nodes, change } => {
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
            Self::Relaunch(jobs) => {
                format!(
                    "release job {}: Slurm 22.05 fails a job's first launch after a machine that never came",
                    ids(jobs)
                )
            }
            Self::StartNow(jobs) => {
                format!(
                    "let job {} start now: it was requeued through no fault of its own",
                    ids(jobs)
                )
            }
            Self::Hold(hold) => format!("hold job {}: {}", some_of(&hold.jobs), hold.why()),
            Self::Move { jobs, partitions } => format!(
                "let job {} run in {}: an overflow job has the queues that are due and covered",
                some_of(jobs),
                partitions.join(",")
            ),
            Self::ForbidRequeue(jobs) => {
                format!("forbid a requeue of job {}: its owner had", ids(jobs))
            }
            Self::ReleaseHold { jobs, .. } => {
                format!("release job {}: credit no longer holds it", some_of(jobs))
            }
            Self::Cancel { jobs, message, .. } => format!("cancel job {}: {message}", ids(jobs)),
        })
    }
}
