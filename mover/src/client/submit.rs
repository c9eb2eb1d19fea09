//! Answers the plugin for one job: checks its paths, has the home pushed, and says whether it must wait.

use std::io;
use std::path::Path;
use std::time::{Duration, Instant};

use crate::pushes::Folder;
use azburst_plugin_protocol::handoff;
use azburst_plugin_protocol::handoff::{Reply, Submission, Wait};
use azburst_policy::{Config, QueueName};
use azburst_text::counted;

use super::burstd::Burstd;
use super::first_push_notice;
use super::paths::Paths;
use crate::Context;
use crate::service::Claim;
use crate::socket::{Accepted, Ask, Connection, NotHeld, WaitLimit, write_message};
use crate::work::Answer;

/// Kept short, because a warning about a dangling link is not worth delaying a job for.
const LINK_SEARCH_TIME: Duration = Duration::from_millis(100);

/// burstd has this long to answer, however short the wait of `sbatch`.
const MIN_BURSTD_TIMEOUT: Duration = Duration::from_millis(400);

/// A burstd that hangs must not add more than this to `sbatch`, however long its wait.
const MAX_BURSTD_TIMEOUT: Duration = Duration::from_secs(5);

const MOST_FILES_NAMED: usize = 10;

const PUSH_IS_FIRST: &str = "Waiting for your home to be pushed to Azure.";

const CF_IS_NORMAL: &str =
    "A few minutes in state CF are normal, while the job's machine is created.";

const MACHINE_IS_NEXT: &str =
    "Waiting for a machine. If none is free, Azure takes three to five minutes to create one.";

pub fn run() -> io::Result<()> {
    let began = Instant::now();
    let mut line = String::new();
    io::stdin().read_line(&mut line)?;
    let job = serde_json::from_str::<Submission>(&line).ok();
    let result = match job.as_ref().filter(|job| job.version == handoff::VERSION) {
        Some(job) => answer(job, began),
        None => Err(io::Error::other(
            "the plugin and azsync are of different versions",
        )),
    };
    if result.is_err()
        && job
            .as_ref()
            .is_some_and(|job| matches!(job.wait, Wait::NoPush(_)))
    {
        // A ticket would have the home pushed after all.
        tell(Reply::Go);
    } else if let Err(error) = result {
        let problem = format!("Your home was not pushed to Azure: {error}.");
        let is_held = job.is_none_or(|job| job.wait != Wait::ToTheEnd);
        let held = is_held.then_some(" The job waits, at no cost, until it has been.");
        tell(Reply::Insist(problem + held.unwrap_or_default()));
        tell(Reply::Hold);
    }
    Ok(())
}

/// False if the plugin has stopped listening, in which case it has held the job.
fn tell(reply: Reply) -> bool {
    write_message(io::stdout(), &reply).is_ok()
}

fn answer(job: &Submission, began: Instant) -> io::Result<()> {
    let context = &Context::new(Config::load().map_err(io::Error::other)?)?;
    let burstd_timeout = match job.wait {
        Wait::AtMost(wait) | Wait::NoPush(wait) => {
            wait.clamp(MIN_BURSTD_TIMEOUT, MAX_BURSTD_TIMEOUT)
        }
        Wait::AlreadyHeld => MIN_BURSTD_TIMEOUT,
        Wait::ToTheEnd => MAX_BURSTD_TIMEOUT,
    };
    let mut burstd = Burstd::new(&context.config, burstd_timeout);
    // A host without the home has no paths to judge.
    let paths = Paths::new(context, job).ok();
    let dangling_links = |until| {
        paths
            .as_ref()
            .map(|it| it.dangling_links(until))
            .unwrap_or_default()
    };
    let mut refusal = paths.as_ref().map(Paths::not_pushed).unwrap_or_default();
    refusal.extend(burstd.credit_refusal(&job.costs));
    if !refusal.is_empty() && tell(Reply::Refuse(refusal)) {
        return Ok(());
    }
    if let Wait::NoPush(_) = job.wait {
        let queue_state = burstd.queue_state(job.queues.clone());
        warn(dangling_links(Instant::now() + LINK_SEARCH_TIME));
        warn(queue_state(began + burstd_timeout).warnings);
        tell(Reply::Go);
        return Ok(());
    }

    if let Some(notice) = first_push_notice(&context.config) {
        tell(Reply::Insist(notice));
    }
    if job.wait == Wait::ToTheEnd {
        tell(Reply::Say(PUSH_IS_FIRST.into()));
    }
    let mut connection = Connection::ask(&ask_for_push(context, job, began));
    let accepted = connection
        .as_mut()
        .and_then(|connection| connection.receive::<Accepted>(None).ok());
    if accepted.is_none() {
        burstd.nudge_movers();
    }
    let accepted = accepted.unwrap_or_default();

    // In a run of submissions, the first few jobs have shown these warnings already.
    let queue_state = (!accepted.in_a_run).then(|| burstd.queue_state(job.queues.clone()));
    let moment = LINK_SEARCH_TIME / if accepted.in_a_run { 20 } else { 1 };
    let deadline = match job.wait {
        Wait::AtMost(wait) => Some(began + wait),
        _ => None,
    };
    let last_look = deadline
        .map_or(Instant::now(), |end| end - LINK_SEARCH_TIME / 2)
        .min(Instant::now());
    warn(dangling_links(last_look + moment));
    let waited_for = connection.as_mut().filter(|_| accepted.worth_waiting);
    // If the mover has gone, the next one finds the job by its ticket.
    let outcome: Option<Answer> =
        waited_for.and_then(|connection| connection.receive(deadline).ok()?);

    let next = what_is_next(job, outcome.as_ref());
    // A job that cannot wait in the queue waits at the gate.
    let may_start = (outcome.is_none() && job.wait == Wait::ToTheEnd) || describe(job, outcome);
    let queue_state = queue_state
        .map(|queue_state| queue_state(began + burstd_timeout))
        .unwrap_or_default();
    if let Some(next) = next.filter(|_| queue_state.is_cold && queue_state.warnings.is_empty()) {
        tell(Reply::Say(next.into()));
    }
    warn(queue_state.warnings);

    if !may_start {
        tell(Reply::Hold);
    } else if tell(Reply::Go)
        && let Some(connection) = &mut connection
    {
        // A mover that has stopped does not need to be told.
        let _ = connection.send(&NotHeld);
    }
    Ok(())
}

