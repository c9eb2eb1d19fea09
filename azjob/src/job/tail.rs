//! `--tail`: follows a job's output through each of its attempts, until the job ends.

use std::io::{self, ErrorKind, Write};
use std::path::Path;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use azburst_copier::{Remote, Site};
use azburst_model::{Job, JobLabel, JobState};
use azburst_policy::Config;
use azburst_policy::passwd::own_uid;
use azburst_policy::user_home::UserHome;
use azburst_text::Printable;
use jiff::Timestamp;

use super::follow::{Watch, exit_code};
use super::log::{Log, Source};
use super::report::Report;
use super::{results, script};

const READ_PAUSE: Duration = Duration::from_millis(500);

const RETRY_PAUSE: Duration = Duration::from_secs(5);

pub fn tail(config: &Config, job: JobLabel) -> Result<ExitCode> {
    let mut watch = watch_script(config, job)?;
    match follow_attempts(config, &mut watch) {
        Err(error) if is_closed_pipe(&error) => Ok(ExitCode::SUCCESS),
        followed => {
            watch.tell();
            followed.map(|()| exit_code(&watch.report))
        }
    }
}

fn is_closed_pipe(error: &anyhow::Error) -> bool {
    (error.downcast_ref::<io::Error>()).is_some_and(|it| it.kind() == ErrorKind::BrokenPipe)
}

/// Watches one task of an array, and the whole of a heterogeneous job, which has one script.
fn watch_script(config: &Config, job: JobLabel) -> Result<Watch<'_>> {
    let job = match job {
        JobLabel::Component(whole, _) => JobLabel::Whole(whole),
        other => other,
    };
    let watch = Watch::new(config, job)?;
    let Some(script) = &watch.report.script else {
        return Ok(watch);
    };
    ensure!(
        script.batch,
        "job {job} has no output file that Slurm knows of. srun and salloc print where they were started."
    );
    ensure!(
        !script.logs("").is_empty(),
        "job {job} has no output file, because it was submitted with --output={}.",
        Printable(script.output.as_bytes())
    );
    let (JobLabel::Whole(_), Some(task)) = (job, script::task_of(script)) else {
        return Ok(watch);
    };
    let array = script.label.job();
    eprintln!(
        "Job {array} is an array, and this follows its task {task}. `azjob {array}_TASK --tail` follows another."
    );
    Watch::new(config, JobLabel::Task(array, task))
}

fn follow_attempts(config: &Config, watch: &mut Watch) -> Result<()> {
    let mut followed = None;
    loop {
        let is_new = |report: &Report| has_started(report) && attempt(report) != followed;
        watch.wait(is_new)?;
        let report = &watch.report;
        // A job that was cancelled after a requeue has the output of its earlier attempt.
        let has_earlier = followed.is_none() && report.attempts.iter().any(|a| a.started.is_some());
        let script = report.script.clone();
        let Some(script) = script.filter(|_| is_new(report) || has_earlier) else {
            if followed.is_none() {
                eprintln!("Job {} never started, so it has no output.", report.job);
            }
            return Ok(());
        };
        followed = Some(script.submitted);
        follow_attempt(config, watch, script)?;
    }
}

/// A requeue resets the time of submission, so that names an attempt.
fn attempt(report: &Report) -> Option<Option<Timestamp>> {
    report.script.as_ref().map(|script| script.submitted)
}

/// Until its latest attempt has, a file of the output's name is an earlier job's or attempt's.
fn has_started(report: &Report) -> bool {
    let (Some(script), None) = (&report.script, &report.waiting) else {
        return false;
    };
    let mut starts = report.attempts.iter().filter_map(|attempt| attempt.started);
    let lacks_accounts = report.elapsed_seconds.is_none();
    script.state == JobState::Running
        || starts.any(|start| Some(start) >= script.submitted)
        || (lacks_accounts && report.is_over && report.machine.is_some())
}

