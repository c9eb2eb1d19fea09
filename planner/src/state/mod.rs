//! What burstd knows that neither Slurm nor Azure can tell it. It is saved as `state.json`.

mod admission;
mod backoff;
mod event;
mod machine;
mod phase;
mod reason;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use azburst_model::{Job, JobId, VmName};
use azburst_policy::credit::Balance;
use azburst_policy::{Config, NodeName, QueueName, RegionName};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

pub use admission::Admission;
pub use backoff::{Backoff, Failure, Scope};
pub use event::Event;
pub use machine::{Machine, Provisioning};
pub use phase::{Phase, Retirement};
pub use reason::Reason;

use crate::fault::Fault;
use crate::time::later;

/// Azure's list of VMs can lag a create or a delete by a minute.
pub const LIST_LAG: u64 = 90;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct State {
    /// The cluster, subscription and resource group that all this is about.
    pub place: String,
    /// Shared, since every round and every status starts from a copy of the state.
    pub machines: BTreeMap<VmName, Arc<Machine>>,
    /// Set when earlier state was lost. Until Azure gives a list that began after this, a node may
    /// have a machine that we do not know of.
    #[serde(rename = "blind_until")]
    pub rebuilding_until: Option<Timestamp>,
    #[serde(rename = "setbacks")]
    pub backoffs: Vec<Backoff>,
    /// Queues that an admin paused, with the reason.
    pub paused: BTreeMap<QueueName, String>,
    /// Jobs that lost a node, and when. Each may start again as soon as Slurm has requeued it.
    pub requeued: BTreeMap<JobId, Timestamp>,
    /// The nodes that Slurm is starting only for jobs that burstd has stopped: since when, and why.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub unwanted: BTreeMap<NodeName, (Timestamp, String)>,
    /// The alerts that have been raised and still hold, by their keys.
    pub alerts: BTreeMap<String, String>,
    #[serde(skip)]
    pub run: Run,
}

/// What matters only to this run of burstd.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Run {
    pub began: Timestamp,
    /// For the next VM's name. It starts at random.
    pub serial: u32,
    pub list: Reading,
    pub sweep: Reading,
    /// Leftovers whose DELETE is under way, or was tried since the last sweep.
    pub removing: BTreeSet<String>,
    /// Since when each leftover has been seen, by its id.
    pub left_since: BTreeMap<String, Timestamp>,
    pub sweeps_failing: Option<Timestamp>,
    /// Since when lists have failed, and the latest fault.
    pub azure_failing: Option<(Timestamp, Fault)>,
    pub slurm_read: Option<Timestamp>,
    /// Waiting jobs that a machine was asked for, and whether each was answered.
    pub prepared: BTreeMap<JobId, bool>,
    /// How often each job has been released after a failed launch.
    pub relaunches: BTreeMap<JobId, u8>,
    pub mover_seen: Option<Timestamp>,
    /// The latest word on each Azure home, from a machine or a mover.
    pub homes_percent_full: BTreeMap<RegionName, u8>,
    /// The queues whose image has no gate.
    pub gateless: BTreeSet<QueueName>,
    /// When an interactive job was last cancelled.
    pub cancelled: Option<Timestamp>,
    /// From the ledger. With none, no job is held or let go.
    pub balances: Option<Vec<Balance>>,
    /// The ledger's answers on the attempts in the last reading of Slurm.
    pub rulings: Rulings,
    /// The queues that may spend nothing now, and why: a ceiling, or no ledger.
    pub unfunded: BTreeMap<QueueName, String>,
}

/// The ledger can be ahead of a reading of Slurm, since the gate asks it at any time.
pub type Rulings = BTreeMap<JobId, Ruling>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ruling {
    Reserved,
    Refused,
}

/// A read of Azure that is repeated.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Reading {
    pub under_way: bool,
    pub began: Option<Timestamp>,
}

impl State {
    /// For a first installation, when Azure can hold nothing of ours.
    pub fn new(config: &Config) -> Self {
        Self {
            place: Self::place_of(config),
            machines: BTreeMap::new(),
            rebuilding_until: None,
            backoffs: Vec::new(),
            paused: BTreeMap::new(),
            requeued: BTreeMap::new(),
            unwanted: BTreeMap::new(),
            alerts: BTreeMap::new(),
            run: Run::default(),
        }
    }

    /// In place of state that was lost.
    pub fn lost(config: &Config, now: Timestamp) -> Self {
        Self {
            rebuilding_until: Some(later(now, LIST_LAG)),
            ..Self::new(config)
        }
    }

    pub fn place_of(config: &Config) -> String {
        let (subscription, group) = (&config.azure.subscription, &config.azure.resource_group);
        let group = format!("{subscription}/{group}").to_lowercase();
        format!("cluster {} in {group}", config.cluster)
    }

    pub fn begin_run(&mut self, now: Timestamp, serial: u32) {
        self.run = Run {
            began: now,
            serial,
            ..Run::default()
        };
    }

    pub fn all(&self) -> impl Iterator<Item = &Machine> {
        self.machines.values().map(Arc::as_ref)
    }

    /// Whether the job's script can have begun without the gate's reservation: on a machine from an
    /// image that has no gate, or at the site, where a heterogeneous job has its first component.
    pub fn bypasses_gate(&self, job: &Job, jobs: &[Job]) -> bool {
        let is_gateless =
            |m: &Machine| m.contact.has_gate == Some(false) && m.node.as_str() == job.first_node();
        let is_elsewhere = |leader| !jobs.iter().any(|job| job.id == leader);
        job.leader().is_some_and(is_elsewhere) || self.existing().any(is_gateless)
    }

    /// The machines that may be billing.
    pub fn existing(&self) -> impl Iterator<Item = &Machine> {
        self.all().filter(|machine| machine.exists())
    }
}
