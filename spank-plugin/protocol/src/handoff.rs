//! What the plugin and `azsync auto` say to each other: one line of JSON each way per message.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use azburst_model::Ticket;
use azburst_policy::QueueName;
use azburst_policy::credit::Ask;

/// Both ends come in one package, so they differ only while it is being upgraded.
pub const VERSION: u32 = 4;

/// Where a host's mover listens. On a machine, burst-node passes a [`LOOK`] on.
pub const MOVER_SOCKET: &str = "/run/azburst/mover.sock";

/// Tells the mover that the caller is about to submit a job with a ticket. It has no answer.
pub const LOOK: &[u8] = b"\"Look\"\n";

/// A job that fits its queues. Paths are `OsString`s because serde takes any bytes in those.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Submission {
    pub version: u32,
    pub ticket: Ticket,
    pub queues: Vec<QueueName>,
    /// With its links resolved, like the needs.
    pub working_directory: OsString,
    /// What must be pushed for the job to start.
    pub needs: Vec<Need>,
    /// Its `--needs`, as the gate will have them.
    pub named_needs: Vec<String>,
    /// What the machines have besides the home.
    pub shared_folders: Vec<PathBuf>,
    /// The most that it can be charged, in each of its queues.
    pub costs: Vec<Ask>,
    /// It needs the results of jobs in another Azure home, and a push after those.
    pub awaits_parents: bool,
    /// It has no hold, dependency or start time of its owner's.
    pub may_start_at_once: bool,
    /// `srun` or `salloc` is asking.
    pub interactive: bool,
    pub wait: Wait,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Need {
    /// What the job uses it as: "working directory".
    pub role: String,
    pub path: OsString,
    pub is_folder: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Wait {
    /// `--test-only` and `--no-push`: give the warnings that can be had in this long, and push nothing.
    NoPush(Duration),
    /// The job gets a ticket if the push takes longer than this.
    AtMost(Duration),
    /// An earlier component of this job has a ticket already.
    AlreadyHeld,
    /// The job cannot be given a ticket: it is interactive, or its comment has no room.
    ToTheEnd,
}

/// Any number of lines to show, then one of `Refuse`, `Go` and `Hold`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Reply {
    /// Left out under `--quiet`.
    Say(String),
    /// Shown even under `--quiet`.
    Insist(String),
    Refuse(Vec<String>),
    /// The files are there.
    Go,
    /// They are not there yet.
    Hold,
}
