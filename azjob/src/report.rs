//! The report on a job. Its fields are the keys of `--json`, to which later versions only add.

use std::collections::BTreeMap;
use std::path::Path;

use azburst_policy::pushes::PushLog;
use azburst_policy::user_home::UserHome;
use azburst_policy::{Config, CoreMinutes, Period};
use azburst_slurm::AttemptRecord;
use jiff::Timestamp;
use nix::unistd::Uid;
use serde::Serialize;

use crate::history::History;
use crate::pushes::{self, Push};
use crate::waiting;

/// States of a job that is not over, in the order in which they speak for a whole array.
const UNDER_WAY: [&str; 5] = [
    "RUNNING",
    "CONFIGURING",
    "COMPLETING",
    "SUSPENDED",
    "PENDING",
];

#[derive(Debug, Default, Serialize)]
pub struct Report {
    pub version: u32,
    pub job: String,
    pub name: String,
    pub state: String,
    /// As Slurm writes it, `0:0`, once the job is over.
    pub exit_code: Option<String>,
    /// How many tasks or components are in each state, if there are several.
    pub parts: BTreeMap<String, usize>,
    pub queue: String,
    pub account: String,
    /// False for a job that runs, or can only run, at the site.
    pub in_azure: bool,
    /// The node or nodes of the last attempt.
    pub machine: Option<String>,
    /// How long the last attempt's script ran. For an array, the sum over its tasks.
    pub elapsed_seconds: Option<u64>,
    /// For all attempts.
    pub core_minutes: Option<CoreMinutes>,
    pub credit_left: Option<CoreMinutes>,
    pub attempts: Vec<Attempt>,
    /// Why it has not started.
    pub waiting: Option<String>,
    /// What burstd says went wrong with a machine.
    pub machine_trouble: Option<String>,
    pub push: Option<Push>,
    pub working_directory: String,
    /// The command that fetches the results.
    pub pull: Option<String>,
    pub warnings: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct Attempt {
    pub job: String,
    pub state: String,
    pub machine: String,
    pub cores: u32,
    /// `None` if its script never started.
    pub started: Option<Timestamp>,
    pub elapsed_seconds: u64,
    pub core_minutes: CoreMinutes,
}

impl Attempt {
    fn new(config: &Config, record: &AttemptRecord) -> Option<Self> {
        let charged = record
            .ran()
            .filter(|_| is_azure(config, &record.partitions));
        Some(Self {
            job: record.job.clone(),
            state: record.state.clone(),
            machine: record.nodes.clone()?,
            cores: record.cores,
            started: record.ran().and(record.started),
            elapsed_seconds: record.ran().map_or(0, Period::seconds),
            core_minutes: CoreMinutes::for_attempt(record.cores, charged),
        })
    }
}

impl Report {
    pub fn new(config: &Config, history: &History) -> Self {
        let mut report = Self {
            version: 1,
            job: history.job.to_string(),
            warnings: history.gaps.clone(),
            ..Self::default()
        };
        report.add_identity(config, history);
        report.add_state(history);
        report.add_attempts(config, history);

        let home = UserHome::of_current_user().ok();
        let home = home.filter(|home| is_owner(home, history));
        let log = home.as_ref().map(|home| PushLog::of(&home.path));
        if matches!(report.state.as_str(), "PENDING" | "CONFIGURING") {
            report.waiting = waiting::why(config, &history.listed, log.as_ref());
        }
        let directory = Path::new(&report.working_directory);
        let folder = home.and_then(|home| home.folder_of_job(config, directory));
        if let (true, Some(folder), Some(log)) = (report.in_azure, folder, log) {
            let started = report.attempts.iter().filter_map(|a| a.started).max();
            report.push = pushes::seen_by_job(&log, &folder, submitted(history), started);
            report.pull = started.and_then(|_| pull_command(&folder));
        }
        report
    }

