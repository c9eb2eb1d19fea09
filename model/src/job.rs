//! What `squeue` shows of a job's files and of why it waits, and the changes that make it wait or go.

use std::fmt;
use std::str::FromStr;

use azburst_policy::{Period, Way};
use jiff::Timestamp;

use crate::{GateNote, JobId, Slurm, SlurmError, Tasks, users};

/// The comment of a job that `azjob new clean-up` wrote.
pub const CLEAN_UP_COMMENT: &str = "azjob-clean-up";

/// A job as people name it: `12`, a task `12_3`, or a component `12+1`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum JobLabel {
    /// With every task or component that it has.
    Whole(JobId),
    Task(JobId, u32),
    Component(JobId, u32),
}

impl Default for JobLabel {
    fn default() -> Self {
        Self::Whole(JobId(0))
    }
}

impl JobLabel {
    pub fn job(self) -> JobId {
        match self {
            Self::Whole(job) | Self::Task(job, _) | Self::Component(job, _) => job,
        }
    }
}

impl FromStr for JobLabel {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        let read = || match (text.split_once('_'), text.split_once('+')) {
            (Some((job, task)), _) => Some(Self::Task(job.parse().ok()?, task.parse().ok()?)),
            (_, Some((job, part))) => Some(Self::Component(job.parse().ok()?, part.parse().ok()?)),
            _ => text.parse().ok().map(Self::Whole),
        };
        let label = read().filter(|label| label.job() != JobId(0));
        label.ok_or("a job id is a number, such as 1234, or 1234_5 for a task of an array".into())
    }
}

impl fmt::Display for JobLabel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Whole(job) => write!(f, "{job}"),
            Self::Task(job, task) => write!(f, "{job}_{task}"),
            Self::Component(job, part) => write!(f, "{job}+{part}"),
        }
    }
}

/// One row of `squeue`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ListedJob {
    pub id: JobId,
    /// The waiting tasks of an array share one row, labelled as the whole array.
    pub label: JobLabel,
    pub uid: u32,
    pub user: String,
    pub name: String,
    /// As Slurm spells it: `PENDING`, `COMPLETED`.
    pub state: String,
    pub reason: String,
    pub partitions: Vec<String>,
    /// A hostlist.
    pub nodes: String,
    pub account: String,
    pub submitted: Option<Timestamp>,
    /// When it last became eligible to start, or will: `--begin`, a release, a dependency that is met.
    pub begins: Option<Timestamp>,
    /// For a job that has nodes.
    pub started: Option<Timestamp>,
    /// The tasks of an array that this row stands for.
    pub tasks: Option<Tasks>,
    /// The file for its output, perhaps still with patterns such as `%j`.
    pub output: String,
    pub error: String,
    pub working_directory: String,
    /// What is left of `--dependency`.
    pub dependency: String,
    pub comment: String,
    /// Without the gate's note.
    pub admin_comment: String,
    pub gate_note: Option<GateNote>,
    pub time_limit: Option<Period>,
    pub has_deadline: bool,
    pub may_requeue: bool,
    /// It has run before. A return from the gate does not count.
    pub has_restarted: bool,
}

impl ListedJob {
    pub fn is_pending(&self) -> bool {
        self.state == "PENDING"
    }

    pub fn is_held_by_user(&self) -> bool {
        self.is_pending() && self.reason == "JobHeldUser"
    }

    pub fn is_held(&self) -> bool {
        self.is_pending() && self.reason.starts_with("JobHeld")
    }

    /// It may have processes, as a job that is suspended or completing does.
    pub fn is_under_way(&self) -> bool {
        const WAITS: [&str; 7] = [
            "PENDING",
            "CONFIGURING",
            "REQUEUED",
            "REQUEUE_FED",
            "REQUEUE_HOLD",
            "RESV_DEL_HOLD",
            "SPECIAL_EXIT",
        ];
        !self.has_ended() && !WAITS.contains(&self.state.as_str())
    }

    pub fn is_clean_up(&self) -> bool {
        self.comment.starts_with(CLEAN_UP_COMMENT)
    }

