//! Each time that a job was given machines, and what that was charged.

use azburst_policy::{CoreMinutes, Dollars, Period};
use azburst_slurm::AttemptRecord;
use jiff::Timestamp;
use serde::Serialize;

use super::history::History;

#[derive(Debug, Serialize)]
pub struct Attempt {
    pub job: String,
    pub state: String,
    /// Azure took its Spot machine back.
    pub evicted: bool,
    pub machine: String,
    /// `None` at the site.
    pub size: Option<String>,
    pub spot: bool,
    pub cores: u32,
    /// `None` if its script never started.
    pub started: Option<Timestamp>,
    pub ended: Option<Timestamp>,
    pub elapsed_seconds: u64,
    pub core_minutes: CoreMinutes,
    pub dollars: Option<Dollars>,
    /// False where the charge is worked out from Slurm's accounts, as burstd will work it out.
    pub in_ledger: bool,
}

impl Attempt {
    /// `None` for a row that never had a node.
    pub fn new(history: &History, record: &AttemptRecord) -> Option<Self> {
        let charge = history.charge_of(record);
        let record = charge.map_or(record, |charge| &charge.attempt);
        let ran = record.ran();
        let mut attempt = Self {
            job: record.job.clone(),
            state: record.state.clone(),
            evicted: false,
            machine: record.nodes.clone()?,
            size: None,
            spot: false,
            cores: record.cores,
            started: ran.and(record.started),
            ended: record.ended,
            elapsed_seconds: ran.map_or(0, Period::seconds),
            core_minutes: CoreMinutes::default(),
            dollars: None,
            in_ledger: charge.is_some(),
        };
        let mut queues = record.partitions.iter();
        if let Some(charge) = charge {
            (attempt.size, attempt.spot) = (charge.size.clone(), charge.spot);
            (attempt.core_minutes, attempt.dollars) = (charge.core_minutes, charge.dollars);
            attempt.evicted = charge.evicted;
        } else if let Some(entry) = queues.find_map(|name| history.catalog.get(name)) {
            let (queue, used) = (&entry.queue, record.usage());
            let price = entry.price(queue.spot);
            (attempt.size, attempt.spot) = (Some(queue.size.to_string()), queue.spot);
            attempt.core_minutes = used.times(queue.weight.get());
            attempt.dollars = price.map(|price| used.in_dollars(price.per_hour, queue.cores));
        }
        Some(attempt)
    }
}
