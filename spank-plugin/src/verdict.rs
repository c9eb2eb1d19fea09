//! Judges a job against each Azure queue that it names.

use azburst_policy::limits::{self, Breach};
use azburst_policy::request::Request;

use crate::boundary::{self, Level, Options};
use crate::scontrol::Scontrol;
use crate::target::Target;
use crate::{Refusal, account, request};

pub fn on(options: &Options, target: &Target, interactive: bool) -> Result<(), Refusal> {
    let scontrol = Scontrol::new(&target.config);
    let request = Request {
        interactive,
        account: account::look_up(options.text(c"account"), &scontrol),
        ..request::read(options)
    };
    let mut found = Vec::new();
    for (name, queue) in target.queues() {
        let breaches = limits::judge(&request, queue).into_iter();
        found.extend(breaches.map(|breach| (name, queue, breach)));
    }
    let sentences = found.iter().map(|(name, queue, b)| b.explain(name, queue));
    if found.is_empty() {
        return Ok(());
    }
    if !target.is_list {
        return Err(sentences.collect());
    }

    // Slurm may still run the job in another partition of its list.
    let binding = found.iter().any(|(_, queue, b)| b.binds_a_list(queue));
    let own_rule = found.iter().any(|(.., b)| *b == Breach::Interactive);
    let enforced = || scontrol.setting("EnforcePartLimits").as_deref() == Some("all");
    if own_rule || (binding && enforced()) {
        let mend = format!("Or take {} out of --partition.", found[0].0);
        return Err(sentences.chain([mend]).collect());
    }
    for sentence in sentences {
        let warning =
            format!("warning: this job will have to run elsewhere in its list: {sentence}");
        boundary::log(Level::Info, &warning);
    }
    Ok(())
}
