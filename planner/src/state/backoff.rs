//! Failures that keep burstd from asking Azure for the same thing again at once.

use azburst_policy::config::VmSize;
use azburst_policy::{Period, QueueName, RegionName};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Machine, Provisioning};
use crate::fault::Reach;
use crate::offer::Offer;
use crate::time::later;

/// One machine can fail to boot by chance. Three in a row point to the image or the network.
const BOOT_FAILURES_TO_PAUSE: u32 = 3;
const MOST_DOUBLINGS: u32 = 4;

/// What a backoff applies to.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Scope {
    Offer(Offer),
    Size(QueueName, VmSize),
    Family(RegionName, String),
    Spot(RegionName),
    OnDemand(RegionName),
    Region(RegionName),
    Queue(QueueName),
    /// A queue whose machines are created and then fail.
    Boots(QueueName),
    Access,
}

impl Scope {
    pub fn of(reach: Reach, queue: &QueueName, offer: &Offer) -> Self {
        match reach {
            Reach::Zone => Self::Offer(offer.clone()),
            Reach::Size => Self::Size(queue.clone(), offer.size.clone()),
            // A Spot machine counts against one quota only, whatever the message calls it.
            Reach::Family | Reach::OnDemand if offer.spot => Self::Spot(offer.region.clone()),
            Reach::Family => Self::Family(offer.region.clone(), offer.family()),
            Reach::Spot => Self::Spot(offer.region.clone()),
            Reach::OnDemand => Self::OnDemand(offer.region.clone()),
            Reach::Region => Self::Region(offer.region.clone()),
            Reach::Queue => Self::Queue(queue.clone()),
            Reach::Access => Self::Access,
        }
    }

    pub fn covers(&self, queue: &QueueName, offer: &Offer) -> bool {
        match self {
            Self::Offer(that) => that == offer,
            Self::Size(that, size) => that == queue && *size == offer.size,
            Self::Family(region, family) => {
                *region == offer.region && !offer.spot && *family == offer.family()
            }
            Self::Spot(region) => *region == offer.region && offer.spot,
            Self::OnDemand(region) => *region == offer.region && !offer.spot,
            Self::Region(region) => *region == offer.region,
            Self::Queue(that) | Self::Boots(that) => that == queue,
            Self::Access => true,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Backoff {
    pub scope: Scope,
    /// In plain words, for users too.
    pub cause: String,
    /// In Azure's or the machine's words, for the admin.
    pub detail: String,
    /// The last failure.
    pub at: Timestamp,
    /// Failures since the last success.
    #[serde(rename = "strikes")]
    pub failures: u32,
    /// Pauses so far. A success does not reset it: a job for two machines with quota for one has a
    /// success in every try.
    pub pauses: u32,
    /// Nothing is tried before this, and one machine at a time after it. A success clears it.
    pub until: Option<Timestamp>,
}

/// One failure.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Failure {
    pub scope: Scope,
    pub cause: String,
    pub detail: String,
    pub first_pause: Period,
    /// It needs a person, so the longest pause comes first.
    pub needs_admin: bool,
}

impl Backoff {
    pub fn new(scope: Scope, at: Timestamp) -> Self {
        Self {
            scope,
            cause: String::new(),
            detail: String::new(),
            at,
            failures: 0,
            pauses: 0,
            until: None,
        }
    }

    pub fn is_active(&self, now: Timestamp) -> bool {
        self.until.is_some_and(|until| now < until)
    }

    /// Whether this machine will soon show if the trouble has passed.
    pub fn is_tried_by(&self, machine: &Machine) -> bool {
        let unproven = match self.scope {
            Scope::Boots(_) => !machine.was_ready(),
            _ => !matches!(machine.provisioning, Provisioning::Created(_)),
        };
        unproven && machine.is_live() && self.scope.covers(&machine.queue, &machine.offer)
    }

    /// Machines that fail together make one pause, not one each.
    pub fn add(&mut self, failure: &Failure, now: Timestamp) {
        self.at = now;
        self.failures = self.failures.saturating_add(1);
        let tolerated =
            matches!(self.scope, Scope::Boots(_)) && self.failures < BOOT_FAILURES_TO_PAUSE;
        if tolerated || self.is_active(now) {
            return;
        }
        let doublings = if failure.needs_admin {
            MOST_DOUBLINGS
        } else {
            self.pauses.min(MOST_DOUBLINGS)
        };
        self.until = Some(later(now, failure.first_pause.seconds() << doublings));
        self.pauses = self.pauses.saturating_add(1);
        self.cause.clone_from(&failure.cause);
        self.detail.clone_from(&failure.detail);
    }

    /// A machine that was asked for before the pause ended proves nothing about the time since.
    pub fn succeed(&mut self, requested: Timestamp) {
        if self.until.is_none_or(|until| requested >= until) {
            self.clear();
        }
    }

    pub fn clear(&mut self) {
        (self.failures, self.until) = (0, None);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_quota_sets_aside_the_market_that_met_it_and_not_the_other() {
        let queue = &"queue".parse().unwrap();
        let offer = |spot| Offer {
            region: "eastus".parse().unwrap(),
            size: "Standard_D2s_v5".parse().unwrap(),
            zone: None,
            spot,
        };
        for reach in [Reach::Family, Reach::OnDemand] {
            for spot in [false, true] {
                let scope = Scope::of(reach, queue, &offer(spot));
                assert!(scope.covers(queue, &offer(spot)), "{scope:?}");
                assert!(!scope.covers(queue, &offer(!spot)), "{scope:?}");
            }
        }
    }
}
