//! A job's attempts, from `sacct`.

use azburst_policy::Period;
use jiff::Timestamp;

use crate::command::rows;
use crate::listing::time;
use crate::{JobLabel, Slurm, SlurmError};

/// One row of the accounts. A requeued job has one for each time that it was given nodes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AttemptRecord {
    /// As Slurm prints it, which for an array's waiting tasks is like `12_[3-9]`.
    pub job: String,
    pub name: String,
    pub user: String,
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
    /// How long it ran. `None` if nothing of it started, whatever Slurm gives as its Elapsed.
    pub ran: Option<Period>,
    pub working_directory: String,
    pub admin_comment: String,
}

const FIELDS: [&str; 15] = [
    "JobID",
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
];

impl Slurm {
    /// Oldest first for each task or component. Empty for a job that the accounts do not have yet.
    pub fn attempts(&self, job: JobLabel) -> Result<Vec<AttemptRecord>, SlurmError> {
        let mark = format!("|{:x}|", fastrand::u64(..));
        let arguments = [
            "--noheader".into(),
            "--parsable".into(),
            "--duplicates".into(),
            format!("--delimiter={mark}"),
            format!("--format={}", FIELDS.join(",")),
            format!("--jobs={job}"),
        ];
        parse(&self.run("sacct", &arguments)?, &mark)
    }
}

fn parse(text: &str, mark: &str) -> Result<Vec<AttemptRecord>, SlurmError> {
    let mut attempts: Vec<AttemptRecord> = Vec::new();
    let mut elapsed = Period::default();
    for row in rows::<{ FIELDS.len() }>("sacct", text, mark)? {
        let cell = |name| {
            FIELDS
                .iter()
                .position(|field| *field == name)
                .map_or("", |at| row[at])
        };
        let number = |name| {
            let number = cell(name).parse::<u32>();
            number.map_err(|_| SlurmError::unexpected("sacct", "a number", cell(name)))
        };
        // An attempt's steps follow it. It has none if it ended while its nodes were starting, and
        // its Elapsed is then that wait. The extern step is made without the user's script.
        if let Some((_, step)) = cell("JobID").split_once('.') {
            if let Some(attempt) = attempts.last_mut().filter(|_| step != "extern") {
                attempt.ran = Some(elapsed);
            }
            continue;
        }
        elapsed = Period::from_seconds(number("ElapsedRaw")?.into());
        let nodes = Some(cell("NodeList")).filter(|list| !matches!(*list, "" | "None assigned"));
        attempts.push(AttemptRecord {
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
            ran: None,
            working_directory: cell("WorkDir").into(),
            admin_comment: cell("AdminComment").into(),
        });
    }
    Ok(attempts)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_attempt_with_a_step_has_run() {
        let text = "7|j|u|a|q|NODE_FAIL|1:0|q-1|2|5|10|250|240|/h||\n\
                    7|j|u|a|q|REQUEUED|0:0|q-2|2|250|300|361|61|/h||\n\
                    7.batch|batch||a||CANCELLED|0:15|q-2|2|300|300|363|63|||\n\
                    7|j|u|a|q|CANCELLED by 1001|0:0|None assigned|0|361|None|400|0|/h||\n";
        let attempts = parse(text, "|").unwrap();
        let ran: Vec<_> = attempts
            .iter()
            .map(|a| a.ran.map(Period::seconds))
            .collect();
        assert_eq!(ran, [None, Some(61), None]);
        let last = &attempts[2];
        assert_eq!(last.state, "CANCELLED");
        assert_eq!((&last.nodes, last.started), (&None, None));
    }
}
