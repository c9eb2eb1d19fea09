//! Some of an array's tasks, as `squeue` prints them and `scontrol` takes them.

use std::fmt;
use std::str::FromStr;

use crate::{JobId, JobLabel};

/// Runs of consecutive tasks, first and last, in order.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Tasks(Vec<(u32, u32)>);

impl Tasks {
    pub fn count(&self) -> u64 {
        let lengths = self.0.iter().map(|(first, last)| last - first);
        lengths.map(|length| u64::from(length) + 1).sum()
    }

    pub fn lowest(&self) -> Option<u32> {
        self.0.first().map(|(first, _)| *first)
    }

    /// The lowest `count` of them.
    pub fn first(&self, mut count: u32) -> Self {
        let mut runs = Vec::new();
        for &(first, last) in &self.0 {
            let Some(more) = count.checked_sub(1) else {
                break;
            };
            let last = last.min(first.saturating_add(more));
            count = more - (last - first);
            runs.push((first, last));
        }
        Self(runs)
    }
}

impl FromStr for Tasks {
    type Err = std::num::ParseIntError;

    /// `7`, `1-9:2` or `1,5-8%4`.
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let list = text.split_once('%').map_or(text, |(list, _throttle)| list);
        let mut runs = Vec::new();
        for item in list.split(',') {
            let (range, step) = item.split_once(':').unwrap_or((item, "1"));
            let (first, last) = range.split_once('-').unwrap_or((range, range));
            let (first, last): (u32, u32) = (first.parse()?, last.parse()?);
            match step.parse::<usize>()? {
                0 | 1 => runs.push((first, last.max(first))),
                step => runs.extend((first..=last).step_by(step).map(|task| (task, task))),
            }
        }
        Ok(Self(runs))
    }
}

/// A job, or some tasks of an array. An array's bare id would mean its running tasks too.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Selection {
    pub job: JobId,
    pub tasks: Option<Tasks>,
}

/// What stands for jobs in a command.
pub trait JobNames {
    /// As `scontrol` reads it, in pieces that each fit into an argument.
    fn words(&self) -> Vec<String>;
}

impl JobNames for JobLabel {
    fn words(&self) -> Vec<String> {
        vec![self.to_string()]
    }
}

impl JobNames for Selection {
    fn words(&self) -> Vec<String> {
        let Some(Tasks(runs)) = &self.tasks else {
            return vec![self.job.to_string()];
        };
        let word = |runs: &[(u32, u32)]| match runs {
            [(first, last)] if first == last => format!("{}_{first}", self.job),
            _ => {
                let runs = runs.iter().map(|(first, last)| format!("{first}-{last}"));
                format!("{}_[{}]", self.job, Vec::from_iter(runs).join(","))
            }
        };
        runs.chunks(2000).map(word).collect()
    }
}

impl fmt::Display for Selection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.tasks {
            Some(tasks) if tasks.0.len() > 3 => write!(f, "{} ({} tasks)", self.job, tasks.count()),
            _ => f.write_str(&self.words().concat()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_tasks_are_found_across_runs_and_steps() {
        let first = |text: &str, count| {
            let tasks = Some(text.parse::<Tasks>().unwrap().first(count));
            let job = JobId(12);
            Selection { job, tasks }.words().concat()
        };
        assert_eq!(first("1,5-100%4", 3), "12_[1-1,5-6]");
        assert_eq!(first("1-9:2", 2), "12_[1-1,3-3]");
        assert_eq!(first("7", 5), "12_7");
        assert_eq!("0-99,200".parse::<Tasks>().unwrap().count(), 101);
    }
}
