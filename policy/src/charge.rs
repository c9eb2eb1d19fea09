//! What an attempt at a job is charged.

use std::fmt;
use std::iter::Sum;

use serde::{Deserialize, Serialize};

use crate::{Dollars, Period};
use azburst_text::counted;

/// Cores held, times minutes run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(transparent)]
pub struct CoreMinutes(u64);

impl CoreMinutes {
    pub const fn new(count: u64) -> Self {
        Self(count)
    }

    /// What one attempt used.
    ///
    /// `ran` is `None` if its script never started. Slurm's Elapsed cannot tell: for an attempt that
    /// ended while its machine was being created, it is the length of that wait, which is free.
    pub fn for_attempt(cores: u32, ran: Option<Period>) -> Self {
        // Slurm counts whole seconds, so a script that ran for less than one shows as zero.
        let minutes = ran.map_or(0, |ran| ran.minutes().max(1));
        Self(minutes.saturating_mul(cores.into()))
    }

    /// What a queue with this weight charges for that use.
    pub fn times(self, weight: u32) -> Self {
        Self(self.0.saturating_mul(weight.into()))
    }

    /// What this use, before any weight, is worth on machines of this price and size.
    pub fn in_dollars(self, machine_per_hour: Dollars, machine_cores: u32) -> Dollars {
        machine_per_hour.share(self.0, 60 * u64::from(machine_cores))
    }

    pub const fn count(self) -> u64 {
        self.0
    }

    /// For sums with a balance, which can be negative.
    pub fn signed(self) -> i64 {
        self.0.try_into().unwrap_or(i64::MAX)
    }
}

impl Sum for CoreMinutes {
    fn sum<I: Iterator<Item = Self>>(charges: I) -> Self {
        Self(charges.fold(0, |sum, charge| sum.saturating_add(charge.0)))
    }
}

impl fmt::Display for CoreMinutes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&counted(self.0, "core-minute"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn two_cores_for(seconds: u64) -> CoreMinutes {
        CoreMinutes::for_attempt(2, Some(Period::from_seconds(seconds)))
    }

    #[test]
    fn minutes_are_rounded_up_before_they_are_multiplied() {
        let charges = [0, 1, 60, 250, 300, 301].map(|seconds| two_cores_for(seconds).count());
        assert_eq!(charges, [2, 2, 2, 10, 10, 12]);
    }

    #[test]
    fn an_attempt_that_never_ran_is_free() {
        assert_eq!(CoreMinutes::for_attempt(2, None).count(), 0);
    }

    #[test]
    fn each_attempt_is_rounded_on_its_own() {
        let total: CoreMinutes = [10, 10].map(two_cores_for).into_iter().sum();
        assert_eq!(total.to_string(), "4 core-minutes");
    }

    #[test]
    fn a_dollar_buys_1250_core_minutes_on_the_reference_queue() {
        let config = crate::Config::parse(include_str!("../../azburst.yaml.example")).unwrap();
        let queue = &config.queues["eus-test"];
        let dollars = CoreMinutes(1250).in_dollars(queue.dollars_per_hour.unwrap(), queue.cores);
        assert_eq!(dollars, Dollars::from_millionths(1_000_000));
        assert_eq!(dollars.to_string(), "$1.00");
    }
}
