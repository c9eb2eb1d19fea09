//! Chooses a job's queue, or says what keeps it from the one that comes nearest.

use azburst_policy::limits::Breach;

use super::answers::Answers;
use super::form::Kind;
use super::job::JobSpec;
use super::limit::Limit;
use super::remarks::Remarks;
use crate::catalog::{Catalog, Entry};

/// The job on the queue that fits, or else on the nearest. `None` if no queue is worth a look.
pub fn choose<'a>(
    answers: &Answers,
    catalog: &'a Catalog,
    remarks: &mut Remarks,
) -> Option<JobSpec<'a>> {
    let queues = candidates(answers, catalog);
    let queues = queues.map_err(|(field, why)| remarks.refuse(field, why));
    let on = |entry| JobSpec::on(entry, answers, catalog);
    let mut jobs = Vec::from_iter(queues.ok()?.into_iter().map(on));
    // Spot's evictions and a network between the ranks are not to be had by default.
    jobs.sort_by_cached_key(|job| (distance(job), job.entry.queue.spot, job.machines));
    for breach in jobs.first()?.breaches() {
        let (field, why) = explain(&breach, &jobs);
        remarks.refuse(field, why);
    }
    jobs.into_iter().next()
}

type Problem = (&'static str, String);

fn candidates<'a>(answers: &Answers, catalog: &'a Catalog) -> Result<Vec<&'a Entry>, Problem> {
    let mut queues = Vec::from_iter(&catalog.queues);
    let names = Vec::from_iter(queues.iter().map(|entry| entry.name.as_str())).join(", ");
    let mut keep = |suits: &dyn Fn(&Entry) -> bool, field, why: &str| {
        queues.retain(|entry| suits(entry));
        (!queues.is_empty())
            .then_some(())
            .ok_or((field, why.to_owned()))
    };
    keep(&|_| true, "queue", "this site has no Azure queue")?;
    if let Some(name) = &answers.queue {
        if let Some(exact) = catalog.get(name) {
            return Ok(vec![exact]);
        }
        if name.contains(',') {
            let why = "name one Azure queue. A partition of the site's is one to try first";
            return Err(("queue", why.into()));
        }
        let why = format!("there is no Azure queue {name:?}. The queues are: {names}");
        keep(
            &|it| it.name.as_str().eq_ignore_ascii_case(name),
            "queue",
            &why,
        )?;
        return Ok(queues);
    }
    if answers.kind == Kind::Lab {
        let why = "no Azure queue of this site allows interactive work. \
                   `azjob new notebook` runs a notebook as a batch job";
        keep(&|it| it.queue.interactive, "queue", why)?;
    }
    if answers.gpus > 0 {
        keep(
            &|it| it.queue.gpus > 0,
            "gpus",
            "no queue for this kind of job has GPUs",
        )?;
    } else {
        let why = "every queue for this kind of job has GPUs, and it asks for none. \
                   Name a queue to pay for one all the same";
        keep(&|it| it.queue.gpus == 0, "queue", why)?;
    }
    Ok(queues)
}

/// Whether the queue is closed to it, how many limits it breaks, and by how much.
fn distance(job: &JobSpec) -> (bool, usize, u128) {
    let limits = Vec::from_iter(job.breaches().iter().map(Limit::of));
    let ratio = |it: &Limit| (u128::from(it.asked(job)) << 32) / u128::from(it.most(job).max(1));
    let ratios = limits.iter().flatten().map(ratio);
    (
        limits.iter().any(Option::is_none),
        limits.len(),
        ratios.sum(),
    )
}

/// `jobs` has one for each queue that was looked at, with the nearest first.
fn explain(breach: &Breach, jobs: &[JobSpec]) -> Problem {
    let job = &jobs[0];
    let (name, queue, account) = (&job.entry.name, &job.entry.queue, &job.account);
    match (breach, Limit::of(breach)) {
        (Breach::NoGpu(_), _) if job.answers.kind == Kind::Gpu => {
            ("queue", format!("{name} has no GPU. Choose another"))
        }
        (Breach::NoGpu(_), _) => (
            "gpus",
            format!("{name} has no GPU. Ask for none, or choose another queue"),
        ),
        (_, Some(limit)) => (limit.field(), over(limit, jobs)),
        (Breach::Account(_), _) => {
            let accounts = jobs.iter().flat_map(|job| &job.entry.queue.accounts);
            let mut accounts = Vec::from_iter(accounts.map(String::as_str));
            accounts.sort_unstable();
            accounts.dedup();
            let place = match jobs {
                [_] => name.as_str(),
                _ => "any queue for this job",
            };
            let accounts = accounts.join(", ");
            (
                "account",
                format!("{account} cannot use {place}. These can: {accounts}"),
            )
        }
        (Breach::Interactive, _) => (
            "queue",
            format!(
                "{name} runs batch jobs only. `azjob queues` shows which allow interactive work, \
                 and `azjob new notebook` runs a notebook as a batch job"
            ),
        ),
        _ => (
            "queue",
            breach.explain(name, queue).trim_end_matches('.').into(),
        ),
    }
}

fn over(limit: Limit, jobs: &[JobSpec]) -> String {
    let job = &jobs[0];
    let (name, most) = (&job.entry.name, limit.words(limit.most(job)));
    if job.answers.queue.is_some() {
        let asked = limit.words(limit.asked(job));
        return format!("{name} allows {most}, and this job asks for {asked}");
    }
    let best = jobs.iter().max_by_key(|other| limit.most(other));
    if let Some(best) = best.filter(|best| limit.most(best) > limit.most(job)) {
        let (other, more) = (&best.entry.name, limit.words(limit.most(best)));
        return format!(
            "{name} comes nearest to this job, and allows {most}. \
             {other} allows {more}, but not the rest of the job"
        );
    }
    let which = match (job.answers.gpus, job.catalog.has_gpus()) {
        (1.., _) => " with GPUs",
        (0, true) => " without GPUs",
        (0, false) => "",
    };
    format!("no queue{which} allows this job more than {most}, as {name} does")
}
