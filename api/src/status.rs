//! What people ask of burstd, and what it tells them.

use azburst_model::{JobId, Pause, VmName};
use azburst_policy::{NodeName, QueueName};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Status {
    pub queues: Vec<QueueStatus>,
    /// What needs a person now. Only admins are told.
    pub alerts: Vec<String>,
    /// The hosts whose movers have called in the last few seconds.
    pub movers: Vec<String>,
    /// The queues whose last machine had no gate.
    pub gateless: Vec<QueueName>,
}

impl Status {
    pub fn queue(&self, name: &QueueName) -> Option<&QueueStatus> {
        self.queues.iter().find(|queue| queue.name == *name)
    }

    pub fn into_machines(self) -> impl Iterator<Item = MachineStatus> {
        self.queues.into_iter().flat_map(|queue| queue.machines)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct QueueStatus {
    pub name: QueueName,
    /// 0 for a queue that has left the configuration and still has machines.
    pub max_machines: u32,
    pub pause: Option<Pause>,
    /// For a user, only their own.
    pub waiting_jobs: Vec<JobId>,
    pub machines: Vec<MachineStatus>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct MachineStatus {
    pub node: NodeName,
    pub vm: VmName,
    pub size: String,
    pub state: MachineState,
    pub age_seconds: u64,
    /// At its list price, if that is known.
    pub dollars: Option<f64>,
    /// For a user, only their own.
    pub jobs: Vec<JobId>,
    /// Why it is being deleted.
    pub reason: Option<String>,
    pub boot_seconds: Option<azburst_model::BootParts>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum MachineState {
    Creating,
    Booting,
    Idle,
    Busy,
    Deleting,
}

impl MachineState {
    pub const ALL: [Self; 5] = [
        Self::Creating,
        Self::Booting,
        Self::Idle,
        Self::Busy,
        Self::Deleting,
    ];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Creating => "creating",
            Self::Booting => "booting",
            Self::Idle => "idle",
            Self::Busy => "busy",
            Self::Deleting => "deleting",
        }
    }
}

/// An admin's order for a queue.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", tag = "order")]
pub enum Order {
    Pause {
        queue: QueueName,
        reason: String,
    },
    Unpause {
        queue: QueueName,
    },
    /// Pause it and delete its machines. Running jobs are requeued only with `force`.
    Purge {
        queue: QueueName,
        force: bool,
    },
}
