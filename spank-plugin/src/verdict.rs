//! Judges a job against each Azure queue that it names.

use std::cell::LazyCell;

use azburst_policy::limits::{self, Breach};
use azburst_policy::request::Request;

use crate::boundary::{self, Level, Options};
use crate::scontrol::Scontrol;
use crate::target::Target;
use crate::{Refusal, account, request};

pub fn on(options: &Options, target: &Target, interactive: bool) -> Result<(), Refusal> {
    let scontrol = Scontrol::new(&target.config);
    let enforced = LazyCell::new(|| scontrol.setting("EnforcePartLimits"));
    let mut request = Request {
        interactive,
        account: account::look_up(options.text(c"account"), &scontrol),
        ..request::read(options)
    };
    // Where Slurm accepts such a job, it shortens it to fit.
    if request.time_min.is_some() && enforced.as_deref() == Some("no") {
        request.time = None;
    }
    let mut found = Vec::new();
    for (name, queue) in target.queues() {
        let breaches = limits::judge(&request, queue).into_iter();
        found.extend(breaches.map(|breach| (name, queue, breach)));
    }
    if found.is_empty() {
        return Ok(());
    }
    let sentences = found.iter().map(|(name, queue, b)| b.explain(name, queue));
    let is_unfit = |name| found.iter().any(|(unfit, ..)| *unfit == name);
    if !target.lists_others && target.queues.iter().all(is_unfit) {
        return Err(sentences.collect());
    }

    // Slurm may still run the job in another partition of its list.
    let binding = found
        .iter()
        .find(|(_, queue, b)| *b == Breach::Interactive || limits::binds_a_list(&request, queue));
    if let Some((name, ..)) = binding.filter(|_| interactive || enforced.as_deref() == Some("all"))
    {
        let mend = format!("Or take {name} out of --partition.");
        return Err(sentences.chain([mend]).collect());
    }
    for sentence in sentences {
        let warning =
            format!("warning: this job will have to run elsewhere in its list: {sentence}");
        boundary::log(Level::Info, &warning);
    }
    Ok(())
}
