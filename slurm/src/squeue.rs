//! Jobs that are waiting or running, from `squeue`.

use std::fmt;
use std::str::FromStr;

use azburst_policy::NodeName;
use serde::{Deserialize, Serialize};

use crate::command::node_names;
use crate::{Slurm, SlurmError};

/// A job's own number. An array's waiting tasks share one, and each gets its own as it starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct JobId(pub u32);

impl FromStr for JobId {
    type Err = std::num::ParseIntError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        text.parse().map(Self)
    }
}

impl fmt::Display for JobId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum JobState {
    #[default]
    Pending,
    /// It has its nodes, and they are starting: CF.
    Configuring,
    Running,
    Completing,
    Other(String),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Job {
    pub id: JobId,
    /// The array that it is a task of, or else its own id.
    pub array: JobId,
    pub uid: u32,
    pub state: JobState,
    /// Why it waits, as Slurm spells it: `JobHeldUser`, `Resources`.
    pub reason: String,
    /// Several while it waits for any of them, and one when it has started.
    pub partitions: Vec<String>,
    pub nodes: Vec<NodeName>,
    /// False for `srun` and `salloc`.
    pub batch: bool,
    pub comment: String,
    pub admin_comment: String,
}

#[derive(Clone, Copy, Debug)]
pub enum JobFilter<'a> {
    Partitions(&'a [&'a str]),
    User(u32),
    Id(JobId),
}

impl Slurm {
    pub fn jobs(&self, filter: JobFilter) -> Result<Vec<Job>, SlurmError> {
        let filter = match filter {
            JobFilter::Partitions([]) => return Ok(Vec::new()),
            JobFilter::Partitions(names) => format!("--partition={}", names.join(",")),
            JobFilter::User(uid) => format!("--user={uid}"),
            JobFilter::Id(id) => format!("--jobs={id}"),
        };
        let fields = [
            "JobID",
            "ArrayJobID",
            "UserID",
            "State",
            "Reason",
            "Partition",
            "NodeList",
            "BatchFlag",
            "Comment",
            "admin_comment",
        ];
        match self.table("squeue", &[filter], fields, parse) {
            Err(SlurmError::Failed { message, .. }) if message.contains("Invalid job id") => {
                Ok(Vec::new())
            }
            other => other,
        }
    }
}

fn parse(row: [&str; 10]) -> Result<Job, SlurmError> {
    let [
        id,
        array,
        uid,
        state,
        reason,
        partitions,
        nodes,
        batch,
        comment,
        admin_comment,
    ] = row;
    let number = |text: &str| {
        text.parse::<u32>()
            .map_err(|_| SlurmError::unexpected("squeue", "a number", text))
    };
    Ok(Job {
        id: JobId(number(id)?),
        array: JobId(number(array)?),
        uid: number(uid)?,
        state: match state {
            "PENDING" => JobState::Pending,
            "CONFIGURING" => JobState::Configuring,
            "RUNNING" => JobState::Running,
            "COMPLETING" => JobState::Completing,
            other => JobState::Other(other.to_owned()),
        },
        reason: reason.to_owned(),
        partitions: partitions.split(',').map(String::from).collect(),
        nodes: node_names(nodes)?,
        batch: number(batch)? != 0,
        comment: comment.to_owned(),
        admin_comment: admin_comment.to_owned(),
    })
}
