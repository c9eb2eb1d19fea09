//! Whether a queue can have another machine now, and if not, why not.

use azburst_api::status::Pause;
use azburst_policy::{Queue, QueueName, SlurmRelease};
use jiff::Timestamp;

use crate::memory::{Memory, Offer, Scope, Setback, one_line};

#[derive(Clone, Debug)]
pub enum Outlook<'a> {
    Open(Offer),
    /// A pause has run out. One machine goes first, and the rest follow if it works.
    Trial(Offer, &'a Setback),
    /// No machine can be had. Those that are up go on taking jobs.
    Failing(Pause, &'a Setback),
    /// No job may start, even on a machine that is up.
    Closed(Pause),
}

impl Outlook<'_> {
    pub fn pause(&self) -> Option<&Pause> {
        match self {
            Self::Open(_) | Self::Trial(..) => None,
            Self::Failing(pause, _) | Self::Closed(pause) => Some(pause),
        }
    }
}

/// Each size in each zone, in the order in which they are tried: all on Spot before any on demand.
pub fn offers(queue: &Queue) -> impl Iterator<Item = Offer> {
    let markets = std::iter::once(queue.spot).chain(queue.spot_fallback.then_some(false));
    let sizes = || std::iter::once(&queue.size).chain(&queue.fallback_sizes);
    let choices = markets.flat_map(move |spot| sizes().map(move |size| (spot, size)));
    choices.flat_map(move |(spot, size)| {
        let zones = queue.zones.iter().copied().map(Some);
        zones
            .chain(queue.zones.is_empty().then_some(None))
            .map(move |zone| Offer {
                region: queue.region.clone(),
                size: size.clone(),
                zone,
                spot,
            })
    })
}

pub fn outlook<'a>(
    name: &QueueName,
    queue: &Queue,
    release: Option<SlurmRelease>,
    memory: &'a Memory,
    now: Timestamp,
) -> Outlook<'a> {
    let closed = |reason| {
        Outlook::Closed(Pause {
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
    if let Some(reason) = memory.paused.get(name) {
        return closed(format!(
            "an admin paused the queue: {reason}. `burstd unpause {name}` opens it"
        ));
    }
    if let Some(reason) = memory.run.unfunded.get(name) {
        return closed(reason.clone());
    }
    let mut soonest: Option<(Timestamp, &Setback)> = None;
    let mut trial = None;
    for offer in offers(queue) {
        let setbacks = || {
            memory
                .setbacks
                .iter()
                .filter(|s| s.scope.covers(name, &offer))
        };
        // A trial of the boot is the longer one, so it goes before any other that has run out.
        let rank = |s: &Setback| {
            (
                s.is_active(now).then_some(s.until),
                matches!(s.scope, Scope::Boots(_)),
            )
        };
        match setbacks()
            .filter_map(|s| Some((s.until?, s)))
            .max_by_key(|(_, s)| rank(s))
        {
            None => return Outlook::Open(offer),
            // While its trial is under way, the other jobs take whatever else is open.
            Some((until, setback)) if until <= now => {
                if trial.is_none() && !memory.all().any(|machine| setback.is_tried_by(machine)) {
                    return Outlook::Trial(offer, setback);
                }
                trial = trial.or(Some(Outlook::Trial(offer, setback)));
            }
            Some(this) => soonest = soonest.filter(|(until, _)| *until <= this.0).or(Some(this)),
        }
    }
    if let Some(trial) = trial {
        return trial;
    }
    let (until, setback) = soonest.expect("a queue has at least one offer");
    let reason = format!(
        "{}. The next try is at {} UTC, or when an admin runs `burstd unpause {name}`",
        one_line(&setback.cause, 300),
        until.strftime("%H:%M:%S"),
    );
    let next_try = Some(until);
    Outlook::Failing(Pause { reason, next_try }, setback)
}
