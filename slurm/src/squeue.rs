//! Jobs that are waiting, running or have lately ended, from `squeue`.

use std::collections::{BTreeSet, HashMap};

use azburst_model::{GateNote, Job, JobId, JobLabel};
use azburst_policy::{Period, SlurmRelease};

use crate::command::{cell, joined, node_names, time};
use crate::{Slurm, SlurmError, users};

#[derive(Clone, Copy, Debug)]
pub enum JobFilter<'a> {
    /// Everybody's jobs that have not ended.
    All,
    /// Those of the caller.
    Mine,
    /// Those of these users.
    Users(&'a [u32]),
    Pending,
    /// These jobs, with their tasks and components. Like those below, for as long as slurmctld
    /// remembers them, which is a few minutes after their end.
    Jobs(&'a [JobLabel]),
    /// The caller's jobs of this name.
    Named(&'a str),
    Partitions(&'a [&'a str]),
}

/// So many ids fit into one argument.
const IDS_AT_ONCE: usize = 10_000;

impl Slurm {
    pub fn jobs(&self, filter: JobFilter) -> Result<Vec<Job>, SlurmError> {
        let mut jobs = self.rows(filter)?;
        self.separate_tasks(
            &mut jobs,
            matches!(filter, JobFilter::All | JobFilter::Pending),
        )?;
        Ok(jobs)
    }

    /// An array's waiting tasks share one record, until one of them is released, changed or requeued
    /// apart from the rest. `squeue` then prints it in the array's row all the same, with the array's
    /// priority and comments. `--array` stops that, but at the price of a whole row for every task, so
    /// it is used only to find the ids of such tasks.
    ///
    /// Among the whole site's jobs, it is used only for a row whose tasks wait for different reasons.
    fn separate_tasks(&self, jobs: &mut Vec<Job>, is_whole_site: bool) -> Result<(), SlurmError> {
        let is_merged = |job: &&Job| {
            job.tasks.as_ref().is_some_and(|tasks| tasks.count() > 1)
                && (!is_whole_site || job.reason.contains(','))
        };
        let arrays = Vec::from_iter(jobs.iter().filter(is_merged).map(|job| job.id));
        let mut own_ids = BTreeSet::new();
        for some in arrays.chunks(IDS_AT_ONCE) {
            let fixed = [
                "--noheader",
                "--all",
                "--array",
                "--states=PENDING",
                "--format=%A",
            ];
            let which = format!("--jobs={}", joined(some));
            let text = unless_gone(self.run("squeue", &[&fixed[..], &[&which]].concat()))?;
            own_ids.extend(
                text.lines()
                    .filter_map(|id| id.trim().parse::<JobId>().ok()),
            );
        }
        jobs.iter().for_each(|job| _ = own_ids.remove(&job.id));

        let own_ids = Vec::from_iter(own_ids.into_iter().map(JobLabel::Whole));
        let mut apart: HashMap<JobId, Vec<Job>> = HashMap::new();
        for job in self.rows(JobFilter::Jobs(&own_ids))? {
            apart.entry(job.array()).or_default().push(job);
        }
        let mut separated = Vec::new();
        for array in jobs.iter_mut() {
            if let (Some(own), Some(tasks)) = (apart.remove(&array.id), &mut array.tasks) {
                // One that has moved to another partition was not in the row, and may not be wanted.
                let own = own
                    .into_iter()
                    .filter(|job| job.partitions == array.partitions);
                let own = Vec::from_iter(own);
                let numbers = own.iter().filter_map(|job| job.tasks.as_ref()?.lowest());
                *tasks = tasks.without(&numbers.collect());
                separated.extend(own);
            }
        }
        jobs.retain(|job| job.tasks.as_ref().is_none_or(|tasks| tasks.count() > 0));
        jobs.extend(separated);
        Ok(())
    }

    fn rows(&self, filter: JobFilter) -> Result<Vec<Job>, SlurmError> {
        let ended_too = || "--states=all".into();
        let arguments = match filter {
            JobFilter::Users([]) | JobFilter::Jobs([]) | JobFilter::Partitions([]) => {
                return Ok(Vec::new());
            }
            JobFilter::All => Vec::new(),
            JobFilter::Mine => vec![users::own_option()],
            JobFilter::Users(uids) => vec![users::option(uids)],
            JobFilter::Pending => vec!["--states=PENDING".into()],
            JobFilter::Jobs(jobs) if jobs.len() > IDS_AT_ONCE => {
                let parts = jobs
                    .chunks(IDS_AT_ONCE)
                    .map(|some| self.rows(JobFilter::Jobs(some)));
                return Ok(parts.collect::<Result<Vec<_>, _>>()?.concat());
            }
            JobFilter::Jobs(jobs) => vec![format!("--jobs={}", joined(jobs)), ended_too()],
            JobFilter::Named(name) => {
                vec![users::own_option(), format!("--name={name}"), ended_too()]
            }
            JobFilter::Partitions(names) => {
                vec![format!("--partition={}", joined(names)), ended_too()]
            }
        };
        let (column, whole) = exclusive_column(self.release);
        let fields = FIELDS.map(|field| if field == "Exclusive" { column } else { field });
        unless_gone(self.table("squeue", &arguments, fields, |row| parse(row, whole)))
    }
}

/// `squeue` fails when it is asked for one job alone, and slurmctld has forgotten that.
fn unless_gone<T: Default>(result: Result<T, SlurmError>) -> Result<T, SlurmError> {
    match result {
        Err(SlurmError::Failed { message, .. }) if message.contains("Invalid job id") => {
            Ok(T::default())
        }
        other => other,
    }
}

#[rustfmt::skip]
const FIELDS: [&str; 31] = [
    "JobID", "ArrayJobID", "ArrayTaskID", "HetJobID", "HetJobOffset", "UserID", "UserName", "Account", "Name",
    "State", "Reason", "Partition", "NodeList", "BatchFlag", "NumCPUs", "NumNodes", "Exclusive", "TimeLimit",
    "SubmitTime", "EligibleTime", "StartTime", "Dependency", "PriorityLong", "Deadline", "Requeue", "RestartCnt",
    "StdOut", "StdErr", "WorkDir", "Comment", "admin_comment",
];

/// The column that tells a job which takes whole machines, and what it says of one. From 26.05,
/// OverSubscribe is `NO` for an ordinary job too.
fn exclusive_column(release: Option<SlurmRelease>) -> (&'static str, &'static [&'static str]) {
    match release.map(|release| release >= SlurmRelease::new(26, 5)) {
        Some(true) => ("Exclusive", &["NODE", "TOPO"]),
        Some(false) => ("OverSubscribe", &["NO"]),
        None => ("OverSubscribe", &[]),
    }
}

/// Nothing odd in one job's request may keep the others from being read.
fn parse(row: [&str; FIELDS.len()], whole: &[&str]) -> Result<Job, SlurmError> {
    let cell = |name| cell(&FIELDS, &row, name);
    let number = |name| cell(name).trim().parse::<u32>().ok();
    // A waiting job's count can be a range.
    let least = |name| {
        cell(name)
            .split('-')
            .next()
            .and_then(|n| n.trim().parse().ok())
            .unwrap_or(1)
    };
    let needed =
        |name| number(name).ok_or_else(|| SlurmError::unexpected("squeue", "a number", cell(name)));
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
    Ok(Job {
        id: JobId(needed("JobID")?),
        label,
        tasks: cell("ArrayTaskID").parse().ok(),
        uid: users::uid("squeue", cell("UserID"))?,
        user: cell("UserName").into(),
        account: cell("Account").to_lowercase(),
        name: cell("Name").into(),
        state: cell("State").into(),
        reason: cell("Reason").into(),
        partitions: cell("Partition").split(',').map(String::from).collect(),
        nodes: node_names(cell("NodeList"))?,
        node_list: cell("NodeList").into(),
        batch: needed("BatchFlag")? != 0,
        cores: least("NumCPUs"),
        machines: least("NumNodes"),
        exclusive: whole.contains(&cell("Exclusive")),
        time_limit: time_limit(cell("TimeLimit")),
        submitted: time(cell("SubmitTime")),
        eligible: time(cell("EligibleTime")),
        started: time(cell("StartTime")),
        dependency: cell("Dependency").into(),
        held: number("PriorityLong") == Some(0),
        has_deadline: time(cell("Deadline")).is_some(),
        may_requeue: number("Requeue") != Some(0),
        has_restarted: number("RestartCnt") > Some(gate_note.map_or(0, |note| note.returns)),
        output: cell("StdOut").into(),
        error: cell("StdErr").into(),
        working_directory: cell("WorkDir").into(),
        comment: cell("Comment").into(),
        admin_comment,
        gate_note,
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