    fn add_identity(&mut self, config: &Config, history: &History) {
        let recorded = history.records().last().map(|r| {
            [&r.name, &r.account, &r.working_directory, &r.admin_comment].map(String::clone)
        });
        let listed = history.listed.first().map(|j| {
            [&j.name, &j.account, &j.working_directory, &j.admin_comment].map(String::clone)
        });
        let admin_comment;
        [
            self.name,
            self.account,
            self.working_directory,
            admin_comment,
        ] = listed.or(recorded).unwrap_or_default();
        let trouble = admin_comment.split_once("azburst: ");
        self.machine_trouble = trouble.map(|(_, cause)| cause.into());

        let mut partitions: Vec<String> = match history.listed.as_slice() {
            [] => history
                .records()
                .iter()
                .flat_map(|r| r.partitions.clone())
                .collect(),
            listed => listed
                .iter()
                .flat_map(|job| job.partitions.clone())
                .collect(),
        };
        partitions.sort();
        partitions.dedup();
        self.in_azure = is_azure(config, &partitions);
        self.queue = partitions.join(",");
    }

    fn add_state(&mut self, history: &History) {
        let states = history.states();
        let under_way = UNDER_WAY
            .into_iter()
            .find(|state| states.values().any(|s| s == state));
        let worst = states
            .iter()
            .min_by_key(|(_, state)| **state == "COMPLETED");
        self.state = under_way
            .or(worst.map(|(_, state)| *state))
            .unwrap_or("PENDING")
            .into();
        if let (None, Some((label, _))) = (under_way, worst) {
            let record = history
                .records()
                .iter()
                .rfind(|record| record.job == *label);
            let record = record.filter(|record| record.ended.is_some());
            self.exit_code = record.map(|record| record.exit_code.clone());
        }
        if states.len() > 1 {
            for state in states.into_values() {
                *self.parts.entry(state.into()).or_default() += 1;
            }
        }
    }

    fn add_attempts(&mut self, config: &Config, history: &History) {
        let records = history.records().iter();
        self.attempts = records
            .filter_map(|record| Attempt::new(config, record))
            .collect();
        let listed = history
            .listed
            .iter()
            .map(|job| &job.nodes)
            .find(|n| !n.is_empty());
        self.machine = listed
            .or(self.attempts.last().map(|last| &last.machine))
            .cloned();
        if history.records.is_some() {
            let attempts = self.attempts.iter();
            let last: BTreeMap<_, _> = attempts.map(|a| (&a.job, a.elapsed_seconds)).collect();
            self.elapsed_seconds = Some(last.values().sum());
            self.core_minutes = Some(self.attempts.iter().map(|a| a.core_minutes).sum());
        }
    }
}

fn is_azure(config: &Config, partitions: &[String]) -> bool {
    partitions
        .iter()
        .any(|name| config.queues.contains_key(name.as_str()))
}

fn is_owner(home: &UserHome, history: &History) -> bool {
    match history.listed.first() {
        Some(job) => job.uid == Uid::current().as_raw(),
        None => history
            .records()
            .iter()
            .all(|record| record.user == home.user),
    }
}

/// A requeue resets the time that slurmctld gives.
fn submitted(history: &History) -> Option<Timestamp> {
    let recorded = history
        .records()
        .iter()
        .filter_map(|record| record.submitted);
    recorded
        .chain(history.listed.iter().filter_map(|job| job.submitted))
        .min()
}

/// It can be pasted into a shell, whatever the folder is called.
fn pull_command(folder: &Path) -> Option<String> {
    let folder = folder.to_str()?;
    let argument = match folder.chars().next() {
        None => "~".into(),
        Some('-' | '~' | '.') => format!("~/{}", shlex::try_quote(folder).ok()?),
        Some(_) => shlex::try_quote(folder).ok()?.into_owned(),
    };
    Some(format!("azsync pull {argument}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_pull_line_keeps_a_folders_name_as_text() {
        let line = |folder| pull_command(Path::new(folder)).unwrap();
        assert_eq!(line("runs/a"), "azsync pull runs/a");
        assert_eq!(line("my run; $(x)"), "azsync pull 'my run; $(x)'");
        assert_eq!(line("--force"), "azsync pull ~/--force");
        assert_eq!(line(""), "azsync pull ~");
    }
}
