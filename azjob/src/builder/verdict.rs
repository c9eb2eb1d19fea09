//! The one judgement of a form, which the flags, the questions and the web page all show.

use azburst_policy::Period;

use super::answers::Answers;
use super::form::{Form, Kind};
use super::job::JobSpec;
use super::remarks::Remarks;
use super::{choice, needs, script};
use crate::catalog::{Catalog, Entry};

pub struct Verdict<'a> {
    /// The job's queue, or the one that the problems are about.
    pub entry: Option<&'a Entry>,
    /// `None` if there is any problem.
    pub job: Option<JobSpec<'a>>,
    pub remarks: Remarks,
}

impl<'a> Verdict<'a> {
    pub fn on(form: &Form, catalog: &'a Catalog) -> Self {
        let mut remarks = Remarks::default();
        let answers = Answers::read(form, catalog, &mut remarks);
        let job = choice::choose(&answers, catalog, &mut remarks);
        if let Some(job) = &job {
            judge_overflow(job, &mut remarks);
            add_notes(job, &mut remarks);
        }
        Self {
            entry: job.as_ref().map(|job| job.entry),
            job: job.filter(|_| remarks.problems.is_empty()),
            remarks,
        }
    }
}

fn judge_overflow(job: &JobSpec, remarks: &mut Remarks) {
    let Some(list) = &job.answers.try_first else {
        if job.answers.burst_after.is_some() {
            let why = "name a partition to try first, or leave this empty";
            remarks.refuse("burst-after", why);
        }
        return;
    };
    let known = job.catalog.rules.partitions.as_ref();
    for name in list.split(',') {
        let why = match known.map(|known| (known, known.get(name))) {
            _ if job.catalog.get(name).is_some() => {
                format!("{name} is an Azure queue. Name a partition of the site's")
            }
            Some((known, None)) => {
                let names = Vec::from_iter(known.keys().map(String::as_str)).join(", ");
                format!("the site has no partition {name}. It has: {names}")
            }
            Some((_, Some(&Some(most)))) if job.time.minutes() > most => {
                let (most, asked) = (Period::from_minutes(most), job.time);
                format!("{name} allows {most}, and this job asks for {asked}")
            }
            _ => continue,
        };
        remarks.refuse("try-first", why);
    }
    if known.is_none() {
        remarks.note(
            "try-first",
            "the site's partitions are not known here, so sbatch will judge it",
        );
    }
}

fn add_notes(job: &JobSpec, remarks: &mut Remarks) {
    let (answers, name, queue) = (&job.answers, &job.entry.name, &job.entry.queue);
    let mut note = |field, text: Option<String>| text.map(|text| remarks.note(field, text));
    let (account, parents) = (&job.account, queue.accounts.join(" or "));
    let unchecked =
        format!("sbatch takes {account} only if it is below {parents}, which is not known here");
    note("account", job.is_account_assumed().then_some(unchecked));
    let doubt = answers
        .tasks
        .as_ref()
        .and_then(|it| it.doubt(&job.catalog.rules));
    note("tasks", doubt.map(String::from));
    let is_wasted = queue.gpus > 0 && answers.gpus == 0 && answers.kind != Kind::CleanUp;
    let wasted = format!("the job pays {name}'s price, and gets no GPU unless it asks for one");
    note("gpus", is_wasted.then_some(wasted));
    let spread = format!(
        "the ranks are on {} machines. Memory and GPUs are for each",
        job.machines
    );
    note(
        "cores",
        (job.machines > 1 && job.cores <= job.machines * queue.cores).then_some(spread),
    );
    let is_all = answers.memory.is_some_and(|it| it.bytes() == 0);
    note(
        "memory",
        is_all.then(|| "0 is all of a machine's memory".into()),
    );
    let wrapped = match answers.kind {
        Kind::Mpi => {
            "every rank runs all of it. What must run once belongs with the lines to run first"
        }
        _ => "all of it runs in the image's sh, which may lack what only bash has",
    };
    note(
        "command",
        script::has_own_shell(answers).then(|| wrapped.into()),
    );
    let shell = format!("{}\n{}", answers.setup, answers.command);
    let lacking = needs::left_out(&shell, &answers.needs, &job.catalog.project_dirs);
    let advice = "Name it here, unless it is in the folder that you submit from";
    note(
        "needs",
        lacking.map(|it| format!("the job uses {}. {advice}", it.display())),
    );
}
