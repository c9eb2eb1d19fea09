//! One row of `squeue`.

use std::fmt;

use azburst_policy::credit::{Ask, split_hold};
use azburst_policy::{Config, NodeName, Period, RegionName};
use jiff::Timestamp;

use crate::{GateNote, JobId, JobLabel, Selection, Tasks};

/// The comment of a job that `azjob new clean-up` wrote.
pub const CLEAN_UP_COMMENT: &str = "azjob-clean-up";

/// The states in which a job is over.
pub const END_STATES: [&str; 9] = [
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

impl JobState {
    /// As Slurm spells it.
    pub fn as_str(&self) -> &str {
        match self {
            Self::Pending => "PENDING",
            Self::Configuring => "CONFIGURING",
            Self::Running => "RUNNING",
            Self::Completing => "COMPLETING",
            Self::Other(state) => state,
        }
    }
}

impl From<&str> for JobState {
    fn from(text: &str) -> Self {
        let known = [
            Self::Pending,
            Self::Configuring,
            Self::Running,
            Self::Completing,
        ];
        let mut known = known.into_iter().filter(|state| state.as_str() == text);
        known.next().unwrap_or_else(|| Self::Other(text.into()))
    }
}

impl fmt::Display for JobState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Job {
    pub id: JobId,
    /// The waiting tasks of an array share one row, labelled as the whole array.
    pub label: JobLabel,
    /// The tasks of an array that this row stands for.
    pub tasks: Option<Tasks>,
    pub uid: u32,
    pub user: String,
    /// In lower case.
    pub account: String,
    pub name: String,
    pub state: JobState,
    /// Why it waits, as Slurm spells it: `JobHeldUser`, `Resources`.
    pub reason: String,
    /// Several while it waits for any of them, and one when it has started.
    pub partitions: Vec<String>,
    pub nodes: Vec<NodeName>,
    /// The same, as a hostlist.
    pub node_list: String,
    /// False for `srun` and `salloc`.
    pub batch: bool,
    /// Those that it has, or while it waits the fewest that it can be given.
    pub cores: u32,
    pub machines: u32,
    /// It takes every core of its machines. Only a reader that knows Slurm's release can tell.
    pub exclusive: bool,
    pub time_limit: Option<Period>,
    /// A requeue resets it, so with the job's id it names one attempt, here and in `sacct`.
    pub submitted: Option<Timestamp>,
    /// When it last became eligible to start, or will: `--begin`, a release, a dependency that is met.
    pub eligible: Option<Timestamp>,
    pub started: Option<Timestamp>,
    /// What is left of `--dependency`.
    pub dependency: String,
    /// Its priority is 0.
    pub held: bool,
    pub has_deadline: bool,
    pub may_requeue: bool,
    /// It has run before. A return from the gate does not count.
    pub has_restarted: bool,
    /// The files for its output, perhaps still with patterns such as `%j`.
    pub output: String,
    pub error: String,
    pub working_directory: String,
    pub comment: String,
    /// Without the gate's note.
    pub admin_comment: String,
    pub gate_note: Option<GateNote>,
}

impl Job {
    /// The array that it is a task of, or else its own id.
    pub fn array(&self) -> JobId {
        match self.tasks {
            Some(_) => self.label.job(),
            None => self.id,
        }
    }

    /// The heterogeneous job that it is a component of.
    pub fn leader(&self) -> Option<JobId> {
        matches!(self.label, JobLabel::Component(..)).then(|| self.label.job())
    }

    /// This row, and no other task of its array or component of its job.
    pub fn selection(&self) -> Selection {
        match (&self.tasks, self.label) {
            (Some(tasks), label) => Selection::Tasks(label.job(), tasks.clone()),
            (None, label @ JobLabel::Component(..)) => Selection::One(label),
            (None, _) => Selection::One(JobLabel::Whole(self.id)),
        }
    }

    /// For a requeue or a cancel, which Slurm does only to the whole of a heterogeneous job.
    pub fn whole_selection(&self) -> Selection {
        let whole = self.leader().map(JobLabel::Whole).map(Selection::One);
        whole.unwrap_or_else(|| self.selection())
    }

    /// Its time limit, without what the gate has added for its waits.
    pub fn own_minutes(&self) -> Option<u64> {
        let minutes = self.time_limit?.minutes();
        Some(self.gate_note.unwrap_or_default().own_limit(minutes))
    }

    /// Its owner's choice, which Slurm does not show while azburst forces a requeue.
    pub fn forbids_requeue(&self) -> bool {
        !self.may_requeue || self.gate_note.is_some_and(|note| note.no_requeue)
    }

    /// The region of each Azure queue that it names.
    pub fn homes<'a>(&'a self, config: &'a Config) -> impl Iterator<Item = &'a RegionName> {
        self.partitions.iter().filter_map(|p| config.home_of(p))
    }

    /// Where its script runs. Empty while it waits.
    pub fn first_node(&self) -> &str {
        self.nodes.first().map_or("", NodeName::as_str)
    }

    pub fn is_pending(&self) -> bool {
        self.state == JobState::Pending
    }

    pub fn is_held_by_user(&self) -> bool {
        self.is_pending() && self.reason == "JobHeldUser"
    }

    pub fn is_held(&self) -> bool {
        self.is_pending() && self.reason.starts_with("JobHeld")
    }

    /// Slurm keeps this reason for a while after a release.
    pub fn is_held_for_failed_launch(&self) -> bool {
        self.is_pending() && self.held && self.reason == "launch failed requeued held"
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
        END_STATES.contains(&self.state.as_str())
    }

    /// The most that it, or each of its tasks, can be charged in the dearest Azure queue that it names.
    pub fn ask(&self, config: &Config) -> Option<Ask> {
        let names = self.partitions.iter();
        let queues = names.filter_map(|name| config.queues.get_key_value(name.as_str()));
        let asks = queues.map(|(name, queue)| Ask {
            account: self.account.clone(),
            queue: name.clone(),
            cores: match self.state {
                JobState::Pending if self.exclusive => {
                    let machines = self.cores.div_ceil(queue.cores).max(self.machines);
                    machines.saturating_mul(queue.cores)
                }
                _ => self.cores.max(self.cores_when_held()),
            },
            minutes: self.own_minutes().unwrap_or(queue.max_time.minutes()),
            weight: queue.weight.get(),
        });
        asks.max_by_key(Ask::charge)
    }

    /// Slurm can give a job more cores than it shows while the job waits. If that were forgotten at the
    /// requeue, the job would be released and held again without end. So burstd's reason ends with them.
    fn cores_when_held(&self) -> u32 {
        let (_, why) = split_hold(&self.admin_comment);
        let count = why.and_then(|why| why.rsplit(' ').nth(1)?.parse().ok());
        count.unwrap_or(0)
    }
}
