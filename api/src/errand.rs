//! The copies that machines ask for, which burstd passes to a mover.

use std::time::Duration;

use azburst_model::JobId;
use azburst_policy::RegionName;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// An errand that its mover has not reported on for this long goes to the next mover that asks.
pub const LEASE: Duration = Duration::from_secs(8);

/// Paths are absolute, as Slurm has them. Only a process of the job's owner ever follows one.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Errand {
    /// Chosen at random by the machine, which sends the errand again if burstd has lost it.
    pub id: u64,
    pub job: JobId,
    /// The array that it is a task of, or else its own id.
    pub whole: JobId,
    pub uid: u32,
    pub region: RegionName,
    pub task: Task,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Task {
    /// Push the folders now, and the whole home unless that has been done since the job became
    /// eligible. The first folder is the working directory.
    Start {
        folders: Vec<String>,
        /// By the controller's clock. `None` stands for now.
        eligible: Option<Timestamp>,
        #[serde(default)]
        extras: Extras,
    },
    /// Push the folders again, for a job that has begun.
    Refresh {
        folders: Vec<String>,
    },
    /// Bring what these files have gained.
    Logs {
        files: Vec<String>,
    },
    Results(Results),
}

/// What a job that is about to start may have in the project folders, besides its working directory.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Extras {
    /// For its view.
    pub attempt: i64,
    pub needs: Vec<String>,
    /// They need not exist.
    pub logs: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Results {
    pub folders: Vec<String>,
    pub logs: Vec<String>,
    /// How long ago the job passed the gate, and when that was.
    pub age: Duration,
    pub since: Timestamp,
    /// The job, if it has run before. What its earlier attempts wrote comes too.
    pub restarted: Option<JobId>,
    /// What the job removed goes to the site's attic.
    pub removals: bool,
    /// Nobody named these results, so what they replace goes to the attic.
    pub keep_replaced: bool,
    /// What has changed in this job's view of the project folders comes too.
    #[serde(default)]
    pub view_of: Option<JobId>,
    #[serde(default)]
    pub umask: Option<u16>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ErrandStatus {
    /// No mover has it.
    Unclaimed,
    /// The number changes for as long as its transfer, or the one ahead of it, gets anywhere.
    Working(u64),
    Done,
    Failed {
        why: String,
        /// The cause may pass by itself.
        will_retry: bool,
    },
}

impl ErrandStatus {
    pub fn is_final(&self) -> bool {
        matches!(self, Self::Done | Self::Failed { .. })
    }
}

pub type Report = (u64, ErrandStatus);

/// A reason for movers to look at one user's jobs sooner than they would.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Nudge {
    /// A job with a ticket is on its way, or the user has fixed something.
    Look(u32),
    /// One of the user's Azure jobs is ending.
    Ending(u32),
}

impl Nudge {
    pub fn uid(self) -> u32 {
        let (Self::Look(uid) | Self::Ending(uid)) = self;
        uid
    }
}

/// What burstd has for a mover.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ErrandBatch {
    /// Each with how long it has lain with burstd.
    pub errands: Vec<(Errand, Duration)>,
    pub nudges: Vec<Nudge>,
    /// By the controller's clock, so that no two clocks are compared.
    pub now: Timestamp,
}
