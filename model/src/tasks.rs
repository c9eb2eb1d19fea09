//! Some of an array's tasks, as `squeue` prints them and `scontrol` takes them.

use std::collections::BTreeSet;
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

    pub fn without(&self, others: &BTreeSet<u32>) -> Self {
        let mut runs = Vec::new();
        for &(mut first, last) in &self.0 {
            for &other in others.range(first..=last) {
                runs.extend((other > first).then(|| (first, other - 1)));
                first = other + 1;
            }
            runs.extend((first <= last).then_some((first, last)));
        }
        Self(runs)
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
pub enum Selection {
    One(JobLabel),
    Tasks(JobId, Tasks),
}

impl Selection {
    pub fn job(&self) -> JobId {
        match self {
            Self::One(label) => label.job(),
            Self::Tasks(array, _) => *array,
        }
    }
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
        let (array, runs) = match self {
            Self::One(label) => return label.words(),
            Self::Tasks(array, Tasks(runs)) => (array, runs),
        };
        let word = |runs: &[(u32, u32)]| match runs {
            [(first, last)] if first == last => format!("{array}_{first}"),
            _ => {
                let runs = runs.iter().map(|(first, last)| format!("{first}-{last}"));
                format!("{array}_[{}]", Vec::from_iter(runs).join(","))
            }
        };
        runs.chunks(2000).map(word).collect()
    }
}

impl fmt::Display for Selection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tasks(array, tasks) if tasks.0.len() > 3 => {
                write!(f, "{array} ({} tasks)", tasks.count())
            }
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
            let tasks = text.parse::<Tasks>().unwrap().first(count);
            Selection::Tasks(JobId(12), tasks).words().concat()
        };
        assert_eq!(first("1,5-100%4", 3), "12_[1-1,5-6]");
        assert_eq!(first("1-9:2", 2), "12_[1-1,3-3]");
        assert_eq!(first("7", 5), "12_7");
        assert_eq!("0-99,200".parse::<Tasks>().unwrap().count(), 101);
    }

    #[test]
    fn tasks_are_taken_out_at_the_ends_and_in_the_middle_of_runs() {
        let tasks: Tasks = "0-9,20,30-31".parse().unwrap();
        let rest = tasks.without(&[0, 4, 5, 9, 15, 20].into());
        assert_eq!(rest, "1-3,6-8,30-31".parse().unwrap());
    }
}
