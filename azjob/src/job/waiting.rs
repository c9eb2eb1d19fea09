//! Why a job has not started, in plain words.

use std::path::Path;

use azburst_model::{Job, JobState, Mark, Parents, Ticket};
use azburst_mover::pushes::{Doing, Outcome, PushLog, Record};
use azburst_policy::credit::split_hold;
use azburst_policy::user_home::resolve;
use azburst_policy::{Config, Period};
use jiff::Timestamp;

use super::history::History;

pub const NEVER: &str = "A job that it depends on did not end as required, so it will never start.";

/// `log` is the owner's, and `None` for another user's job.
pub fn why(config: &Config, history: &History, log: Option<&PushLog>) -> Option<String> {
    let listed = &history.listed;
    let with_ticket = listed
        .iter()
        .filter(|job| job.is_pending())
        .find_map(|job| Some((job, Mark::in_comment(&job.comment)?)));
    if let Some((job, mark)) = with_ticket {
        return Some(match log {
            Some(log) => for_its_files(config, job, &mark, log),
            None => "It waits until its owner's files have been copied.".into(),
        });
    }
    if let Some(job) = listed
        .iter()
        .find(|job| job.is_pending() && split_hold(&job.admin_comment).1.is_some())
    {
        return Some(for_credit(job, history));
    }
    let job = listed.iter().find(|job| job.state == JobState::Configuring);
    let job = job.or_else(|| listed.iter().find(|job| job.is_pending()))?;
    let is_ours = |name: &String| config.queues.contains_key(name.as_str());
    if !job.partitions.iter().any(is_ours) {
        return Some(in_slurms_words(&job.reason));
    }
    Some(match job.reason.as_str() {
        "JobHeldUser" => format!("You hold it. `scontrol release {}` lets it go.", job.label),
        "JobHeldAdmin" => "An administrator holds it.".into(),
        "Dependency" => format!("It waits for other jobs: {}.", job.dependency),
        "DependencyNeverSatisfied" => NEVER.into(),
        "BeginTime" => "Its start time has not come.".into(),
        _ => for_a_machine(config, job, history),
    })
}

fn for_its_files(config: &Config, job: &Job, mark: &Mark, log: &PushLog) -> String {
    let (ticket, now) = (&mark.ticket, Timestamp::now());
    let mut activities = log.activities(&azburst_policy::host_name(), now);
    activities.sort_by_key(|activity| Ticket::host_label(&activity.host) != ticket.host());
    let since = log
        .records()
        .take_while(|record| record.ended >= ticket.issued());
    let failure = since
        .filter_map(|record| verdict(config, job, mark, record, now))
        .next()
        .flatten();
    let (waits, copy) = match &mark.parents {
        Parents::None => ("your home has been pushed to Azure".into(), "push"),
        Parents::From(id) => (
            format!("what job {id} has written in Azure is at the site"),
            "copy",
        ),
        parents => (
            format!("the results of these Azure jobs are at the site: {parents}"),
            "copy",
        ),
    };
    let state = match (activities.first().map(|activity| &activity.doing), failure) {
        (
            Some(Doing::Copying {
                percent,
                seconds_left,
            }),
            _,
        ) => {
            let left = Period::from_seconds(*seconds_left);
            format!("The {copy} is {percent}% done, with about {left} left.")
        }
        (_, Some((why, true))) => {
            format!("The {copy} failed: {why} It keeps trying, and `azsync push` tries now.")
        }
        (_, Some((why, false))) if mark.parents != Parents::None => {
            format!(
                "The copy failed: {why} It goes ahead when you have fixed that, or pulled them yourself."
            )
        }
        (_, Some((why, false))) => {
            format!("The push failed: {why} A good `azsync push` releases the job.")
        }
        (Some(_), None) => format!("The {copy} is starting."),
        (None, None) => match crate::burstd(config).and_then(|burstd| burstd.status()) {
            Ok(status) if status.movers.is_empty() => {
                "No mover is running at the site, so nothing is copied. Tell your administrator."
                    .into()
            }
            _ if !job.dependency.is_empty() && mark.parents != Parents::None => {
                "They come when those end.".into()
            }
            _ => format!("The {copy} is starting."),
        },
    };
    format!("It waits, at no cost, until {waits}. {state}")
}

