//! A job's attempts, from `sacct`.

use azburst_model::{END_STATES, GateNote, JobId, JobLabel};
use azburst_policy::{Config, CoreMinutes, Period};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::command::{cell, expand_hostlist, joined, rows, time};
use crate::reused_id::{of_the_latest_job, of_the_latest_jobs};
use crate::{Slurm, SlurmError};

/// One row of the accounts. A requeued job has one for each time that it was given nodes.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct AttemptRecord {
    /// The job's own number. With `submitted`, which a requeue resets, it names the attempt.
    pub id: JobId,
    /// As Slurm prints it, which for an array's waiting tasks is like `12_[3-9]`.
    pub job: String,
    pub name: String,
    pub user: String,
    pub uid: u32,
    pub account: String,
    pub partitions: Vec<String>,
    /// One word: `CANCELLED by 1001` is `CANCELLED`.
    pub state: String,
    /// The script's exit status and the signal that ended it: `0:0`.
    pub exit_code: String,
    /// A hostlist, or `None` if it never had a node.
    pub nodes: Option<String>,
    pub cores: u32,
    pub submitted: Option<Timestamp>,
    pub started: Option<Timestamp>,
    pub ended: Option<Timestamp>,
    /// Without its waits for files. `None` if nothing of it started, whatever its Elapsed.
    pub seconds_run: Option<u64>,
    /// What `seconds_run` would be if its script had started.
    #[serde(skip)]
    pub seconds_if_started: Option<u64>,
    /// Its own time limit, without what the gate added for its waits.
    #[serde(skip)]
    pub limit: Option<Period>,
    pub working_directory: String,
    pub admin_comment: String,
    /// It was submitted with `--no-pull`.
    #[serde(skip)]
    pub results_stay: bool,
}

impl AttemptRecord {
    /// With the queue that its nodes belong to, where Slurm has left that out.
    pub fn filled_in(mut self, config: &Config) -> Self {
        let nodes = self.nodes.as_deref().filter(|_| self.is_sketchy());
        let nodes = expand_hostlist(nodes.unwrap_or_default()).unwrap_or_default();
        if let Some((name, _)) = nodes.first().and_then(|node| config.queue_of(node)) {
            self.partitions = vec![name.to_string()];
        }
        self
    }

    pub fn ran(&self) -> Option<Period> {
        self.seconds_run.map(Period::from_seconds)
    }

    /// Before the queue's weight. Slurm takes a while to end a job at its limit, and that is free.
    pub fn usage(&self) -> CoreMinutes {
        let within_limit = |ran| self.limit.map_or(ran, |limit| limit.min(ran));
        CoreMinutes::for_attempt(self.cores, self.ran().map(within_limit))
    }

    /// In 22.05 a short job's end can reach the accounts some seconds before its start, which has
    /// its partition, name and folder. If the job is requeued meanwhile, they never come.
    pub fn is_sketchy(&self) -> bool {
        self.partitions.iter().all(String::is_empty)
    }

    /// The array or heterogeneous job that it is part of, or else its own id.
    pub fn whole(&self) -> JobId {
        let first = self.job.split(['_', '+']).next();
        first.and_then(|id| id.parse().ok()).unwrap_or(self.id)
    }
}

#[derive(Clone, Copy, Debug)]
pub enum AttemptFilter<'a> {
    /// Of the latest job that has had this id.
    Job(JobLabel),
    /// Of the latest job that has had each.
    Ids(&'a [JobId]),
    /// Of every job that has ever had one of them.
    EverWithIds(&'a [JobId]),
    /// Everybody's, that ended between these two ages.
    Ended {
        partitions: &'a [&'a str],
        oldest: Period,
        newest: Period,
    },
    /// One user's, that waited or ran in this last stretch of time.
    Recent {
        partitions: &'a [&'a str],
        uid: u32,
        within: Period,
    },
}

const FIELDS: [&str; 18] = [
    "JobID",
    "JobIDRaw",
    "UID",
    "JobName",
    "User",
    "Account",
    "Partition",
    "State",
    "ExitCode",
    "NodeList",
    "AllocCPUS",
    "Submit",
    "Start",
    "End",
    "ElapsedRaw",
    "WorkDir",
    "AdminComment",
    "TimelimitRaw",
];

impl Slurm {
    /// Oldest first for each task or component. Empty for a job that the accounts do not have yet.
    pub fn attempts(&self, filter: AttemptFilter) -> Result<Vec<AttemptRecord>, SlurmError> {
        let ago = |option: &str, age: Period| format!("--{option}=now-{}seconds", age.seconds());
        let among = |partitions: &[&str]| format!("--partition={}", partitions.join(","));
        let selection = match filter {
            AttemptFilter::Ids([])
            | AttemptFilter::EverWithIds([])
            | AttemptFilter::Ended { partitions: [], .. }
            | AttemptFilter::Recent { partitions: [], .. } => return Ok(Vec::new()),
            AttemptFilter::Job(job) => vec![format!("--jobs={job}")],
            AttemptFilter::Ids(ids) | AttemptFilter::EverWithIds(ids) => {
                vec![format!("--jobs={}", joined(ids))]
            }
            AttemptFilter::Ended {
                partitions,
                oldest,
                newest,
            } => vec![
                "--allusers".into(),
                format!("--state={},REQUEUED,RESIZING", END_STATES.join(",")),
                among(partitions),
                ago("starttime", oldest),
                ago("endtime", newest),
            ],
            AttemptFilter::Recent {
                partitions,
                uid,
                within,
            } => vec![
                crate::users::option(&[uid]),
                among(partitions),
                ago("starttime", within),
            ],
        };
        let mark = format!("|{:x}|", fastrand::u64(..));
        let layout = vec![
            "--noheader".into(),
            "--parsable".into(),
            "--duplicates".into(),
            format!("--delimiter={mark}"),
            format!("--format={}", FIELDS.join(",")),
        ];
        let attempts = parse(&self.run("sacct", &[layout, selection].concat())?, &mark)?;
        Ok(match filter {
            AttemptFilter::Job(_) => of_the_latest_job(attempts, &[]),
            AttemptFilter::Ids(ids) => of_the_latest_jobs(attempts, ids),
            _ => attempts,
        })
    }

