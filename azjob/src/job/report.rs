//! The report on a job. Its fields are the keys of `--json`, to which later versions only add.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::Result;
use azburst_model::{Job, JobLabel, JobState};
use azburst_mover::pushes::PushLog;
use azburst_policy::credit::{Credit, split_hold};
use azburst_policy::passwd::own_uid;
use azburst_policy::user_home::UserHome;
use azburst_policy::{Config, CoreMinutes, Dollars};
use jiff::{SignedDuration, Timestamp};
use serde::Serialize;

use super::attempts::Attempt;
use super::history::History;
use super::overflow::{self, Prospect};
use super::pushes::{self, Push};
use super::results::{self, Pull};
use super::{script, waiting};

/// States of a job that is not over, in the order in which they speak for a whole array.
const UNDER_WAY: [&str; 6] = [
    "RUNNING",
    "CONFIGURING",
    "COMPLETING",
    "SUSPENDED",
    "PENDING",
    "REQUEUED",
];

/// An attempt that the ledger lacks for longer than this ended before the ledger began.
const CHARGING_LAG: SignedDuration = SignedDuration::from_mins(15);

#[derive(Debug, Default, Serialize)]
pub struct Report {
    pub version: u32,
    pub job: String,
    pub name: String,
    pub state: String,
    /// As Slurm writes it, `0:0`, once the job is over.
    pub exit_code: Option<String>,
    /// How many tasks or components are in each state, if there are several.
    pub parts: BTreeMap<String, u64>,
    pub queue: String,
    pub account: String,
    /// False for a job that runs, or can only run, at the site.
    pub in_azure: bool,
    /// The node or nodes of the last attempt.
    pub machine: Option<String>,
    pub size: Option<String>,
    pub spot: bool,
    pub submitted: Option<Timestamp>,
    /// For its files, its turn and its machine. For an array, the longest wait of a task.
    pub waiting_seconds: Option<u64>,
    /// How long the last attempt's script ran. For an array, the sum over its tasks.
    pub elapsed_seconds: Option<u64>,
    /// For all attempts.
    pub core_minutes: Option<CoreMinutes>,
    pub dollars: Option<Dollars>,
    /// After this job's attempts that have ended.
    pub credit_left: Option<Credit>,
    pub attempts: Vec<Attempt>,
    /// Why it has not started.
    pub waiting: Option<String>,
    /// Where it may go if the site does not start it.
    pub overflow: Vec<Prospect>,
    /// What burstd says went wrong with a machine.
    pub machine_trouble: Option<String>,
    pub push: Option<Push>,
    pub working_directory: String,
    /// The file that its output goes to, if it has one and while Slurm has the path.
    pub output: Option<PathBuf>,
    /// The command that fetches the results.
    pub pull: Option<Pull>,
    /// The one that fetches the output, if that is outside the working directory.
    pub pull_output: Option<Pull>,
    pub warnings: Vec<String>,
    /// No part of it will run again by itself.
    #[serde(skip)]
    pub is_over: bool,
    /// It had no push, so its working directory and its output need not exist in Azure.
    #[serde(skip)]
    pub is_clean_up: bool,
    /// The part of it whose output `--tail` follows.
    #[serde(skip)]
    pub script: Option<Job>,
}

impl Report {
    pub fn of(config: &Config, job: JobLabel) -> Result<Self> {
        let history = History::read(config, job)?;
        let mut report = Self::summary(&history);
        let home = UserHome::of_current_user().ok();
        let home = home.filter(|_| is_owner(&history));
        let log = home.as_ref().map(|home| PushLog::of(&home.path));
        if matches!(report.state.as_str(), "PENDING" | "CONFIGURING" | "RUNNING") {
            report.waiting = waiting::why(config, &history, log.as_ref());
        }
        report.overflow = overflow::prospects(config, &history);
        report.output = results::output(&history);
        report.script = script::of(&history);
        if !report.in_azure {
            return Ok(report);
        }
        report.warnings.extend(history.credit_gap.clone());
        report.add_credit(&history, home.is_some());
        if report.state == "RUNNING" {
            report.add_true_size(config);
        }
        if let (Some(home), Some(log)) = (home, log) {
            report.add_files(config, &home, &log);
        }
        Ok(report)
    }

    /// The part of the report that needs no further call to Slurm or burstd.
    pub fn summary(history: &History) -> Self {
        let mut report = Self {
            version: 1,
            job: history.job.to_string(),
            warnings: history.gaps.clone(),
            is_clean_up: history.is_clean_up(),
            ..Self::default()
        };
        report.add_identity(history);
        report.add_state(history);
        report.add_attempts(history);
        report.add_waits(history);
        report
    }

    fn add_identity(&mut self, history: &History) {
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
        let (admin_comment, _) = split_hold(&admin_comment);
        let trouble = admin_comment.split_once("azburst: ");
        self.machine_trouble = trouble.map(|(_, cause)| {
            match cause.starts_with(azburst_plugin_protocol::gate::RESULTS_STAYED) {
                true => format!("{cause} They are safe in Azure."),
                false => cause.into(),
            }
        });

        let mut partitions: Vec<&String> = match history.listed.as_slice() {
            [] => (history.records().iter().flat_map(|r| &r.partitions)).collect(),
            listed => listed.iter().flat_map(|job| &job.partitions).collect(),
        };
        partitions.sort();
        partitions.dedup();
        self.in_azure = partitions.iter().any(|p| history.catalog.get(p).is_some());
        self.queue = Vec::from_iter(partitions.into_iter().map(String::as_str)).join(",");
    }

