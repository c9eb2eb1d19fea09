//! What the plugin and `azsync auto` say to each other: one line of JSON each way per message.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::QueueName;
use crate::credit::Ask;
use crate::ticket::Ticket;

/// Both ends come in one package, so they differ only while it is being upgraded.
pub const VERSION: u32 = 1;

/// A job that fits its queues. Paths are `OsString`s because serde takes any bytes in those.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Submission {
    pub version: u32,
    pub ticket: Ticket,
    pub queues: Vec<QueueName>,
    /// The home, by the path that it has on the machines.
    pub home_in_azure: OsString,
    /// Relative to the home.
    pub working_directory: OsString,
    /// What must be pushed for the job to start.
    pub needs: Vec<Need>,
    /// What the machines have besides the home.
    pub shared_folders: Vec<PathBuf>,
    /// The most that it can be charged, in each of its queues.
    pub costs: Vec<Ask>,
    pub name: String,
    pub dependency: Option<String>,
    /// `srun` or `salloc` is asking.
    pub interactive: bool,
    pub wait: Wait,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Need {
    /// What the job uses it as: "working directory".
    pub role: String,
    /// Relative to the home.
    pub path: OsString,
    pub is_folder: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Wait {
    /// `--test-only` and `--no-push`: give the warnings that can be had in this long, and push nothing.
    NoPush(Duration),
    /// The job is held if the push takes longer than this.
    AtMost(Duration),
    /// An earlier component of this job is held already.
    AlreadyHeld,
    /// `sbatch` runs in a job, whose end would end a detached push.
    InsideJob,
    /// The job cannot be given a ticket: it is interactive, its owner holds it, or its comment has no room.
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
