//! What burstd knows that neither Slurm nor Azure can tell it. No I/O happens here.
//!
//! It changes in two ways: [`Memory::commit`] notes the planner's decisions, and
//! [`Memory::learn`] notes what has happened.

mod admission;
mod commit;
mod event;
mod machine;
mod setback;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use azburst_api::machine::VmName;
use azburst_policy::credit::Balance;
use azburst_policy::{Config, QueueName};
use azburst_slurm::JobId;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

pub use admission::Admission;
pub use event::Event;
pub use machine::{Contact, End, Machine, Offer, Reason, Stage};
pub use setback::{Scope, Setback, Strike};

use crate::azure::Fault;

/// Azure's list of VMs can lag a create or a delete by a minute.
pub const LIST_LAG: u64 = 90;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Memory {
    /// The cluster, subscription and resource group that all this is about.
    pub place: String,
    /// Shared, since every round and every status starts from a copy of the memory.
    pub machines: BTreeMap<VmName, Arc<Machine>>,
    /// Set when earlier state was lost. Until Azure gives a list that began after this, a node may
    /// have a machine that we do not know of.
    pub blind_until: Option<Timestamp>,
    pub setbacks: Vec<Setback>,
    /// Queues that an admin paused, with the reason.
    pub paused: BTreeMap<QueueName, String>,
    /// Jobs that lost a node, and when. Each may start again as soon as Slurm has requeued it.
    pub requeued: BTreeMap<JobId, Timestamp>,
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
    pub mover_seen: Option<Timestamp>,
    /// The queues whose image has no gate.
    pub gateless: BTreeSet<QueueName>,
    /// When an interactive job was last cancelled.
    pub cancelled: Option<Timestamp>,
    /// From the ledger. With none, no job is held or let go.
    pub balances: Option<Vec<Balance>>,
    /// Since when each of those accounts has had no credit left.
    pub spent_since: BTreeMap<String, Timestamp>,
    /// The queues that may spend nothing now, and why: a ceiling, or no ledger.
    pub unfunded: BTreeMap<QueueName, String>,
}

/// A read of Azure that is repeated.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Reading {
    pub under_way: bool,
    pub began: Option<Timestamp>,
}

impl Memory {
    /// For a first installation, when Azure can hold nothing of ours.
    pub fn new(config: &Config) -> Self {
        Self {
            place: Self::place_of(config),
            machines: BTreeMap::new(),
            blind_until: None,
            setbacks: Vec::new(),
            paused: BTreeMap::new(),
            requeued: BTreeMap::new(),
            alerts: BTreeMap::new(),
            run: Run::default(),
        }
    }

    /// In place of state that was lost.
    pub fn lost(config: &Config, now: Timestamp) -> Self {
        Self {
            blind_until: Some(later(now, LIST_LAG)),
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

    /// The machines that may be billing.
    pub fn existing(&self) -> impl Iterator<Item = &Machine> {
        self.all().filter(|machine| machine.exists())
    }
}

/// Whole seconds from `then` to `now`, and 0 if the clock went back.
pub fn age(now: Timestamp, then: Timestamp) -> u64 {
    now.duration_since(then).as_secs().try_into().unwrap_or(0)
}

pub fn later(time: Timestamp, seconds: u64) -> Timestamp {
    time.checked_add(std::time::Duration::from_secs(seconds))
        .unwrap_or(Timestamp::MAX)
}

/// Text from Azure, a machine or an admin, made fit for one line of a log or a node's Reason.
pub fn one_line(text: &str, longest: usize) -> String {
    let words = text.split(|c: char| c.is_whitespace() || c.is_control());
    let words: Vec<&str> = words.filter(|word| !word.is_empty()).collect();
    words.join(" ").chars().take(longest).collect()
}
