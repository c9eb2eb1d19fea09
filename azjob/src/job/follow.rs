//! Watches a job until it ends, for `--wait`, `--pull` and `--tail`.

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

pub struct Watch<'a> {
    config: &'a Config,
    job: JobLabel,
    pub report: Report,
    told: String,
    pause: Duration,
}

impl<'a> Watch<'a> {
    pub fn new(config: &'a Config, job: JobLabel) -> Result<Self> {
        Ok(Self {
            config,
            job,
            report: Report::of(config, job)?,
            told: String::new(),
            pause: FIRST_PAUSE,
        })
    }

    /// Tells of each change on stderr, until `enough` or the job's end.
    pub fn wait(&mut self, enough: impl Fn(&Report) -> bool) -> Result<()> {
        self.work(enough, |pause| {
            std::thread::sleep(pause);
            Ok(())
        })
    }

    /// The same, with something that fills each pause.
    pub fn work(
        &mut self,
        enough: impl Fn(&Report) -> bool,
        mut meanwhile: impl FnMut(Duration) -> Result<()>,
    ) -> Result<()> {
        while !(self.report.is_over || enough(&self.report)) {
            let (job, why) = (self.job, self.report.waiting.as_deref().unwrap_or_default());
            ensure!(why != waiting::NEVER, "{why} `scancel {job}` removes it.");
            self.tell();
            meanwhile(self.pause)?;
            self.pause = self.pause.mul_f32(1.05).min(LONGEST_PAUSE);
            // It was there a moment ago, so a failure is Slurm being restarted.
            if let Ok(report) = Report::of(self.config, job) {
                self.report = report;
            }
        }
        Ok(())
    }

    /// Prints the job's state on stderr, if that is news.
    pub fn tell(&mut self) {
        let why = self.report.waiting.as_deref().unwrap_or_default();
        let news = printable(format!("{}. {why}", text::state(&self.report)).trim_end());
        if news != self.told {
            eprintln!("{} {news}", text::local_time(Timestamp::now()));
            self.told = news;
        }
    }
}

pub fn wait_until(
    config: &Config,
    job: JobLabel,
    enough: impl Fn(&Report) -> bool,
) -> Result<Report> {
    let mut watch = Watch::new(config, job)?;
    watch.wait(enough)?;
    Ok(watch.report)
}

pub fn follow(config: &Config, job: JobLabel, pull: bool, json: bool) -> Result<ExitCode> {
    let report = wait_until(config, job, |_| false)?;
    crate::show(&report, json, text::render)?;
    if pull {
        fetch(config, &report)?;
    }
    Ok(exit_code(&report))
}

pub fn exit_code(report: &Report) -> ExitCode {
    ExitCode::from(if report.state == "COMPLETED" { 0 } else { 3 })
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
    let own = Vec::from_iter([folder].into_iter().chain(&report.pull_output));
    let needs = folder.of_needs(config, report, &home)?;
    for pull in own.into_iter().chain(&needs) {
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
        if needs.contains(pull) && status.code() == Some(NO_SUCH_FOLDER) {
            continue;
        }
        ensure!(status.success(), "`{pull}` did not copy everything");
    }
    Ok(())
}
