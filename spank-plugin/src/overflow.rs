//! Makes a job for the site and for Azure a job for the site alone, with a mark by which burstd may add the rest.

use azburst_model::Overflow;
use azburst_policy::Period;

use crate::Refusal;
use crate::boundary::{self, Level, Options, OwnOption};
use crate::target::Target;

/// Leaves room in Slurm's 1,024 bytes for a ticket.
const LONGEST_COMMENT: usize = 800;
const LONGEST_WAIT: Period = Period::from_minutes(365 * 24 * 60);

/// `None` for a job that is to take whichever side is first from the start.
pub fn of(target: Option<&Target>) -> Result<Option<Overflow>, Refusal> {
    let typed = boundary::given(OwnOption::BurstAfter);
    let Some(target) = target.filter(|target| !target.site_partitions.is_empty()) else {
        if typed.is_some() {
            let why = "warning: --burst-after does nothing unless --partition names one of the site's and an Azure queue.";
            boundary::log(Level::Info, why);
        }
        return Ok(None);
    };
    let wait = typed.map(|text| {
        let minutes = text
            .trim()
            .parse::<u32>()
            .map(|it| Period::from_minutes(it.into()));
        let wait = minutes
            .or_else(|_| text.parse())
            .ok()
            .filter(|it| *it <= LONGEST_WAIT);
        wait.ok_or_else(|| {
            vec![format!(
                "--burst-after is {text:?}. Give minutes, or a time like 2h or 01:30:00."
            )]
        })
    });
    let wait = wait.transpose()?;
    let waits = Vec::from_iter(
        target
            .queues()
            .map(|(name, queue)| (name, wait.or(queue.burst_after))),
    );
    let is_wanted = waits.iter().any(|(_, wait)| wait.is_some());
    let waits = waits
        .into_iter()
        .map(|(name, wait)| (name.clone(), wait.unwrap_or_default()));
    Ok(is_wanted.then(|| Overflow(waits.collect())))
}

/// Call when the job has been judged, which takes the queues that it does not fit out of its list.
pub fn apply(
    options: &Options,
    target: &Target,
    mut overflow: Overflow,
    judged: Result<(), Refusal>,
) {
    let listed = options.text(c"partition").unwrap_or_default();
    overflow
        .0
        .retain(|(name, _)| listed.split(',').any(|it| it == name.as_str()));
    options.set(c"partition", target.site_partitions.join(","));
    let mut comment = options.value(c"comment").unwrap_or_default();
    comment.push(if comment.is_empty() { "" } else { " " });
    comment.push(overflow.to_string());
    let too_long = || vec!["Its --comment is too long.".to_owned()];
    match judged.and(
        (comment.len() <= LONGEST_COMMENT)
            .then_some(())
            .ok_or_else(too_long),
    ) {
        Ok(()) if overflow.0.is_empty() => {}
        Ok(()) => options.set(c"comment", comment),
        Err(reasons) => reasons.iter().for_each(|why| {
            boundary::log(
                Level::Notice,
                &format!("warning: this job will run only at the site. {why}"),
            );
        }),
    }
}