    /// Its processes are gone, and it will not run again by itself.
    pub fn has_ended(&self) -> bool {
        crate::squeue::ENDS.contains(&self.state.as_str())
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Listing<'a> {
    /// The caller's jobs that have not ended.
    Mine,
    /// These jobs, with their tasks and components, for as long as slurmctld remembers them.
    Jobs(&'a [JobLabel]),
    /// The caller's jobs of this name, for as long as that.
    Named(&'a str),
    /// Everybody's jobs that have not ended.
    All,
    /// These users' jobs that have not ended.
    Users(&'a [u32]),
}

#[derive(Clone, Copy, Debug)]
pub enum Setting<'a> {
    Comment(&'a str),
    AdminComment(&'a str),
    /// In this many seconds.
    StartIn(u64),
    StartFarOff,
    MayRequeue(bool),
    /// In minutes.
    TimeLimit(u64),
}

impl Slurm {
    pub fn list(&self, listing: Listing) -> Result<Vec<ListedJob>, SlurmError> {
        let arguments = match listing {
            Listing::Mine => vec![users::own_option()],
            Listing::All => Vec::new(),
            Listing::Named(name) => vec![
                users::own_option(),
                format!("--name={name}"),
                "--states=all".into(),
            ],
            Listing::Users(uids @ [_, ..]) => vec![users::option(uids)],
            Listing::Users([]) | Listing::Jobs([]) => return Ok(Vec::new()),
            Listing::Jobs(jobs) => vec![format!("--jobs={}", joined(jobs)), "--states=all".into()],
        };
        match self.table("squeue", &arguments, FIELDS, parse) {
            Err(SlurmError::Failed { message, .. }) if message.contains("Invalid job id") => {
                Ok(Vec::new())
            }
            other => other,
        }
    }

    /// Goes on past a job that it cannot change, and then fails.
    pub fn update(&self, jobs: &[JobLabel], settings: &[Setting]) -> Result<(), SlurmError> {
        let settings = settings.iter().map(|setting| match setting {
            Setting::Comment(text) => format!("comment={text}"),
            Setting::AdminComment(text) => format!("admincomment={text}"),
            Setting::StartIn(seconds) => format!("starttime=now+{seconds}"),
            Setting::StartFarOff => format!("starttime={}", Way::FAR_OFF),
            Setting::MayRequeue(may) => format!("requeue={}", u8::from(*may)),
            Setting::TimeLimit(minutes) => format!("timelimit={minutes}"),
        });
        let mut arguments = vec!["update".into(), format!("job={}", joined(jobs))];
        arguments.extend(settings);
        self.run("scontrol", &arguments).map(drop)
    }

    /// Goes on past a job that it cannot release, and then fails.
    pub fn release_jobs(&self, jobs: &[JobLabel]) -> Result<(), SlurmError> {
        self.run("scontrol", &["release", &joined(jobs)]).map(drop)
    }

    /// As if its owner had.
    pub fn hold_for_owner(&self, job: JobLabel) -> Result<(), SlurmError> {
        self.run("scontrol", &["uhold", &job.to_string()]).map(drop)
    }

    pub fn requeue(&self, job: JobLabel) -> Result<(), SlurmError> {
        self.run("scontrol", &["requeue", &job.to_string()])
            .map(drop)
    }

    /// Whether `scrontab` runs it.
    pub fn is_recurring(&self, job: JobLabel) -> Result<bool, SlurmError> {
        let text = self.run("scontrol", &["show", "job", &job.to_string()])?;
        Ok(text
            .lines()
            .any(|line| line.trim().starts_with("CronJob=Yes")))
    }
}

fn joined(jobs: &[JobLabel]) -> String {
    let labels: Vec<String> = jobs.iter().map(JobLabel::to_string).collect();
    labels.join(",")
}

/// A time as the commands are asked to print it. `None`, `Unknown` and `N/A` are no time.
pub(crate) fn time(text: &str) -> Option<Timestamp> {
    Timestamp::from_second(text.parse().ok()?).ok()
}

const FIELDS: [&str; 26] = [
    "JobID",
    "ArrayJobID",
    "ArrayTaskID",
    "HetJobID",
    "HetJobOffset",
    "UserID",
    "Name",
    "State",
    "Reason",
    "Partition",
    "NodeList",
    "Account",
    "SubmitTime",
    "EligibleTime",
    "StdOut",
    "WorkDir",
    "Dependency",
    "Comment",
    "admin_comment",
    "UserName",
    "StdErr",
    "TimeLimit",
    "Deadline",
    "Requeue",
    "StartTime",
    "RestartCnt",
];

fn parse(row: [&str; FIELDS.len()]) -> Result<ListedJob, SlurmError> {
    let cell = |name| {
        FIELDS
            .iter()
            .position(|field| *field == name)
            .map_or("", |at| row[at])
    };
    let number = |name| cell(name).parse::<u32>().ok();
    let needed =
        |name| number(name).ok_or(SlurmError::unexpected("squeue", "a number", cell(name)));
    let array = JobId(needed("ArrayJobID")?);
    let label = match (
        number("ArrayTaskID"),
        number("HetJobID"),
        number("HetJobOffset"),
    ) {
        (Some(task), ..) => JobLabel::Task(array, task),
        (_, Some(leader @ 1..), Some(part)) => JobLabel::Component(JobId(leader), part),
        _ => JobLabel::Whole(array),
    };
    let (admin_comment, gate_note) = GateNote::split(cell("admin_comment"));
    Ok(ListedJob {
        id: JobId(needed("JobID")?),
        label,
        uid: users::uid("squeue", cell("UserID"))?,
        name: cell("Name").into(),
        state: cell("State").into(),
        reason: cell("Reason").into(),
        partitions: cell("Partition").split(',').map(String::from).collect(),
        nodes: cell("NodeList").into(),
        account: cell("Account").into(),
        submitted: time(cell("SubmitTime")),
        begins: time(cell("EligibleTime")),
        tasks: cell("ArrayTaskID").parse().ok(),
        output: cell("StdOut").into(),
        working_directory: cell("WorkDir").into(),
        dependency: cell("Dependency").into(),
        comment: cell("Comment").into(),
        admin_comment,
        gate_note,
        started: time(cell("StartTime")),
        user: cell("UserName").into(),
        error: cell("StdErr").into(),
        time_limit: crate::squeue::time_limit(cell("TimeLimit")),
        has_restarted: number("RestartCnt") > Some(gate_note.map_or(0, |note| note.returns)),
        has_deadline: time(cell("Deadline")).is_some(),
        may_requeue: number("Requeue") != Some(0),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_label_reads_back_as_it_is_written_and_nothing_else_is_one() {
        for text in ["12", "12_0", "12+1"] {
            assert_eq!(text.parse::<JobLabel>().unwrap().to_string(), text);
        }
        for text in ["", "0", "x", "12.batch", "12_", "1,2", "-1", "99999999999"] {
            assert!(text.parse::<JobLabel>().is_err(), "{text}");
        }
    }
}