fn ask_for_push(context: &Context, job: &Submission, began: Instant) -> Ask {
    let wait_limit = match job.wait {
        Wait::ToTheEnd => WaitLimit::Endless,
        Wait::AtMost(wait) if !job.awaits_parents => {
            WaitLimit::For(wait.saturating_sub(began.elapsed()))
        }
        _ => WaitLimit::None,
    };
    let home_of = |name: &QueueName| context.config.home_of(name.as_str());
    let claim = Claim {
        ticket: job.ticket.clone(),
        regions: job.queues.iter().filter_map(home_of).cloned().collect(),
        folders: [job.working_directory.clone()].into(),
        needs: (job.needs.iter().map(|need| &need.path))
            .filter(|path| Path::new(path).starts_with(&context.home.real_path))
            .cloned()
            .chain(job.named_needs.iter().map(Into::into))
            .collect(),
        may_start_at_once: job.may_start_at_once,
        awaits_parents: job.awaits_parents && job.wait != Wait::ToTheEnd,
    };
    Ask::Push { claim, wait_limit }
}

fn what_is_next(job: &Submission, outcome: Option<&Answer>) -> Option<&'static str> {
    match outcome {
        Some(Answer::Failed { .. }) => None,
        _ if job.wait == Wait::AlreadyHeld => None,
        _ if job.interactive => Some(MACHINE_IS_NEXT),
        _ => Some(CF_IS_NORMAL),
    }
}

/// Says how the push stands, and returns whether the job may start.
fn describe(job: &Submission, outcome: Option<Answer>) -> bool {
    match outcome {
        Some(Answer::Done {
            copied,
            folders,
            not_copied,
        }) => {
            let in_projects = folders.iter().any(|(_, folder)| folder.reaches_projects);
            let what = if in_projects {
                "your home and project files"
            } else {
                "your home"
            };
            if copied.files > 0 {
                tell(Reply::Say(format!("Pushed {what} to Azure: {copied}.")));
            }
            let folders = || folders.iter().map(|(_, folder)| folder);
            warn(folders().flat_map(differences).collect());
            let named: usize = folders().map(|folder| folder.not_copied).sum();
            if not_copied > named {
                warn(vec![format!(
                    "{} elsewhere in your home could not be copied; `azsync push` says why.",
                    counted((not_copied - named) as i64, "file")
                )]);
            }
            return true;
        }
        Some(Answer::Failed { why, will_retry }) => {
            let next = match (job.wait, will_retry) {
                (Wait::ToTheEnd, _) => "",
                (_, true) => " The job waits, at no cost, while the push keeps trying.",
                (_, false) => " The job waits, at no cost, until `azsync push` succeeds.",
            };
            tell(Reply::Insist(format!(
                "Your home was not pushed to Azure: {why}{next}"
            )));
        }
        None if job.wait == Wait::AlreadyHeld => {}
        None => {
            let text = "Your home is being pushed to Azure. The job waits until its files are \
                        there; `azjob JOBID` shows how far the push is.";
            tell(Reply::Say(text.into()));
        }
    }
    false
}

fn differences(folder: &Folder) -> Vec<String> {
    let mut lines = folder.differences.clone();
    lines.truncate(MOST_FILES_NAMED);
    let more = folder.differences.len() - lines.len() + folder.more;
    if more > 0 {
        lines.push(format!(
            "the job sees {more} more files differently; `azjob JOBID` names more"
        ));
    }
    lines
}

fn warn(warnings: Vec<String>) {
    for warning in warnings {
        tell(Reply::Say(format!("warning: {warning}")));
    }
}
