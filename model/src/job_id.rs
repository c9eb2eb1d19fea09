//! How Slurm and people name a job.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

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
