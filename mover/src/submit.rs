//! Answers the plugin for one job: checks its paths, has the home pushed, and says whether to hold it.

use std::io::{self, Write};
use std::time::{Duration, Instant};

use azburst_policy::counted;
use azburst_policy::handoff::{self, Reply, Submission, Wait};
use azburst_policy::pushes::Folder;

use super::board::{Answer, Claim};
use super::burstd::Burstd;
use super::line::{Ask, Line, NotHeld, Patience};
use super::parents::Dependency;
use super::paths::Paths;
use super::{Context, first_push_notice, follow_up};

/// For a look at links, which is not worth delaying a job for.
const A_MOMENT: Duration = Duration::from_millis(100);

/// For a worker to start, or Slurm or burstd to answer, however short the wait.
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
        .and_then(|job| answer(&Context::load()?, job, began));
    if let Err(error) = result {
        let problem = format!("Your home was not pushed to Azure: {error}.");
        let is_held = job.is_none_or(|job| job.wait != Wait::ToTheEnd);
        let held = if is_held {
            " The job is held until `azsync push` succeeds."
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
        Wait::InsideJob | Wait::ToTheEnd => LONGEST_FOR_BURSTD,
    };
    let mut burstd = Burstd::new(&context.config, burstd_patience);
    let paths = Paths::new(context, job);
    let mut refusal = paths.not_pushed();
    refusal.extend(burstd.credit_refusal(&job.costs));
    if !refusal.is_empty() && tell(Reply::Refuse(refusal)) {
        return Ok(());
    }
    if let Wait::NoPush(_) = job.wait {
        let pauses = burstd.pauses(job.queues.clone());
        warn(paths.dangling_links(Instant::now() + A_MOMENT));
        warn(pauses(began + burstd_patience));
        tell(Reply::Go);
        return Ok(());
    }

    if let Some(notice) = first_push_notice(&context.config) {
        tell(Reply::Insist(notice));
    }
    if job.wait == Wait::ToTheEnd {
        tell(Reply::Say(PUSH_IS_FIRST.into()));
    }
    let dependency = Dependency::of_new_job(job);
    let slurm = context.slurm.clone().with_deadline(A_WHILE);
    let awaits_parents = dependency.awaits_site_jobs(&context.config, &slurm);
    let (mut line, accepted) = Line::ask(&ask_for_push(context, job, awaits_parents, began), None)?;

    // In a run, the first few were told.
    let pauses = (!accepted.in_a_run).then(|| burstd.pauses(job.queues.clone()));
    let moment = A_MOMENT / if accepted.in_a_run { 20 } else { 1 };
    let deadline = match job.wait {
        Wait::AtMost(wait) => Some(began + wait),
        _ => None,
    };
    let last_look = deadline
        .map_or(Instant::now(), |end| end - A_MOMENT / 2)
        .min(Instant::now());
    warn(paths.dangling_links(last_look + moment));
    let outcome = match accepted.worth_waiting.then(|| line.receive(deadline)) {
        Some(Err(error)) if error.kind() == io::ErrorKind::WouldBlock => None,
        received => received.transpose()?.flatten(),
    };

    let next = what_is_next(job, outcome.as_ref());
    let may_start = describe(job, outcome, awaits_parents);
    let pauses = pauses.map_or_else(Vec::new, |pauses| pauses(began + burstd_patience));
    if let Some(next) = next.filter(|_| pauses.is_empty()) {
        tell(Reply::Say(next.into()));
    }
    warn(pauses);

    if may_start {
        if tell(Reply::Go) {
            // If the worker has gone, so has its interest.
            let _ = line.send(&NotHeld);
        }
        return Ok(());
    }
    if job.wait == Wait::InsideJob
        && let Err(error) = follow_up::after_this_job(context)
    {
        tell(Reply::Insist(format!(
            "If the job is still held when this one has ended, run `azsync push`: {error}"
        )));
    }
    tell(Reply::Hold);
    Ok(())
}

fn ask_for_push(context: &Context, job: &Submission, awaits_parents: bool, began: Instant) -> Ask {
    let patience = match (job.wait, awaits_parents) {
        (Wait::ToTheEnd, _) | (Wait::InsideJob, false) => Patience::Endless,
        (Wait::AtMost(wait), false) => Patience::For(wait.saturating_sub(began.elapsed())),
        _ => Patience::None,
    };
    let queues = job
        .queues
        .iter()
        .filter_map(|name| context.config.queues.get(name));
    let claim = Claim {
        ticket: job.ticket.clone(),
        regions: queues.map(|queue| queue.region.clone()).collect(),
        folders: [job.working_directory.clone()].into(),
        needs: job.needs.iter().map(|need| need.path.clone()).collect(),
        awaits_parents: awaits_parents && job.wait != Wait::ToTheEnd,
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
fn describe(job: &Submission, outcome: Option<Answer>, awaits_parents: bool) -> bool {
    let say = |text: &str| tell(Reply::Say(text.into()));
    match outcome {
        Some(Answer::Pushed {
            copied,
            folders,
            not_copied,
        }) => {
            match copied.files {
                0 => say("Pushed your home to Azure: nothing had changed."),
                _ => say(&format!("Pushed your home to Azure: {copied}.")),
            };
            warn(folders.iter().flat_map(differences).collect());
            let named: usize = folders.iter().map(|folder| folder.not_copied).sum();
            if not_copied > named {
                warn(vec![format!(
                    "{} elsewhere in your home could not be copied; `azsync push` says why.",
                    counted((not_copied - named) as i64, "file")
                )]);
            }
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
