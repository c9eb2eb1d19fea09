//! What burstd remembers of one machine, from the intent to make it until well after it is gone.

use std::sync::Arc;

use azburst_model::{JobId, VmName};
use azburst_policy::{NodeName, QueueName};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::phase::Phase;
use super::reason::Reason;
use crate::fault::Fault;
use crate::offer::Offer;

/// How far Azure has come with the create. It is apart from the [`Phase`], since a machine can be
/// ready before burstd hears that its create has ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Provisioning {
    Requested,
    Accepted,
    Created(Timestamp),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Machine {
    pub vm: VmName,
    pub node: NodeName,
    pub queue: QueueName,
    pub offer: Offer,
    /// The job that it was made for.
    pub job: Option<JobId>,
    pub requested: Timestamp,
    #[serde(flatten)]
    pub phase: Phase,
    #[serde(rename = "stage")]
    pub provisioning: Provisioning,
    /// Kept until Azure accepts it, since a repeated PUT must have the very same customData.
    pub body: Option<Arc<str>>,
    /// The hash of the join token, while the token lives.
    pub token: Option<String>,
    /// It was found in Azure, so its past is unknown.
    pub adopted: bool,
    /// It has been given the munge key, so it may run slurmd.
    pub joined: Option<Timestamp>,
    /// When Azure has said that it will take it back.
    pub eviction: Option<Timestamp>,
    /// When Azure has said that it will restart, move or delete it.
    pub maintenance: Option<Timestamp>,
    /// Bad news that the planner has yet to act on.
    pub trouble: Option<Reason>,
    #[serde(skip)]
    pub contact: Contact,
}

/// What matters only to this run of burstd.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Contact {
    /// No PUT that has ended can have left, so unless one is under way there is nothing to delete.
    pub unsent: bool,
    /// A PUT, a tagging or a DELETE is under way. A PUT would undo a tagging that it overtook.
    pub calling: bool,
    /// Its create's operation was lost from sight, or failed after it had joined. A fetch will tell.
    pub in_doubt: bool,
    pub inspecting: bool,
    pub inspected: Option<Timestamp>,
    /// The last of those calls failed: since when they have, the fault, and when it came.
    pub failing: Option<(Timestamp, Fault, Timestamp)>,
    /// It has shown its join token.
    pub asked_to_join: bool,
    /// When Azure confirmed the tag that tells the timer that it has joined.
    pub tagged: Option<Timestamp>,
    pub heard: Option<Timestamp>,
    /// As its heartbeats say.
    pub has_gate: Option<bool>,
    pub boot: Option<azburst_model::BootParts>,
    pub slurmd_since: Option<Timestamp>,
    /// Slurm has shown its node with no job in every round since then.
    pub idle_since: Option<Timestamp>,
}

impl Machine {
    pub fn new(vm: VmName, node: NodeName, queue: QueueName, offer: Offer, at: Timestamp) -> Self {
        Self {
            vm,
            node,
            queue,
            offer,
            job: None,
            requested: at,
            phase: Phase::Starting,
            provisioning: Provisioning::Requested,
            body: None,
            token: None,
            adopted: false,
            joined: None,
            eviction: None,
            maintenance: None,
            trouble: None,
            contact: Contact::default(),
        }
    }

    /// It stands for its node.
    pub fn is_live(&self) -> bool {
        matches!(self.phase, Phase::Starting | Phase::Ready(_))
    }

    /// It may be billing, and counts against its queue's cap.
    pub fn exists(&self) -> bool {
        self.phase.gone().is_none()
    }

    pub fn was_ready(&self) -> bool {
        self.phase.ready().is_some()
    }

    /// What it means that Azure no longer has it, or soon will not.
    pub fn loss(&self) -> Reason {
        match (self.offer.spot, self.phase.ready()) {
            (false, _) => Reason::Vanished,
            (true, Some(_)) => Reason::Evicted,
            (true, None) => Reason::NoSpotCapacity,
        }
    }

    /// When Azure has said that its jobs will end, and why.
    pub fn notice(&self) -> Option<(Timestamp, Reason)> {
        let eviction = self.eviction.map(|at| (at, self.loss()));
        eviction.or(self.maintenance.map(|at| (at, Reason::Maintenance)))
    }

    /// Azure is taken to bill for a machine, unless it is known that it never ran.
    pub fn was_billed(&self) -> bool {
        let was_made =
            matches!(self.provisioning, Provisioning::Created(_)) || self.may_have_booted();
        let never_ran = match self.phase.retirement().map(|end| &end.reason) {
            None => false,
            Some(_) if self.contact.unsent => true,
            Some(Reason::CreateFailed(fault)) => fault.precedes_start(),
            Some(reason) => matches!(reason, Reason::Vanished | Reason::NoSpotCapacity),
        };
        was_made || !never_ran
    }

    /// Whatever Azure says of its create, it may be running.
    pub fn may_have_booted(&self) -> bool {
        self.contact.asked_to_join || self.may_run_slurmd()
    }

    pub fn may_run_slurmd(&self) -> bool {
        self.adopted || self.joined.is_some() || self.was_ready()
    }
}
