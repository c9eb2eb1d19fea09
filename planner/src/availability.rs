//! Whether a queue can have another machine now, and if not, why not.

use azburst_model::Pause;
use azburst_policy::{Queue, QueueName, SlurmRelease};
use jiff::Timestamp;

use crate::offer::{Offer, offers};
use crate::state::{Backoff, Scope, State};
use azburst_text::one_line;

#[derive(Clone, Debug)]
pub enum Availability<'a> {
    Open(Offer),
    /// A pause has run out. One machine goes first, and the rest follow if it works.
    Trial(Offer, &'a Backoff),
    /// No machine can be had. Those that are up go on taking jobs.
    Failing(Pause, &'a Backoff),
    /// No job may start, even on a machine that is up.
    Closed(Pause),
}

impl Availability<'_> {
    pub fn pause(&self) -> Option<&Pause> {
        match self {
            Self::Open(_) | Self::Trial(..) => None,
            Self::Failing(pause, _) | Self::Closed(pause) => Some(pause),
        }
    }
}

pub fn availability<'a>(
    name: &QueueName,
    queue: &Queue,
    release: Option<SlurmRelease>,
    state: &'a State,
    now: Timestamp,
) -> Availability<'a> {
    let closed = |reason| {
        Availability::Closed(Pause {
            reason,
            next_try: None,
        })
    };
    if let Some(release) = release.filter(|release| !release.is_known()) {
        return closed(format!(
            "this azburst does not know Slurm {release}, so sbatch cannot push a job's files. \
             An admin must upgrade azburst"
        ));
    }
    if let Some(reason) = state.paused.get(name) {
        return closed(format!(
            "an admin paused the queue: {reason}. `burstd unpause {name}` opens it"
        ));
    }
    if let Some(reason) = state.run.unfunded.get(name) {
        return closed(reason.clone());
    }
    let mut soonest: Option<(Timestamp, &Backoff)> = None;
    let mut trial = None;
    for offer in offers(queue) {
        let backoffs = || {
            state
                .backoffs
                .iter()
                .filter(|s| s.scope.covers(name, &offer))
        };
        // A trial of the boot is the longer one, so it goes before any other that has run out.
        let rank = |s: &Backoff| {
            (
                s.is_active(now).then_some(s.until),
                matches!(s.scope, Scope::Boots(_)),
            )
        };
        match backoffs()
            .filter_map(|s| Some((s.until?, s)))
            .max_by_key(|(_, s)| rank(s))
        {
            None => return Availability::Open(offer),
            // While its trial is under way, the other jobs take whatever else is open.
            Some((until, backoff)) if until <= now => {
                if trial.is_none() && !state.all().any(|machine| backoff.is_tried_by(machine)) {
                    return Availability::Trial(offer, backoff);
                }
                trial = trial.or(Some(Availability::Trial(offer, backoff)));
            }
            Some(this) => soonest = soonest.filter(|(until, _)| *until <= this.0).or(Some(this)),
        }
    }
    if let Some(trial) = trial {
        return trial;
    }
    let (until, backoff) = soonest.expect("a queue has at least one offer");
    let reason = format!(
        "{}. The next try is at {} UTC, or when an admin runs `burstd unpause {name}`",
        one_line(&backoff.cause, 300),
        until.strftime("%H:%M:%S"),
    );
    let next_try = Some(until);
    Availability::Failing(Pause { reason, next_try }, backoff)
}