    /// The names of a job's output and error files, with their patterns. It fails before Slurm 24.05.
    pub fn recorded_output(&self, job: JobId) -> Result<[String; 2], SlurmError> {
        let mark = format!("|{:x}|", fastrand::u64(..));
        let arguments = [
            "--noheader",
            "--parsable",
            "--allocations",
            "--format=JobIDRaw,StdOut,StdErr",
            &format!("--delimiter={mark}"),
            &format!("--jobs={job}"),
        ];
        let text = self.run("sacct", &arguments)?;
        // An array's id stands for all of its tasks.
        let own = rows::<3>("sacct", &text, &mark)?.into_iter();
        let own = own.rev().find(|[id, ..]| id.parse() == Ok(job));
        Ok(own.map_or_else(Default::default, |[_, files @ ..]| files.map(String::from)))
    }
}

fn parse(text: &str, mark: &str) -> Result<Vec<AttemptRecord>, SlurmError> {
    let mut attempts: Vec<AttemptRecord> = Vec::new();
    let (mut elapsed, mut ran, mut first_step) = (0, None, None);
    for row in rows::<{ FIELDS.len() }>("sacct", text, mark)? {
        let cell = |name| cell(&FIELDS, &row, name);
        let number = |name| {
            let number = cell(name).parse::<u32>();
            number.map_err(|_| SlurmError::unexpected("sacct", "a number", cell(name)))
        };
        // An attempt's steps follow it. It has none if it ended while its nodes were starting, and
        // its Elapsed is then that wait. The extern step is made without the user's script.
        if let Some((_, step)) = cell("JobID").split_once('.') {
            if let Some(attempt) = attempts.last_mut().filter(|_| step != "extern") {
                // Whoever runs steps in a job that waits for its files is not waiting.
                let (start, end) = (time(cell("Start")), time(cell("End")));
                if let Some((start, end)) = start.zip(end).filter(|_| step != "batch") {
                    let span = end
                        .duration_since(*first_step.get_or_insert(start))
                        .as_secs();
                    ran = ran.max(Some(u64::try_from(span).unwrap_or(0).min(elapsed)));
                }
                attempt.seconds_run = ran;
            }
            continue;
        }
        (elapsed, first_step) = (number("ElapsedRaw")?.into(), None);
        let (admin_comment, note) = GateNote::split(cell("AdminComment"));
        let note = note.unwrap_or_default();
        ran = note.seconds_run(time(cell("Submit")), elapsed);
        let nodes = Some(cell("NodeList")).filter(|list| !matches!(*list, "" | "None assigned"));
        let limit = cell("TimelimitRaw")
            .parse()
            .ok()
            .filter(|minutes| *minutes > 0);
        attempts.push(AttemptRecord {
            id: JobId(number("JobIDRaw")?),
            uid: crate::users::uid("sacct", cell("UID")).unwrap_or(u32::MAX),
            job: cell("JobID").into(),
            name: cell("JobName").into(),
            user: cell("User").into(),
            account: cell("Account").into(),
            partitions: cell("Partition").split(',').map(String::from).collect(),
            state: cell("State").split(' ').next().unwrap_or_default().into(),
            exit_code: cell("ExitCode").into(),
            nodes: nodes.map(String::from),
            cores: number("AllocCPUS")?,
            submitted: time(cell("Submit")),
            started: time(cell("Start")),
            ended: time(cell("End")),
            seconds_run: None,
            seconds_if_started: ran,
            limit: limit.map(|minutes| Period::from_minutes(note.own_limit(minutes))),
            working_directory: cell("WorkDir").into(),
            admin_comment,
            results_stay: note.stays,
        });
    }
    Ok(attempts)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_attempt_with_a_step_has_run() {
        let text = "7|7|9|j|u|a|q|NODE_FAIL|1:0|q-1|2|5|10|250|240|/h||1|\n\
                    7|7|9|j|u|a|q|REQUEUED|0:0|q-2|2|250|300|361|61|/h||1|\n\
                    7.batch|7.batch||batch||a||CANCELLED|0:15|q-2|2|300|300|363|63||||\n\
                    7|7|9|j|u|a|q|CANCELLED by 1001|0:0|None assigned|0|361|None|400|0|/h||1|\n";
        let attempts = parse(text, "|").unwrap();
        let ran: Vec<_> = attempts.iter().map(|a| a.seconds_run).collect();
        assert_eq!(ran, [None, Some(61), None]);
        // Two cores for 61 s, with a limit of a minute.
        assert_eq!(attempts[1].usage().count(), 2);
        let last = &attempts[2];
        assert_eq!(last.state, "CANCELLED");
        assert_eq!((&last.nodes, last.started), (&None, None));
    }
}
