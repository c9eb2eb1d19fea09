//! Answers the plugin for one job: checks its paths, has the home pushed, and says whether to hold it.

use std::io::{self, Write};
use std::time::{Duration, Instant};

use azburst_policy::handoff::{self, Reply, Submission, Wait};
use azburst_policy::pushes::Folder;

use super::board::{Answer, Claim};
use super::line::{Ask, Line, NotHeld, Patience};
use super::parents::Dependency;
use super::paths::Paths;
use super::pauses::Pauses;
use super::{Context, first_push_notice, follow_up};

/// For a look at links, which is not worth delaying a job for.
const A_MOMENT: Duration = Duration::from_millis(100);

/// For a worker to start, or Slurm or burstd to answer, however short the wait.
const A_WHILE: Duration = Duration::from_millis(400);

const MOST_FILES_NAMED: usize = 10;

const CF_IS_NORMAL: &str =
    "A few minutes in state CF are normal, while the job's machine is created.";

const MACHINE_IS_NEXT: &str =
    "Waiting for a machine. If none is free, Azure takes three to five minutes to create one.";

pub fn run() -> io::Result<()> {
    let began = Instant::now();
    let mut line = String::new();
    io::stdin().read_line(&mut line)?;
    let result = serde_json::from_str::<Submission>(&line)
        .ok()
        .filter(|job| job.version == handoff::VERSION)
        .ok_or_else(|| io::Error::other("the plugin and azsync are of different versions"))
        .and_then(|job| answer(&Context::load()?, &job, began));
    if let Err(error) = result {
        let problem = format!("Your home was not pushed to Azure: {error}.");
        tell(Reply::Insist(format!(
            "{problem} The job is held until `azsync push` succeeds."
        )));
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
    let paths = Paths::new(context, job);
    let refusal = paths.not_pushed();
    if !refusal.is_empty() && tell(Reply::Refuse(refusal)) {
        return Ok(());
    }
    if let Wait::NoPush(wait) = job.wait {
        let pauses = Pauses::ask(context, job);
        warn(paths.dangling_links(Instant::now() + A_MOMENT));
        warn(pauses.by(began + wait.max(A_WHILE)));
        tell(Reply::Go);
        return Ok(());
    }
    if let Some(notice) = first_push_notice(&context.config) {
        tell(Reply::Insist(notice));
    }

    let dependency = Dependency::of_new_job(job);
    let slurm = context.slurm.clone().with_deadline(A_WHILE);
    let awaits_parents = dependency.awaits_site_jobs(&context.config, &slurm);
    let patience = match (job.wait, awaits_parents) {
        (Wait::ToTheEnd, _) | (Wait::InsideJob, false) => Patience::Endless,
        (Wait::AtMost(wait), false) => Patience::For(wait.saturating_sub(began.elapsed())),
        _ => Patience::None,
    };
    let deadline = match job.wait {
        Wait::AtMost(wait) => Some(began + wait),
        _ => None,
    };
    let queues = job
        .queues
        .iter()
        .filter_map(|name| context.config.queues.get(name));
    let claim = Claim {
        ticket: job.ticket.clone(),
        regions: queues.map(|queue| queue.region.clone()).collect(),
        folders: [job.working_directory.clone()].into(),
        awaits_parents: awaits_parents && job.wait != Wait::ToTheEnd,
    };
    if job.wait == Wait::ToTheEnd {
        tell(Reply::Say(
            "Waiting for your home to be pushed to Azure.".into(),
        ));
    }
    let (mut line, accepted) = Line::ask(&Ask::Push { claim, patience }, None)?;
    // In a run, the first few were told.
    let pauses = (!accepted.in_a_run).then(|| Pauses::ask(context, job));
    let moment = if accepted.in_a_run {
        A_MOMENT / 20
    } else {
        A_MOMENT
    };
    warn(paths.dangling_links(Instant::now() + moment));
    let outcome = match accepted.worth_waiting {
        true => line.receive(deadline).or_else(|error| match error.kind() {
            io::ErrorKind::WouldBlock => Ok(None),
            _ => Err(error),
        })?,
        false => None,
    };

    let is_news = outcome.is_some() || job.wait != Wait::AlreadyHeld || awaits_parents;
    let failed = matches!(outcome, Some(Answer::Failed { .. }));
    let may_start = describe(job, outcome, awaits_parents);
    let last_word = deadline.unwrap_or(began).max(began + A_WHILE);
    match pauses
        .map(|pauses| pauses.by(last_word))
        .unwrap_or_default()
    {
        pauses if !pauses.is_empty() => warn(pauses),
        _ if job.interactive && may_start => drop(tell(Reply::Say(MACHINE_IS_NEXT.into()))),
        _ if is_news && !failed && !job.interactive => drop(tell(Reply::Say(CF_IS_NORMAL.into()))),
        _ => {}
    }

    if may_start {
        if tell(Reply::Go) {
            // If the worker has gone, so has its interest.
            let _ = line.send(&NotHeld);
        }
        return Ok(());
    }
    if job.wait == Wait::InsideJob
        && let Err(error) = follow_up::arrange(context, &dependency)
    {
        tell(Reply::Insist(format!(
            "If the job is still held when this one has ended, run `azsync push`: {error}"
        )));
    }
    tell(Reply::Hold);
    Ok(())
}

/// Says how the push stands, and returns whether the job may start.
fn describe(job: &Submission, outcome: Option<Answer>, awaits_parents: bool) -> bool {
    let say = |text: &str| tell(Reply::Say(text.into()));
    match outcome {
        Some(Answer::Pushed { copied, folders }) => {
            match copied.files {
                0 => say("Pushed your home to Azure: nothing had changed."),
                _ => say(&format!("Pushed your home to Azure: {copied}.")),
            };
            warn(folders.iter().flat_map(differences).collect());
            if awaits_parents {
                let later =
                    "What the jobs that it depends on write at the site needs another push.";
                tell(Reply::Insist(later.into()));
                return false;
            }
            return true;
        }
        Some(Answer::Failed { why, will_retry }) => {
            let next = match (job.wait, will_retry) {
                (Wait::ToTheEnd, _) => "",
                (_, true) => " The job is held, at no cost, while the push keeps trying.",
                (_, false) => " The job is held, at no cost, until `azsync push` succeeds.",
            };
            tell(Reply::Insist(format!(
                "Your home was not pushed to Azure: {why}{next}"
            )));
        }
        None if job.wait == Wait::AlreadyHeld && !awaits_parents => {}
        None if awaits_parents => {
            say(
                "Your home is being pushed to Azure, and will be again when the jobs that this one \
                 depends on have ended. It is held until then.",
            );
        }
        None => {
            say(
                "Your home is being pushed to Azure. The job is held until its files are there; \
                 `azjob JOBID` shows how far the push is.",
            );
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
