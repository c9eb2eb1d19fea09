//! Azure's rate limits: ARM's for the principal, then Compute's for the region and for the VM.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::http::Reply;
use super::identity::Principal;
use super::settings::Settings;

/// The classes of call that ARM counts apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, clap::ValueEnum, Serialize, Deserialize)]
pub enum Class {
    Create,
    Delete,
    Read,
}

/// The kinds of call that Compute counts apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Policy {
    PutVm,
    UpdateVm,
    DeleteVm,
    GetVm,
    ListVms,
    GetOperation,
}

/// A burst, and the refill in a minute.
type Rate = (f64, f64);

impl Policy {
    /// For the region, and for one VM.
    fn rates(self) -> (Rate, Option<Rate>) {
        match self {
            Self::PutVm | Self::UpdateVm | Self::DeleteVm => ((1500.0, 500.0), Some((12.0, 4.0))),
            Self::GetVm => ((24000.0, 8000.0), Some((36.0, 12.0))),
            Self::ListVms => ((900.0, 300.0), None),
            Self::GetOperation => ((15000.0, 5000.0), Some((45.0, 15.0))),
        }
    }
}

#[derive(PartialEq, Eq, Hash)]
enum Bucket {
    Principal(Principal, Class),
    Region(Policy, String),
    Vm(Policy, String),
}

#[derive(Default)]
pub struct Limits {
    /// The calls left in each bucket when it was last used.
    buckets: HashMap<Bucket, (f64, Instant)>,
    pub throttled_until: HashMap<Class, Instant>,
    pub out_until: HashMap<Class, Instant>,
    pub regions_out_until: HashMap<String, Instant>,
}

impl Limits {
    /// Admits a call to ARM, and gives the header that says how many more would be.
    pub fn arm(
        &mut self,
        principal: Principal,
        class: Class,
        settings: &Settings,
    ) -> Result<(&'static str, u32), Reply> {
        let left = |until: &HashMap<Class, Instant>| {
            until.get(&class)?.checked_duration_since(Instant::now())
        };
        if left(&self.out_until).is_some() {
            return Err(unavailable());
        }
        let (header, burst, refill) = match class {
            Class::Create => ("x-ms-ratelimit-remaining-subscription-writes", 200.0, 600.0),
            Class::Delete => (
                "x-ms-ratelimit-remaining-subscription-deletes",
                200.0,
                600.0,
            ),
            Class::Read => ("x-ms-ratelimit-remaining-subscription-reads", 250.0, 1500.0),
        };
        let rate = (
            burst,
            refill * f64::from(settings.arm_refill_percent.get()) / 100.0,
        );
        let taken = match left(&self.throttled_until).filter(|_| principal != Principal::Timer) {
            Some(wait) => Err(wait),
            None => self.take(Bucket::Principal(principal, class), rate, settings),
        };
        let message =
            "Number of requests for the subscription exceeded the limit. Please try again later.";
        taken
            .map(|left| (header, left))
            .map_err(|wait| throttled("SubscriptionRequestsThrottled", message, wait, settings))
    }

    pub fn compute(
        &mut self,
        policy: Policy,
        region: &str,
        vm: &str,
        settings: &Settings,
    ) -> Result<(), Reply> {
        if self.regions_out_until.get(region) > Some(&Instant::now()) {
            return Err(unavailable());
        }
        let (regional, own) = policy.rates();
        let mut taken = self.take(Bucket::Region(policy, region.into()), regional, settings);
        if let (Ok(_), Some(own)) = (taken, own) {
            taken = self.take(Bucket::Vm(policy, vm.into()), own, settings);
        }
        let message = "The server rejected the request because too many requests have been received for this subscription.";
        taken
            .map(drop)
            .map_err(|wait| throttled("OperationNotAllowed", message, wait, settings))
    }

    /// The calls left after this one, or the wait until one is allowed.
    fn take(
        &mut self,
        bucket: Bucket,
        (burst, refill): Rate,
        settings: &Settings,
    ) -> Result<u32, Duration> {
        if !settings.rate_limits {
            return Ok(burst as u32);
        }
        let now = Instant::now();
        let (left, since) = self.buckets.entry(bucket).or_insert((burst, now));
        *left = burst.min(*left + (now - *since).as_secs_f64() * refill / 60.0);
        *since = now;
        if *left < 1.0 {
            return Err(Duration::from_secs_f64((1.0 - *left) * 60.0 / refill));
        }
        *left -= 1.0;
        Ok(*left as u32)
    }
}

fn unavailable() -> Reply {
    let message = "The service is unavailable now. Please retry the request later.";
    Reply::error(503, "ServiceUnavailable", message)
}

pub fn throttled(code: &str, message: &str, wait: Duration, settings: &Settings) -> Reply {
    let error = json!({"code": code, "message": message, "details": [{"code": "TooManyRequests", "message": message}]});
    let body = if settings.bare_throttle_errors {
        error
    } else {
        json!({"error": error})
    };
    Reply::json(429, body).with("retry-after", wait.as_secs_f64().ceil().max(1.0))
}
