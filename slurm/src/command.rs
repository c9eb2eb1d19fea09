//! Runs one of Slurm's commands with a deadline, and splits what it prints.

use std::ffi::OsStr;
use std::io::ErrorKind;
use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use azburst_policy::{NodeName, SlurmRelease};
use jiff::Timestamp;

use crate::child;
use crate::turns::Turns;

/// With no controller a command retries for 9 s, and a busy one may take MessageTimeout again.
const DEADLINE: Duration = Duration::from_secs(60);

/// Variables with which a user changes what these commands select or how they print it.
const PREFERENCES: [&str; 7] = [
    "SBATCH_",
    "SINFO_",
    "SQUEUE_",
    "SACCT_",
    "SCONTROL_",
    "SCANCEL_",
    "SLURM_CLUSTERS",
];

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum SlurmError {
    #[error("{program} failed: {message}")]
    Failed {
        program: &'static str,
        message: String,
    },
    #[error("{program} printed {text:?} where {expected} was expected")]
    Unexpected {
        program: &'static str,
        expected: &'static str,
        text: String,
    },
}

impl SlurmError {
    /// Whether a change to a list of jobs failed only for those that had ended, or come from `scrontab`.
    /// It was made to the rest.
    pub fn is_only_about_unchangeable_jobs(&self) -> bool {
        let causes = ["already finished", "Invalid job id", "modify scrontab"];
        let is_harmless = |line: &str| causes.iter().any(|cause| line.contains(cause));
        matches!(self, Self::Failed { message, .. } if !message.is_empty() && message.lines().all(is_harmless))
    }

    pub(crate) fn unexpected(program: &'static str, expected: &'static str, text: &str) -> Self {
        Self::Unexpected {
            program,
            expected,
            text: text.chars().take(200).collect(),
        }
    }
}

/// The site's Slurm commands.
#[derive(Clone, Debug)]
pub struct Slurm {
    bin_dir: PathBuf,
    deadline: Duration,
    turns: Option<Arc<Turns>>,
    pub(crate) release: Option<SlurmRelease>,
}

impl Slurm {
    pub fn new(bin_dir: impl Into<PathBuf>) -> Self {
        Self {
            bin_dir: bin_dir.into(),
            deadline: DEADLINE,
            turns: None,
            release: None,
        }
    }

    /// For a caller that a person is waiting on.
    pub fn with_deadline(self, deadline: Duration) -> Self {
        Self { deadline, ..self }
    }

    /// For a caller with many threads. A command's deadline counts from when its turn has come.
    pub fn with_at_most(self, at_once: usize) -> Self {
        let turns = Some(Arc::new(Turns::new(at_once)));
        Self { turns, ..self }
    }

    /// For a caller that must know which jobs take whole machines.
    pub fn with_release(self, release: SlurmRelease) -> Self {
        let release = Some(release);
        Self { release, ..self }
    }

    /// The release of the installed commands.
    pub fn release(&self) -> Result<SlurmRelease, SlurmError> {
        let text = self.run("sinfo", &["--version"])?;
        let version = text.split_whitespace().last().unwrap_or_default();
        version
            .parse()
            .map_err(|_| SlurmError::unexpected("sinfo", "a version", &text))
    }

    /// What the command printed. Times come as seconds since 1970.
    pub(crate) fn run(
        &self,
        program: &'static str,
        arguments: &[impl AsRef<OsStr>],
    ) -> Result<String, SlurmError> {
        let failed = |message: String| SlurmError::Failed { program, message };
        let path = self.bin_dir.join(program);
        let mut command = Command::new(&path);
        command
            .args(arguments)
            .env("SLURM_TIME_FORMAT", "%s")
            // Slurm turns even `now` into a time of day and back, which is an hour out in a zone
            // whose clocks are going back.
            .env("TZ", "UTC0")
            // Without it, a long list of an array's tasks is cut short.
            .env("SLURM_BITSTR_LEN", "0");
        for (name, _) in std::env::vars_os() {
            let text = name.to_string_lossy();
            if PREFERENCES.iter().any(|prefix| text.starts_with(prefix)) {
                command.env_remove(name);
            }
        }
        let _turn = self.turns.as_deref().map(Turns::take);
        let output = child::output(&mut command, self.deadline).map_err(|error| {
            failed(match error.kind() {
                ErrorKind::TimedOut => format!("no answer in {:?}", self.deadline),
                _ => format!("cannot run {}: {error}", path.display()),
            })
        })?;
        let [stdout, stderr] =
            [&output.stdout, &output.stderr].map(|it| String::from_utf8_lossy(it));
        match output.status.success() {
            true => Ok(stdout.into()),
            false => Err(failed(format!("{stderr} {stdout}").trim().to_owned())),
        }
    }