fn follow_attempt(config: &Config, watch: &mut Watch, mut script: Job) -> Result<()> {
    let is_forgotten = watch.report.output.is_none() && script.output.is_empty();
    if is_forgotten && !watch.report.is_clean_up {
        let recorded = crate::slurm(config).recorded_output(script.id);
        [script.output, script.error] = recorded.unwrap_or_default();
    }
    let azure = (watch.report.in_azure).then(|| AzureHome::of(config, &script));
    let azure = azure.transpose()?;
    let mut logs = Vec::new();
    for path in script.logs(script.first_node()) {
        let source = azure.as_ref().map(|azure| azure.source(config, &path));
        let output: Box<dyn Write> = match logs.is_empty() {
            true => Box::new(io::stdout()),
            false => Box::new(io::stderr()),
        };
        logs.push(Log::new(path, source.unwrap_or(Ok(Source::Site))?, output));
    }

    // While it is completing, a requeued script may still write its last words.
    let is_requeued = |report: &Report| {
        report.state != "COMPLETING" && attempt(report).is_some_and(|it| it != script.submitted)
    };
    let mut trouble = None;
    watch.work(is_requeued, |pause| {
        print_for(pause, script.started, &mut logs, &mut trouble)
    })?;
    // What the file holds now may be the next attempt's.
    if is_requeued(&watch.report) && has_started(&watch.report) {
        return Ok(());
    }
    logs.iter_mut().try_for_each(print_rest)?;
    if watch.report.is_over && !logs.iter().any(Log::was_found) {
        let Some(log) = logs.first_mut() else {
            bail!("job {} has no output file.", watch.report.job);
        };
        return print_sites_copy(log, is_forgotten);
    }
    Ok(())
}

/// The link to Azure may come back before the job ends, so a failure is told once and tried again.
fn print_for(
    time: Duration,
    start: Option<Timestamp>,
    logs: &mut [Log],
    trouble: &mut Option<String>,
) -> Result<()> {
    let began = Instant::now();
    while began.elapsed() < time {
        let mut pause = READ_PAUSE;
        for log in logs.iter_mut() {
            match log.read_since(start) {
                Ok(Some(piece)) => {
                    if log.print(piece)? {
                        pause = Duration::ZERO;
                    }
                }
                Ok(None) => {}
                Err(error) => {
                    let error = format!("{error:#}");
                    if trouble.replace(error.clone()).as_ref() != Some(&error) {
                        eprintln!("azjob: {error}\nazjob: It will try again while the job runs.");
                    }
                    pause = RETRY_PAUSE;
                }
            }
        }
        std::thread::sleep(pause);
    }
    Ok(())
}

fn print_rest(log: &mut Log) -> Result<()> {
    // The first failure may be of a connection that was lost long ago.
    while let Some(piece) = log.read().or_else(|_| log.read())?
        && log.print(piece)?
    {}
    Ok(())
}

/// The user may have pulled the results, and then removed them from Azure.
fn print_sites_copy(log: &mut Log, is_forgotten: bool) -> Result<()> {
    let missing = format!("there is no file {}.", Printable::path(&log.path));
    if log.turn_to_site() {
        let path = Printable::path(&log.path);
        eprintln!("Azure no longer has {path}, so this is the site's copy.");
        return print_rest(log);
    }
    match is_forgotten {
        true => bail!("{missing} Slurm has forgotten the job, which may have had another or none."),
        false => bail!("{missing} It was removed, or the job could not make it."),
    }
}

/// The caller's home in the region where a job runs.
struct AzureHome {
    home: UserHome,
    site: Site,
    remote: Remote,
}

impl AzureHome {
    fn of(config: &Config, job: &Job) -> Result<Self> {
        ensure!(
            job.uid == own_uid(),
            "job {} is another user's, and only they can read its output in Azure.",
            job.label
        );
        let home = UserHome::of_current_user()?;
        let remote = match job.homes(config).next() {
            Some(region) => Remote::of_region(config, region.as_str())?,
            None => Remote::only(config)?,
        };
        let site = Site::at(home.path.clone(), Some(config))?;
        Ok(Self { home, site, remote })
    }

    fn source(&self, config: &Config, path: &Path) -> Result<Source<'_>> {
        let place = results::place(config, &self.home, path).with_context(|| {
            let path = Printable::path(path);
            format!("{path} is outside your home and the project folders, so only the job's machine has it.")
        })?;
        Ok(Source::Azure {
            site: &self.site,
            remote: &self.remote,
            place: self.site.locate(&self.home.path.join(place))?,
            connection: None,
        })
    }
}
