//! A model of the ledger, with one account, and the promise that it is never overdrawn.

use std::collections::{BTreeMap, BTreeSet};

use azburst_model::JobId;
use azburst_planner::{Ruling, Rulings};
use azburst_policy::CoreMinutes;
use azburst_policy::credit::{Balance, Credit};

use crate::world::Verdict;

pub const ACCOUNT: &str = "a";

#[derive(Default)]
pub struct Ledger {
    /// The core-minutes that are left, unless they are unlimited.
    credit: Option<i64>,
    /// What running jobs had reserved beyond the amount that an admin last set.
    allowed_debt: i64,
    passed: BTreeMap<JobId, CoreMinutes>,
    refused: BTreeSet<JobId>,
    /// A planted fault.
    pub admits_anything: bool,
}

impl Ledger {
    pub fn credit(&self) -> Option<i64> {
        self.credit
    }

    pub fn set(&mut self, credit: Option<i64>) {
        self.credit = credit;
        self.allowed_debt = (-self.balance([]).free().count()).max(0);
    }

    /// With the jobs that have their machines, but for those that were refused.
    pub fn balance(&self, started: impl IntoIterator<Item = (JobId, CoreMinutes)>) -> Balance {
        let mut reserved = self.passed.clone();
        reserved.extend(
            started
                .into_iter()
                .filter(|(job, _)| !self.refused.contains(job)),
        );
        Balance {
            left: self.credit.map_or(Credit::Unlimited, Credit::Limited),
            reserved: reserved.into_values().sum(),
            ..Balance::of(ACCOUNT, &[])
        }
    }

    pub fn admit(&mut self, job: JobId, most: CoreMinutes) -> bool {
        let fits = !self.refused.contains(&job) && self.balance([]).take("", most, 1) == 1;
        match fits || self.admits_anything {
            true => drop(self.passed.insert(job, most)),
            false => drop(self.refused.insert(job)),
        }
        self.passed.contains_key(&job)
    }

    /// Whether it was in time.
    pub fn refuse(&mut self, job: JobId) -> bool {
        self.refused.extend((!self.has_passed(job)).then_some(job));
        !self.has_passed(job)
    }

    pub fn has_passed(&self, job: JobId) -> bool {
        self.passed.contains_key(&job)
    }

    pub fn rulings(&self) -> Rulings {
        let reserved = self.passed.keys().map(|job| (*job, Ruling::Reserved));
        reserved
            .chain(self.refused.iter().map(|job| (*job, Ruling::Refused)))
            .collect()
    }

    pub fn charge(&mut self, job: JobId, used: CoreMinutes) {
        self.refused.remove(&job);
        if let (Some(_), Some(credit)) = (self.passed.remove(&job), &mut self.credit) {
            *credit -= used.signed();
        }
    }

    pub fn is_sound(&self) -> Verdict {
        match self.credit {
            Some(credit) if credit < -self.allowed_debt => {
                Err(format!("the account is overdrawn: {credit}"))
            }
            _ => Ok(()),
        }
    }
}
