//! What burstd remembers of one machine, from the intent to make it until well after it is gone.

use std::fmt;
use std::sync::Arc;

use azburst_api::machine::VmName;
use azburst_policy::config::VmSize;
use azburst_policy::{NodeName, QueueName, RegionName};
use azburst_slurm::JobId;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::azure::Fault;

/// One way to get a machine for a queue.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Offer {
    pub region: RegionName,
    pub size: VmSize,
    pub zone: Option<u8>,
    pub spot: bool,
}

impl Offer {
    /// The size without its count of cores: `Standard_D2s_v5` and `Standard_D8s_v5` share a quota.
    pub fn family(&self) -> String {
        let size = self.size.as_str().to_lowercase();
        let (series, rest) = size.split_at(size.find(|c: char| c.is_ascii_digit()).unwrap_or(0));
        let features = rest.trim_start_matches(|c: char| c.is_ascii_digit() || c == '-');
        format!("{series}{features}")
    }
}

/// How far Azure has come with the create.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Stage {
    Requested,
    Accepted,
    Created(Timestamp),
}

/// Why a machine is deleted.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Reason {
    Idle,
    NotWanted,
    CreateFailed(Fault),
    /// With the machine's own account.
    BootFailed(String),
    BootTimedOut,
    NeverRegistered,
    /// Slurm took its node out of service, with this Reason.
    GivenUp(String),
    /// The same, for what every machine of the queue is likely to share.
    Unfit(String),
    /// With Azure's word for its state.
    Stopped(String),
    Vanished,
    Evicted,
    /// A Spot machine that Azure accepted, and took back before it was ready.
    NoSpotCapacity,
    /// It says nothing of the size, the image or Spot, so it is no failure.
    Maintenance,
    JobLostAnother,
    QueueRemoved,
    Purged,
    Stray,
}

impl Reason {
    pub fn is_failure(&self) -> bool {
        match self {
            Self::CreateFailed(_)
            | Self::BootFailed(_)
            | Self::BootTimedOut
            | Self::NeverRegistered
            | Self::GivenUp(_)
            | Self::Unfit(_)
            | Self::Stopped(_)
            | Self::Vanished
            | Self::Evicted
            | Self::NoSpotCapacity => true,
            Self::Idle
            | Self::NotWanted
            | Self::Maintenance
            | Self::JobLostAnother
            | Self::QueueRemoved
            | Self::Purged
            | Self::Stray => false,
        }
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Idle => f.write_str("the machine was idle, and Slurm powered its node down"),
            Self::NotWanted => f.write_str("Slurm powered the node down before it was ready"),
            Self::CreateFailed(fault) => fault.fmt(f),
            Self::BootFailed(account) => write!(f, "the machine failed to boot: {account}"),
            Self::BootTimedOut => f.write_str("the machine did not boot within its time"),
            Self::NeverRegistered => f.write_str("slurmd ran but never registered with slurmctld"),
            Self::GivenUp(reason) => write!(f, "Slurm gave the node up ({reason})"),
            Self::Unfit(reason) => write!(
                f,
                "Slurm drained the node ({reason}). Check the image and the queue's size"
            ),
            Self::Stopped(state) => write!(f, "Azure shows the machine as {state}"),
            Self::Vanished => f.write_str("the machine has vanished from Azure"),
            Self::Evicted => f.write_str("Azure took the Spot machine back"),
            Self::NoSpotCapacity => f.write_str("Azure has no Spot capacity for the size"),
            Self::Maintenance => f.write_str("Azure gave notice of a restart, move or deletion"),
            Self::JobLostAnother => f.write_str("the job could not get its other machines"),
            Self::QueueRemoved => f.write_str("its queue no longer has the node"),
            Self::Purged => f.write_str("an admin deleted the queue's machines"),
            Self::Stray => f.write_str("the machine was left from an earlier boot of the node"),
        }
    }
}

/// The decision to delete a machine. It is never taken back.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct End {
    pub reason: Reason,
    pub at: Timestamp,
    /// Slurm can have no job on it any more. Only then is it deleted.
    pub vacated: bool,
    pub gone: Option<Timestamp>,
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
    pub stage: Stage,
    /// Kept until Azure accepts it, since a repeated PUT must have the very same customData.
    pub body: Option<Arc<str>>,
    /// The hash of the join token, while the token lives.
    pub token: Option<String>,
    /// It was found in Azure, so its past is unknown.
    pub adopted: bool,
    /// It has been given the munge key, so it may run slurmd.
    pub joined: Option<Timestamp>,
    /// Slurm has shown its node up.
    pub ready: Option<Timestamp>,
    /// When Azure has said that it will take it back.
    pub eviction: Option<Timestamp>,
    /// When Azure has said that it will restart, move or delete it.
    pub maintenance: Option<Timestamp>,
    /// Bad news that the planner has yet to act on.
    pub trouble: Option<Reason>,
    pub end: Option<End>,
    #[serde(skip)]
    pub contact: Contact,
}

/// What matters only to this run of burstd.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Contact {
    /// No PUT that has ended can have left, so unless one is under way there is nothing to delete.
    pub unsent: bool,
    /// A PUT or a DELETE is under way.
    pub calling: bool,
    /// Its create's operation was lost from sight, or failed after it had joined. A fetch will tell.
    pub in_doubt: bool,
    pub inspecting: bool,
    pub inspected: Option<Timestamp>,
    /// The last PUT or DELETE failed: since when they have, the fault, and when it came.
    pub failing: Option<(Timestamp, Fault, Timestamp)>,
    pub heard: Option<Timestamp>,
    pub slurmd_since: Option<Timestamp>,
    /// Slurm has shown its node with no job in every round since then.
    pub idle_since: Option<Timestamp>,
    pub home_percent_full: Option<u8>,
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
            stage: Stage::Requested,
            body: None,
            token: None,
            adopted: false,
            joined: None,
            ready: None,
            eviction: None,
            maintenance: None,
            trouble: None,
            end: None,
            contact: Contact::default(),
        }
    }

    /// It stands for its node.
    pub fn is_live(&self) -> bool {
        self.end.is_none()
    }

    /// It may be billing, and counts against its queue's cap.
    pub fn exists(&self) -> bool {
        self.end.as_ref().is_none_or(|end| end.gone.is_none())
    }

    pub fn is_vacated(&self) -> bool {
        self.end.as_ref().is_some_and(|end| end.vacated)
    }

    /// What it means that Azure no longer has it, or soon will not.
    pub fn loss(&self) -> Reason {
        match (self.offer.spot, self.ready) {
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

    pub fn may_run_slurmd(&self) -> bool {
        self.adopted || self.joined.is_some() || self.ready.is_some()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_that_differ_only_in_cores_are_one_family() {
        let family = |size: &str| {
            let (region, size) = ("eastus".parse().unwrap(), size.parse().unwrap());
            Offer {
                region,
                size,
                zone: None,
                spot: false,
            }
            .family()
        };
        assert_eq!(family("Standard_D2s_v5"), family("standard_D16s_v5"));
        assert_eq!(family("Standard_E4-2s_v5"), family("Standard_E8s_v5"));
        for other in ["Standard_D2as_v5", "Standard_D2s_v4", "Standard_E2s_v5"] {
            assert_ne!(family("Standard_D2s_v5"), family(other));
        }
    }
}
