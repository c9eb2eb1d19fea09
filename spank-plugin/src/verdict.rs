//! Judges a job against each Azure queue that it names.

use std::cell::LazyCell;

use azburst_policy::QueueName;
use azburst_policy::limits::{self, Breach};
use azburst_policy::request::Request;

use crate::boundary::{self, Level, Options};
use crate::scontrol::Scontrol;
use crate::target::Target;
use crate::{Refusal, account, request};

/// Returns the request of a job that may go on, or `None` if it can go on only at the site. Queues
/// that it does not fit are taken out of its list.
pub fn on(
    options: &Options,
    target: &Target,
    interactive: bool,
) -> Result<Option<Request>, Refusal> {
    let scontrol = Scontrol::new(&target.config);
    let enforced = LazyCell::new(|| scontrol.setting("EnforcePartLimits"));
    let mut request = Request {
        interactive,
        account: account::look_up(options.text(c"account"), &scontrol),
        ..request::read(options)
    };
    // Where Slurm accepts such a job, it shortens it to fit.
    if request.time_min.is_some() && !matches!(enforced.as_deref(), Some("all" | "any")) {
        request.time = None;
    }
    let mut found = Vec::new();
    for (name, queue) in target.queues() {
        let breaches = limits::judge(&request, queue).into_iter();
        found.extend(breaches.map(|breach| (name, queue, breach)));
    }
    if found.is_empty() {
        warn_of_eviction(options, target, &scontrol);
        return Ok(Some(request));
    }
    let sentences = found.iter().map(|(name, queue, b)| b.explain(name, queue));
    let is_unfit = |name| found.iter().any(|(unfit, ..)| *unfit == name);
    let fits_none = target.queues.iter().all(is_unfit);
    if fits_none && target.site_partitions.is_empty() {
        return Err(sentences.collect());
    }

    // Slurm may still run the job in another partition of its list.
    let own_rule = found.iter().any(|(.., b)| *b == Breach::Interactive);
    let binding = found.iter().find(|(_, queue, b)| {
        *b == Breach::Interactive || limits::refuses_whole_list(&request, queue)
    });
    if let Some((name, ..)) = binding.filter(|_| own_rule || enforced.as_deref() == Some("all")) {
        let fix = format!("Or take {name} out of --partition.");
        return Err(sentences.chain([fix]).collect());
    }
    for sentence in sentences {
        let warning =
            format!("warning: this job will have to run elsewhere in its list: {sentence}");
        boundary::log(Level::Info, &warning);
    }
    // Slurm can refuse the whole list for them. And a job that fits none is not pushed for, so it
    // must not reach Azure if the verdict was wrong.
    let fitting = target.queues.iter().filter(|name| !is_unfit(name));
    let site = target.site_partitions.iter().map(String::as_str);
    let left: Vec<&str> = site.chain(fitting.map(QueueName::as_str)).collect();
    options.set(c"partition", left.join(","));
    Ok((!fits_none).then_some(request))
}

fn warn_of_eviction(options: &Options, target: &Target, scontrol: &Scontrol) {
    let Some((name, _)) = target.queues().find(|(_, queue)| queue.spot) else {
        return;
    };
    // srun and salloc have neither option, and their jobs are never requeued.
    let fix = match options.text(c"no-requeue").as_deref() {
        Some("no-requeue") => "Remove --no-requeue",
        Some("unset") if scontrol.setting("JobRequeue").as_deref() == Some("0") => "Add --requeue",
        _ => return,
    };
    let warning = format!(
        "warning: Azure can take {name}'s Spot machines back at any time, and this job would \
         then fail. {fix} to have it run again."
    );
    boundary::log(Level::Info, &warning);
}