    fn add_state(&mut self, history: &History) {
        let states = history.states();
        for (state, count) in states.values() {
            *self.parts.entry((*state).into()).or_default() += count;
        }
        let under_way = UNDER_WAY.into_iter().find(|s| self.parts.contains_key(*s));
        let worst = states
            .iter()
            .min_by_key(|(_, (state, _))| *state == "COMPLETED");
        self.state = under_way
            .or(worst.map(|(_, (state, _))| *state))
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
        self.is_over = match history.controller_answers {
            true => history.listed.iter().all(|job| job.has_ended()),
            false => under_way.is_none(),
        };
        if self.parts.values().sum::<u64>() == 1 {
            self.parts.clear();
        }
    }

    fn add_attempts(&mut self, history: &History) {
        let records = history.records().iter();
        self.attempts = records.filter_map(|r| Attempt::new(history, r)).collect();
        let last = self.attempts.last();
        let mut listed = history.listed.iter().map(|job| &job.node_list);
        let listed = listed.find(|nodes| !nodes.is_empty());
        self.machine = listed.or(last.map(|last| &last.machine)).cloned();
        let queue = history.catalog.get(&self.queue).map(|entry| &entry.queue);
        (self.size, self.spot) = match (last, queue) {
            (Some(last), _) => (last.size.clone(), last.spot),
            (None, Some(queue)) => (Some(queue.size.to_string()), queue.spot),
            (None, None) => (None, false),
        };
        // Its queue may since have left the configuration.
        self.in_azure |= last.is_some_and(|last| last.in_ledger);
        if history.records.is_some() {
            let attempts = || self.attempts.iter();
            let last: BTreeMap<_, _> = attempts().map(|a| (&a.job, a.elapsed_seconds)).collect();
            self.elapsed_seconds = Some(last.values().sum());
            self.core_minutes = Some(attempts().map(|a| a.core_minutes).sum());
            let charged = attempts().filter(|a| a.core_minutes.count() > 0);
            self.dollars = charged.map(|attempt| attempt.dollars).sum();
        }
    }

    /// A requeue resets the time of submission, so each attempt's wait begins where the last ended.
    fn add_waits(&mut self, history: &History) {
        let recorded = history.records().iter().filter_map(|record| {
            let until = record.ran().and(record.started).or(record.ended)?;
            Some((record.job.clone(), record.submitted?, until))
        });
        let waiting = history.listed.iter();
        let waiting = waiting.filter(|job| job.is_pending() || job.state == JobState::Configuring);
        let waiting = waiting
            .filter_map(|job| Some((job.label.to_string(), job.submitted?, Timestamp::now())));
        let mut waits: BTreeMap<String, u64> = BTreeMap::new();
        for (part, from, until) in recorded.chain(waiting) {
            *waits.entry(part).or_default() +=
                until.duration_since(from).as_secs().max(0).unsigned_abs();
        }
        self.waiting_seconds = waits.into_values().max();
        let recorded = history.records().iter().map(|record| record.submitted);
        let listed = history.listed.iter().map(|job| job.submitted);
        self.submitted = recorded.chain(listed).flatten().min();
    }

    /// The ledger is a few seconds behind a job's end, and shows a user only their own rows.
    fn add_credit(&mut self, history: &History, is_owner: bool) {
        let lately = Timestamp::now() - CHARGING_LAG;
        let attempts = self.attempts.iter();
        let due = attempts.filter(|a| is_owner && !a.in_ledger && a.ended > Some(lately));
        let due: CoreMinutes = due.map(|attempt| attempt.core_minutes).sum();
        let balance = history
            .balances
            .as_ref()
            .and_then(|all| all.get(&self.account));
        self.credit_left = balance.map(|balance| balance.left.plus(-due.signed()));
    }

    /// Until the attempt is charged, only burstd's status tells a fallback size from the queue's.
    fn add_true_size(&mut self, config: &Config) {
        let queue = config.queues.get(self.queue.as_str());
        if queue.is_some_and(|queue| !queue.fallback_sizes.is_empty())
            && let Ok(status) = crate::burstd(config).and_then(|burstd| burstd.status())
        {
            let mut machines = status.into_machines();
            let ours = machines
                .find(|m| m.reason.is_none() && self.machine.as_deref() == Some(m.node.as_str()));
            self.size = ours.map(|machine| machine.size).or(self.size.take());
        }
    }

    fn add_files(&mut self, config: &Config, home: &UserHome, log: &PushLog) {
        let directory = Path::new(&self.working_directory);
        let place = |path: &Path| results::place(config, home, path);
        let Some(folder) = place(directory) else {
            return;
        };
        let started = self.attempts.iter().filter_map(|a| a.started).max();
        if !self.is_clean_up {
            self.push = pushes::seen_by_job(log, &folder, self.submitted, started);
        }
        // Without the accounts, a job that has had a machine may have results.
        if started.is_some()
            || (self.core_minutes.is_none() && self.machine.is_some() && self.waiting.is_none())
        {
            let pull = |path: &Path| Pull::new(config, &self.queue, path);
            let apart = self
                .output
                .as_ref()
                .filter(|file| !file.starts_with(directory));
            let apart = apart.and_then(|file| place(results::fixed_part(file)));
            (self.pull, self.pull_output) = (pull(&folder), apart.and_then(|path| pull(&path)));
        }
    }
}

fn is_owner(history: &History) -> bool {
    let listed = history.listed.iter().map(|job| job.uid);
    let mut owners = listed.chain(history.records().iter().map(|record| record.uid));
    owners.next() == Some(own_uid())
}
