//! `--wait` and `--pull`.

use std::process::{Command, ExitCode};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use azburst_model::JobLabel;
use azburst_policy::Config;
use azburst_policy::user_home::UserHome;
use azburst_text::printable;
use jiff::Timestamp;

use super::report::Report;
use super::{text, waiting};

const FIRST_PAUSE: Duration = Duration::from_millis(500);

/// Each look is a question to slurmctld and slurmdbd, and a job can run for days.
const LONGEST_PAUSE: Duration = Duration::from_secs(20);

/// How azsync exits for a folder that Azure does not have.
const NO_SUCH_FOLDER: i32 = 2;

/// Tells of each change on stderr, until `enough` or the job's end.
pub fn wait_until(
    config: &Config,
    job: JobLabel,
    enough: impl Fn(&Report) -> bool,
) -> Result<Report> {
    let (mut report, mut told, mut pause) = (Report::of(config, job)?, String::new(), FIRST_PAUSE);
    while !(report.is_over || enough(&report)) {
        let why = report.waiting.as_deref().unwrap_or_default();
        ensure!(why != waiting::NEVER, "{why} `scancel {job}` removes it.");
        let news = printable(format!("{}. {why}", text::state(&report)).trim_end());
        if news != told {
            eprintln!("{} {news}", text::local_time(Timestamp::now()));
            told = news;
        }
        std::thread::sleep(pause);
        pause = pause.mul_f32(1.05).min(LONGEST_PAUSE);
        // It was there a moment ago, so this is Slurm being restarted.
        report = Report::of(config, job).unwrap_or(report);
    }
    Ok(report)
}

pub fn follow(config: &Config, job: JobLabel, pull: bool, json: bool) -> Result<ExitCode> {
    let report = wait_until(config, job, |_| false)?;
    crate::show(&report, json, text::render)?;
    if pull {
        fetch(config, &report)?;
    }
    Ok(ExitCode::from(if report.state == "COMPLETED" {
        0
    } else {
        3
    }))
}

/// A failed job's output is wanted most of all. azsync's account goes to stderr, beside the JSON.
fn fetch(config: &Config, report: &Report) -> Result<()> {
    let folder = report.pull.as_ref().context(
        "there is nothing to pull: that takes a job of your own that has run in your Azure home",
    )?;
    let (azsync, home) = (
        config.programs.bin_dir.join("azsync"),
        UserHome::of_current_user()?,
    );
    for pull in [folder].into_iter().chain(&report.pull_output) {
        let status = Command::new(&azsync)
            .args(pull.arguments(&home.path))
            .env("HOME", &home.path)
            .stdout(std::io::stderr())
            .status()
            .with_context(|| format!("cannot run {}", azsync.display()))?;
        if report.is_clean_up && status.code() == Some(NO_SUCH_FOLDER) {
            eprintln!("So this clean-up left no output to pull.");
            continue;
        }
        ensure!(status.success(), "`{pull}` did not copy everything");
    }
    Ok(())
}