    /// Runs `sinfo` or `squeue` for these `--Format` fields, and parses each row.
    ///
    /// Users' text may hold any character, newlines too, so each field ends in a mark that nobody
    /// could have known in advance.
    pub(crate) fn table<T, const N: usize>(
        &self,
        program: &'static str,
        arguments: &[String],
        fields: [&str; N],
        parse: impl Fn([&str; N]) -> Result<T, SlurmError>,
    ) -> Result<Vec<T>, SlurmError> {
        let mark = format!("|{:x}|", fastrand::u64(..));
        let format = fields.map(|field| format!("{field}:{mark}")).join(",");
        let fixed = ["--noheader", "--all", "--Format", &format].map(String::from);
        let text = self.run(program, &[&fixed, arguments].concat())?;
        rows(program, &text, &mark)?
            .into_iter()
            .map(parse)
            .collect()
    }
}

pub(crate) fn rows<'a, const N: usize>(
    program: &'static str,
    text: &'a str,
    mark: &str,
) -> Result<Vec<[&'a str; N]>, SlurmError> {
    let cells: Vec<&str> = text.split(mark).collect();
    match cells.as_chunks::<N>() {
        (rows, [end]) if end.trim().is_empty() => Ok(rows
            .iter()
            .map(|row| {
                let mut row = row.map(|cell| if cell == "(null)" { "" } else { cell });
                row[0] = row[0].trim();
                row
            })
            .collect()),
        _ => Err(SlurmError::unexpected(program, "whole rows", text)),
    }
}

/// A time as the commands are asked to print it. `None`, `Unknown` and `N/A` are no time.
pub(crate) fn time(text: &str) -> Option<Timestamp> {
    Timestamp::from_second(text.parse().ok()?).ok()
}

pub(crate) fn joined(items: &[impl ToString]) -> String {
    Vec::from_iter(items.iter().map(ToString::to_string)).join(",")
}

/// The names in a hostlist such as `eus-test-[1-2],n7`.
pub fn expand_hostlist(list: &str) -> Result<Vec<String>, SlurmError> {
    if list.is_empty() {
        return Ok(Vec::new());
    }
    hostlist_parser::parse(list).map_err(|_| SlurmError::unexpected("Slurm", "a hostlist", list))
}

/// A name that is not a [`NodeName`] is none of ours, and is left out.
pub(crate) fn node_names(list: &str) -> Result<Vec<NodeName>, SlurmError> {
    let names = expand_hostlist(list)?.into_iter();
    Ok(names.filter_map(|name| name.try_into().ok()).collect())
}

/// The cell of a row that is under the field with this name.
pub(crate) fn cell<'a>(fields: &[&str], row: &[&'a str], name: &str) -> &'a str {
    let at = fields.iter().position(|field| *field == name);
    at.map_or("", |at| row[at])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_users_text_cannot_make_a_row_of_its_own() {
        let text = "1|m|a|b\n2|c|m|\n3|m|(null)|m|\n";
        let rows = rows::<2>("squeue", text, "|m|").unwrap();
        assert_eq!(rows, [["1", "a|b\n2|c"], ["3", ""]]);
    }

    #[test]
    fn a_change_that_never_reached_slurmctld_is_not_taken_for_one_that_met_an_ended_job() {
        let is_harmless = |message: &str| {
            let (program, message) = ("scontrol", message.into());
            SlurmError::Failed { program, message }.is_only_about_unchangeable_jobs()
        };
        assert!(is_harmless(
            "7_2: Job has already finished\nInvalid job id specified for job 9\nCannot modify scrontab jobs through scontrol for job 3"
        ));
        assert!(!is_harmless(
            "Job has already finished for job 7\nSocket timed out on send/recv operation for job 8"
        ));
        assert!(!is_harmless(""));
    }

    #[test]
    fn a_listing_that_was_cut_short_is_an_error_and_not_a_shorter_list() {
        assert!(rows::<2>("sinfo", "1|m|a|m|\n2|m|b", "|m|").is_err());
        assert!(rows::<2>("sinfo", "1|m|a|m|\n2", "|m|").is_err());
    }
}