/// `None` if the record says nothing of this job. Else its failure, if any, and whether that is retried.
fn verdict(
    config: &Config,
    job: &Job,
    mark: &Mark,
    record: Record,
    now: Timestamp,
) -> Option<Option<(String, bool)>> {
    // The mover's longest pause is half of this.
    let will_retry = record.will_retry && now.duration_since(record.ended).as_mins() < 1;
    match record.outcome {
        Outcome::Failed(why) => {
            let failing_for = record
                .ended
                .duration_since(mark.ticket.issued())
                .unsigned_abs();
            Some(Some((
                why,
                will_retry && failing_for < config.submit.retry_for.duration(),
            )))
        }
        Outcome::NotFetched(why) => {
            (mark.parents != Parents::None).then_some(Some((why, will_retry)))
        }
        Outcome::Pushed(folders) => {
            let directory = resolve(Path::new(&job.working_directory));
            let (needs, working): (Vec<_>, Vec<_>) = folders.into_iter().partition(|it| it.is_need);
            let own = working
                .into_iter()
                .filter(|it| directory.ends_with(&it.path));
            let unfit = own.max_by_key(|folder| folder.path.len())?.unfit;
            let unfit = unfit.or_else(|| needs.into_iter().find_map(|need| need.unfit));
            Some(unfit.map(|why| (why, false)))
        }
    }
}

fn for_credit(job: &Job, history: &History) -> String {
    let why = split_hold(&job.admin_comment).1.unwrap_or_default();
    let balance = history
        .balances
        .as_ref()
        .and_then(|all| all.get(&job.account));
    let limit = balance
        .as_ref()
        .and_then(|balance| balance.binding_limit(&job.user));
    let figures = balance.as_ref().map(|balance| {
        let (whose, left, reserved) = match limit {
            Some(member) => ("That share", member.left(), member.reserved),
            None => ("The account", balance.left, balance.reserved),
        };
        match reserved.count() {
            0 => format!(" {whose} has {left} left."),
            count => format!(" {whose} has {left} left, with {count} reserved for running jobs."),
        }
    });
    let fix = limit.map_or(
        "an administrator adds credit",
        |_| "the account's coordinator raises the limit",
    );
    format!(
        "It is held, at no cost: {why}.{} It is released when earlier jobs leave enough, or {fix}.",
        figures.unwrap_or_default()
    )
}

fn for_a_machine(config: &Config, job: &Job, history: &History) -> String {
    let status = crate::burstd(config).and_then(|burstd| burstd.status());
    let pause = status.as_ref().ok().and_then(|status| {
        let mut queues = status.queues.iter();
        let queue = queues.find(|queue| job.partitions.iter().any(|p| p == queue.name.as_str()))?;
        Some((&queue.name, queue.pause.as_ref()?))
    });
    if let Some((queue, pause)) = pause {
        return format!("{queue} is paused: {}.", pause.reason.trim_end_matches('.'));
    }
    let entry = job
        .partitions
        .iter()
        .find_map(|name| history.catalog.get(name));
    let takes = match entry.and_then(|entry| entry.usual_boot()) {
        Some(usual) => format!("usually takes {usual}"),
        None => "takes Azure three to five minutes and at times ten".into(),
    };
    let why = match (job.state.as_str(), job.reason.as_str()) {
        ("CONFIGURING", _) => {
            format!("Its machine is being created, which {takes}. The wait is free.")
        }
        (_, "Resources" | "Priority") => "The queue's machines are taken by other jobs.".into(),
        (_, reason) => in_slurms_words(reason),
    };
    match status {
        Ok(_) => why,
        Err(error) => format!("{why} But machines are made by burstd, and {error}."),
    }
}

fn in_slurms_words(reason: &str) -> String {
    match reason {
        "None" | "" => "Slurm is about to schedule it.".into(),
        _ => format!("Slurm gives the reason: {reason}."),
    }
}
