//! Answers the plugin for one job: checks its paths, has the home pushed, and says whether it must wait.

use std::io::{self, Write};
use std::time::{Duration, Instant};

use crate::pushes::Folder;
use azburst_plugin_protocol::handoff;
use azburst_plugin_protocol::handoff::{Reply, Submission, Wait};
use azburst_policy::Config;
use azburst_text::counted;

use super::burstd::Burstd;
use super::first_push_notice;
use super::paths::Paths;
use crate::Context;
use crate::line::{Accepted, Ask, Line, NotHeld, Patience};
use crate::service::Claim;
use crate::work::Answer;

/// For a look at links, which is not worth delaying a job for.
const A_MOMENT: Duration = Duration::from_millis(100);

/// For burstd to answer, however short the wait.
const A_WHILE: Duration = Duration::from_millis(400);

/// A burstd that hangs must not add more than this to `sbatch`, however long its wait.
const LONGEST_FOR_BURSTD: Duration = Duration::from_secs(5);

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
    let result = job
        .as_ref()
        .filter(|job| job.version == handoff::VERSION)
        .ok_or_else(|| io::Error::other("the plugin and azsync are of different versions"))
        .and_then(|job| {
            answer(
                &Context::new(Config::load().map_err(io::Error::other)?)?,
                job,
                began,
            )
        });
    if let Err(error) = result {
        let problem = format!("Your home was not pushed to Azure: {error}.");
        let is_held = job.is_none_or(|job| job.wait != Wait::ToTheEnd);
        let held = if is_held {
            " The job waits, at no cost, until it has been."
        } else {
            ""
        };
        tell(Reply::Insist(problem + held));
        tell(Reply::Hold);
    }
    Ok(())
}

/// False if the plugin has stopped listening, in which case it has held the job.
fn tell(reply: Reply) -> bool {
    let mut plugin = io::stdout().lock();
    let line = serde_json::to_string(&reply).map_err(io::Error::from);
    line.and_then(|line| writeln!(plugin, "{line}")).is_ok()
}

fn answer(context: &Context, job: &Submission, began: Instant) -> io::Result<()> {
    let burstd_patience = match job.wait {
        Wait::AtMost(wait) | Wait::NoPush(wait) => wait.clamp(A_WHILE, LONGEST_FOR_BURSTD),
        Wait::AlreadyHeld => A_WHILE,
        Wait::ToTheEnd => LONGEST_FOR_BURSTD,
    };
    let mut burstd = Burstd::new(&context.config, burstd_patience);
    let paths = Paths::new(context, job);
    let mut refusal = paths.not_pushed();
    refusal.extend(burstd.credit_refusal(&job.costs));
    if !refusal.is_empty() && tell(Reply::Refuse(refusal)) {
        return Ok(());
    }
    if let Wait::NoPush(_) = job.wait {
        let news = burstd.news(job.queues.clone());
        warn(paths.dangling_links(Instant::now() + A_MOMENT));
        warn(news(began + burstd_patience).warnings);
        tell(Reply::Go);
        return Ok(());
    }

    if let Some(notice) = first_push_notice(&context.config) {
        tell(Reply::Insist(notice));
    }
    if job.wait == Wait::ToTheEnd {
        tell(Reply::Say(PUSH_IS_FIRST.into()));
    }
    let mut line = Line::ask(&ask_for_push(context, job, began));
    let accepted = line
        .as_mut()
        .and_then(|line| line.receive::<Accepted>(None).ok());
    if accepted.is_none() {
        burstd.nudge_movers();
    }
    let accepted = accepted.unwrap_or_default();

    // In a run, the first few were told.
    let news = (!accepted.in_a_run).then(|| burstd.news(job.queues.clone()));
    let moment = A_MOMENT / if accepted.in_a_run { 20 } else { 1 };
    let deadline = match job.wait {
        Wait::AtMost(wait) => Some(began + wait),
        _ => None,
    };
    let last_look = deadline
        .map_or(Instant::now(), |end| end - A_MOMENT / 2)
        .min(Instant::now());
    warn(paths.dangling_links(last_look + moment));
    let waited_for = line.as_mut().filter(|_| accepted.worth_waiting);
    // If the mover has gone, the next one finds the job by its ticket.
    let outcome: Option<Answer> = waited_for.and_then(|line| line.receive(deadline).ok()?);

    let next = what_is_next(job, outcome.as_ref());
    // A job that cannot wait in the queue waits at the gate.
    let may_start = (outcome.is_none() && job.wait == Wait::ToTheEnd) || describe(job, outcome);
    let news = news
        .map(|news| news(began + burstd_patience))
        .unwrap_or_default();
    if let Some(next) = next.filter(|_| news.is_cold && news.warnings.is_empty()) {
        tell(Reply::Say(next.into()));
    }
    warn(news.warnings);

    if !may_start {
        tell(Reply::Hold);
    } else if tell(Reply::Go)
        && let Some(line) = &mut line
    {
        // If the mover has gone, so has its interest.
        let _ = line.send(&NotHeld);
    }
    Ok(())
}

fn ask_for_push(context: &Context, job: &Submission, began: Instant) -> Ask {
    let patience = match job.wait {
        Wait::ToTheEnd => Patience::Endless,
        Wait::AtMost(wait) if !job.awaits_parents => {
            Patience::For(wait.saturating_sub(began.elapsed()))
        }
        _ => Patience::None,
    };
    let regions = job
        .queues
        .iter()
        .filter_map(|name| context.config.home_of(name.as_str()));
    let claim = Claim {
        ticket: job.ticket.clone(),
        regions: regions.cloned().collect(),
        folders: [context.home.real_path.join(&job.working_directory).into()].into(),
        needs: job.needs.iter().map(|need| need.path.clone()).collect(),
        is_free: job.is_free,
        awaits_parents: job.awaits_parents && job.wait != Wait::ToTheEnd,
    };
    Ask::Push { claim, patience }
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
            if copied.files > 0 {
                tell(Reply::Say(format!("Pushed your home to Azure: {copied}.")));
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
    let mut lines: Vec<String> = folder
        .differences
        .iter()
        .take(MOST_FILES_NAMED)
        .cloned()
        .collect();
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
