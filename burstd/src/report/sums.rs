//! The figures of one line of the report.

use std::cmp::Reverse;
use std::ops::AddAssign;

use azburst_policy::Dollars;
use serde::ser::{Serialize, SerializeStruct, Serializer};

use super::life::Costs;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Sums {
    pub attempts: u64,
    pub core_minutes: u64,
    /// What those core-minutes come to at list price.
    pub charged_dollars: Dollars,
    /// The three below together.
    pub machine_dollars: Dollars,
    pub boot_dollars: Dollars,
    pub job_dollars: Dollars,
    pub idle_dollars: Dollars,
}

impl Sums {
    /// Of the machines' cost, from 0 to 1. `None` if they cost nothing.
    pub fn idle_share(&self) -> Option<f64> {
        let share = self.idle_dollars.as_f64() / self.machine_dollars.as_f64();
        share.is_finite().then(|| (share * 1e4).round() / 1e4)
    }

    /// Sorts the highest spending first.
    pub fn rank(&self) -> Reverse<[Dollars; 2]> {
        Reverse([self.machine_dollars, self.charged_dollars])
    }
}

impl From<Costs> for Sums {
    fn from(costs: Costs) -> Self {
        Self {
            machine_dollars: costs.total(),
            boot_dollars: costs.boot,
            job_dollars: costs.jobs,
            idle_dollars: costs.idle,
            ..Self::default()
        }
    }
}

impl AddAssign for Sums {
    fn add_assign(&mut self, other: Self) {
        self.attempts += other.attempts;
        self.core_minutes += other.core_minutes;
        self.charged_dollars += other.charged_dollars;
        self.machine_dollars += other.machine_dollars;
        self.boot_dollars += other.boot_dollars;
        self.job_dollars += other.job_dollars;
        self.idle_dollars += other.idle_dollars;
    }
}

impl Serialize for Sums {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut sums = serializer.serialize_struct("Sums", 8)?;
        sums.serialize_field("attempts", &self.attempts)?;
        sums.serialize_field("core_minutes", &self.core_minutes)?;
        sums.serialize_field("charged_dollars", &self.charged_dollars)?;
        sums.serialize_field("machine_dollars", &self.machine_dollars)?;
        sums.serialize_field("boot_dollars", &self.boot_dollars)?;
        sums.serialize_field("job_dollars", &self.job_dollars)?;
        sums.serialize_field("idle_dollars", &self.idle_dollars)?;
        sums.serialize_field("idle_share", &self.idle_share())?;
        sums.end()
    }
}
