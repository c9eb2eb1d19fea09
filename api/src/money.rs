//! What burstd tells of charges and prices.

use std::collections::BTreeMap;

use azburst_model::JobId;
use azburst_policy::config::VmSize;
use azburst_policy::credit::{Balance, Credit};
use azburst_policy::{CoreMinutes, Dollars, QueueName};
use azburst_slurm::AttemptRecord;
use jiff::Timestamp;
use jiff::civil::Date;
use serde::{Deserialize, Serialize};

/// One job in the ledger, with the accounts as they stood at that same moment.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Statement {
    /// For the job and all its parts. A user gets only their own.
    pub charges: Vec<Charge>,
    pub balances: Balances,
}

/// The accounts, as one user may see them.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Balances {
    pub user: String,
    pub accounts: Vec<Balance>,
    /// An account that is not listed has no credit. Otherwise it is private.
    pub is_complete: bool,
}

impl Balances {
    pub fn get(&self, account: &str) -> Option<Balance> {
        let balance = Balance::of(account, &self.accounts);
        (self.is_complete || self.accounts.contains(&balance)).then_some(balance)
    }
}

/// A change to the most that one member of an account may be charged in all.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Limit {
    pub account: String,
    pub user: String,
    pub amount: Credit,
    pub note: String,
}

/// Of one user's jobs in one answer.
pub const MOST_JOBS: usize = 100_000;

/// A job with all its parts, as far as their attempts ended in some period.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ChargedJob {
    pub job: JobId,
    pub name: String,
    pub queue: String,
    pub state: String,
    pub submitted: Timestamp,
    pub seconds_run: u64,
    pub core_minutes: CoreMinutes,
    pub dollars: Option<Dollars>,
}

/// One attempt, as the ledger has it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Charge {
    pub attempt: AttemptRecord,
    /// With the queue's weight.
    pub core_minutes: CoreMinutes,
    /// At the price of its day, if that is known.
    pub dollars: Option<Dollars>,
    pub size: Option<String>,
    pub spot: bool,
    /// Azure took its Spot machine back.
    pub evicted: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct PriceList {
    pub queues: BTreeMap<QueueName, QueuePrices>,
    #[serde(default)]
    pub rules: crate::rules::SlurmRules,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct QueuePrices {
    /// The queue's size, then its fallback sizes.
    pub sizes: Vec<SizePrices>,
    /// From the request for a machine until it takes jobs: the median of the last few.
    pub usual_boot_seconds: Option<u64>,
    /// Of the local disks of its size. `None` until Azure has said.
    pub scratch_megabytes: Option<u64>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SizePrices {
    pub size: VmSize,
    pub on_demand: Option<Price>,
    pub spot: Option<Price>,
    /// Why a price is missing, or not today's.
    pub trouble: Option<String>,
}

impl SizePrices {
    pub fn get(&self, spot: bool) -> Option<Price> {
        if spot { self.spot } else { self.on_demand }
    }
}

/// Of one machine for an hour.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Price {
    pub per_hour: Dollars,
    /// The day on which Azure listed it. `None` if it is from the configuration.
    pub date: Option<Date>,
}

impl Price {
    pub fn configured(queue: &azburst_policy::Queue, spot: bool) -> Option<Self> {
        let per_hour = match spot {
            true => queue.spot_dollars_per_hour,
            false => queue.dollars_per_hour,
        };
        per_hour.map(|per_hour| Self {
            per_hour,
            date: None,
        })
    }
}
