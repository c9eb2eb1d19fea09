//! Why a machine is deleted.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::fault::Fault;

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
    /// It has powered itself off, or the timer has deleted it, or its boot has waited for burstd in vain.
    Orphaned,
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
            | Self::Orphaned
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
            Self::Orphaned => f.write_str("the machine was without burstd for too long"),
            Self::JobLostAnother => f.write_str("the job could not get its other machines"),
            Self::QueueRemoved => f.write_str("its queue no longer has the node"),
            Self::Purged => f.write_str("an admin deleted the queue's machines"),
            Self::Stray => f.write_str("the machine was left from an earlier boot of the node"),
        }
    }
}
