//! Jobs that are waiting or running, from `squeue`.

use std::fmt;
use std::str::FromStr;

use azburst_policy::{NodeName, Period, SlurmRelease};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::command::node_names;
use crate::listing::time;
use crate::{Selection, Slurm, SlurmError, Tasks};

/// A job's own number. An array's waiting tasks share one, and each gets its own as it starts.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Default, Serialize, Deserialize,
)]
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
    pub demand: Demand,
}

/// What bears on a job's charge.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Demand {
    pub account: String,
    pub user: String,
    /// Those that it has, or while it waits the fewest that it can be given.
    pub cores: u32,
    pub machines: u32,
    /// It takes every core of its machines.
    pub exclusive: bool,
    pub time_limit: Option<Period>,
    /// The tasks of an array that this row stands for.
    pub tasks: Option<Tasks>,
    /// A requeue resets it, so with the job's id it names one attempt, here and in `sacct`.
    pub submitted: Option<Timestamp>,
    pub eligible: Option<Timestamp>,
    pub started: Option<Timestamp>,
    pub has_dependency: bool,
    pub held: bool,
    pub may_requeue: bool,
}

impl Job {
    /// This row, and no other task of its array.
    pub fn selection(&self) -> Selection {
        let (job, tasks) = (self.array, self.demand.tasks.clone());
        Selection { job, tasks }
    }

    pub fn has_ended(&self) -> bool {
        matches!(&self.state, JobState::Other(state) if ENDS.contains(&state.as_str()))
    }
}

/// The states in which a job is over.
pub(crate) const ENDS: [&str; 9] = [
    "BOOT_FAIL",
    "CANCELLED",
    "COMPLETED",
    "DEADLINE",
    "FAILED",
    "NODE_FAIL",
    "OUT_OF_MEMORY",
    "PREEMPTED",
    "TIMEOUT",
];

#[derive(Clone, Copy, Debug)]
pub enum JobFilter<'a> {
    /// With the jobs that ended in the last few minutes, which slurmctld still remembers.
    Partitions(&'a [&'a str]),
    /// In any partition.
    Waiting,
    User(u32),
    Ids(&'a [JobId]),
}

impl Slurm {
    /// `release` is that of the commands.
    pub fn jobs(&self, release: SlurmRelease, filter: JobFilter) -> Result<Vec<Job>, SlurmError> {
        let arguments = match filter {
            JobFilter::Partitions([]) | JobFilter::Ids([]) => return Ok(Vec::new()),
            JobFilter::Partitions(names) => vec![
                format!("--partition={}", names.join(",")),
                "--states=all".into(),
            ],
            JobFilter::Waiting => vec!["--states=PENDING".into()],
            JobFilter::User(uid) => vec![crate::users::option(&[uid])],
            JobFilter::Ids(ids) => vec![format!("--jobs={}", listed(ids))],
        };
        let (column, whole) = exclusive_column(release);
        let fields = FIELDS.map(|field| if field == "Exclusive" { column } else { field });
        match self.table("squeue", &arguments, fields, |row| parse(row, whole)) {
            Err(SlurmError::Failed { message, .. }) if message.contains("Invalid job id") => {
                Ok(Vec::new())
            }
            other => other,
        }
    }
}

pub(crate) fn listed(ids: &[JobId]) -> String {
    Vec::from_iter(ids.iter().map(JobId::to_string)).join(",")
}

const FIELDS: [&str; 23] = [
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
    "Account",
    "UserName",
    "NumCPUs",
    "NumNodes",
    "Exclusive",
    "TimeLimit",
    "ArrayTaskID",
    "SubmitTime",
    "EligibleTime",
    "StartTime",
    "Dependency",
    "PriorityLong",
    "Requeue",
];

/// The column that tells a job which takes whole machines, and what it says of one. From 26.05,
/// OverSubscribe is `NO` for an ordinary job too.
fn exclusive_column(release: SlurmRelease) -> (&'static str, &'static [&'static str]) {
    match release >= SlurmRelease::new(26, 5) {
        true => ("Exclusive", &["NODE", "TOPO"]),
        false => ("OverSubscribe", &["NO"]),
    }
}

fn parse(row: [&str; FIELDS.len()], whole: &[&str]) -> Result<Job, SlurmError> {
    let cell = |name| {
        let at = FIELDS.iter().position(|field| *field == name);
        at.map_or("", |at| row[at])
    };
    let number = |name| {
        // A waiting job's count can be a range.
        let least = cell(name).split('-').next().unwrap_or_default();
        let number = least.trim().parse::<u32>();
        number.map_err(|_| SlurmError::unexpected("squeue", "a number", cell(name)))
    };
    Ok(Job {
        id: JobId(number("JobID")?),
        array: JobId(number("ArrayJobID")?),
        uid: crate::users::uid("squeue", cell("UserID"))?,
        state: match cell("State") {
            "PENDING" => JobState::Pending,
            "CONFIGURING" => JobState::Configuring,
            "RUNNING" => JobState::Running,
            "COMPLETING" => JobState::Completing,
            other => JobState::Other(other.to_owned()),
        },
        reason: cell("Reason").into(),
        partitions: cell("Partition").split(',').map(String::from).collect(),
        nodes: node_names(cell("NodeList"))?,
        batch: number("BatchFlag")? != 0,
        comment: cell("Comment").into(),
        admin_comment: crate::GateNote::split(cell("admin_comment")).0,
        // Nothing odd in one job's demand may keep the others from being read.
        demand: Demand {
            account: cell("Account").to_lowercase(),
            user: cell("UserName").into(),
            cores: number("NumCPUs").unwrap_or(1),
            machines: number("NumNodes").unwrap_or(1),
            exclusive: whole.contains(&cell("Exclusive")),
            time_limit: time_limit(cell("TimeLimit")),
            tasks: cell("ArrayTaskID").parse().ok(),
            submitted: time(cell("SubmitTime")),
            eligible: time(cell("EligibleTime")),
            started: time(cell("StartTime")),
            has_dependency: !cell("Dependency").is_empty(),
            held: number("PriorityLong") == Ok(0),
            may_requeue: number("Requeue") != Ok(0),
        },
    })
}

/// `30:00`, `2:00:00` or `1-00:00:00`. `UNLIMITED` and `NOT_SET` are none.
pub(crate) fn time_limit(text: &str) -> Option<Period> {
    match text.matches(':').count() {
        1 => format!("00:{text}").parse().ok(),
        _ => text.parse().ok(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_limit_is_read_in_each_form_that_squeue_prints() {
        let minutes = ["1:00", "30:00", "2:00:00", "1-00:00:00", "UNLIMITED"]
            .map(|text| time_limit(text).map(Period::minutes));
        assert_eq!(minutes, [Some(1), Some(30), Some(120), Some(1440), None]);
    }
}
