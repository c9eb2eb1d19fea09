//! What a job asks of a queue, once Slurm has merged its directives, environment and arguments.

use crate::{Period, Size};

/// One job, or one component of a heterogeneous job. `None` is an option that was not given.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Request {
    /// `srun` or `salloc` is asking for an allocation.
    pub interactive: bool,
    /// `None` when it cannot be learnt, which leaves the account for Slurm to judge.
    pub account: Option<Account>,
    pub time: Option<TimeLimit>,
    pub time_min: Option<TimeLimit>,
    pub machines: Option<MachineRange>,
    pub tasks: Option<u32>,
    pub tasks_per_machine: Option<u32>,
    pub cores_per_task: Option<u32>,
    /// `--mincpus`.
    pub least_cores_per_machine: Option<u32>,
    /// Tasks may share cores.
    pub overcommit: bool,
    /// The job takes every core of its machines.
    pub exclusive: bool,
    pub topology: Topology,
    pub memory: Option<Memory>,
    pub gpus: Vec<GpuAsk>,
    pub cores_per_gpu: Option<u32>,
    pub tasks_per_gpu: Option<u32>,
}

/// One option that asks for GPUs.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GpuAsk {
    /// As the user would recognise it.
    pub option: String,
    pub per: Per,
    pub kind: Option<String>,
    pub count: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Per {
    Job,
    Machine,
    Socket,
    Task,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Account {
    pub name: String,
    /// The accounts above it. A partition that allows one of them allows this one.
    pub parents: Vec<String>,
    /// The job named none, and this is the user's default.
    pub by_default: bool,
    /// Slurm requires an association with the account, and the user has none.
    pub closed_to_user: bool,
}

impl Account {
    pub fn named(name: &str) -> Self {
        Self {
            name: name.into(),
            ..Self::default()
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum TimeLimit {
    Limited(Period),
    Unlimited,
}

/// `--nodes=least-most`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MachineRange {
    pub least: u32,
    pub most: Option<u32>,
}

/// What the job asks of a machine's sockets, cores and threads.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Topology {
    pub sockets_per_machine: Option<u32>,
    pub cores_per_socket: Option<u32>,
    pub threads_per_core: Option<u32>,
    pub tasks_per_socket: Option<u32>,
    /// Slurm hands out cores, and so memory, this many at a time.
    pub tasks_per_core: Option<u32>,
}

/// As in Slurm, a size of zero is all of the machine's memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Memory {
    PerMachine(Size),
    PerCore(Size),
    PerGpu(Size),
}
