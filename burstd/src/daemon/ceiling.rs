//! Finds the queues whose machines have cost as much today, or this month, as they may.

use std::collections::BTreeMap;

use anyhow::Result;
use azburst_policy::config::Ceiling;
use azburst_policy::{Config, Dollars, QueueName};
use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::TimeZone;

use crate::ledger::{Ledger, day_of};

/// A day or a month.
struct Term {
    key: &'static str,
    so_far: &'static str,
    first_day: Date,
    next: Date,
    limit: fn(&Ceiling) -> Option<Dollars>,
}

/// Each with the reason. It has no running total in it, so that it does not change every round.
pub fn reached(
    ledger: &Ledger,
    config: &Config,
    prices_were_asked: bool,
    now: Timestamp,
) -> Result<BTreeMap<QueueName, String>> {
    let today = day_of(now);
    let daily = Term {
        key: "daily",
        so_far: "today",
        first_day: today,
        next: today.tomorrow()?,
        limit: |ceiling| ceiling.daily,
    };
    let monthly = Term {
        key: "monthly",
        so_far: "this month",
        first_day: today.first_of_month(),
        next: today.last_of_month().tomorrow()?,
        limit: |ceiling| ceiling.monthly,
    };
    let mut capped = BTreeMap::new();
    // The longer wait comes last, and so is the one that is told.
    for term in [daily, monthly] {
        let overall = (term.limit)(&config.ceiling);
        let queues = config.queues.iter();
        let limited =
            queues.filter(|(_, queue)| overall.or((term.limit)(&queue.ceiling)).is_some());
        let limited: Vec<_> = limited.collect();
        if limited.is_empty() {
            continue;
        }
        let since = term.first_day.to_zoned_datetime(TimeZone::UTC)?.timestamp();
        let spending = ledger.spending(since, now)?;
        let all: Dollars = spending.iter().map(|spent| spent.dollars).sum();
        for (name, queue) in limited {
            let own = spending.iter().find(|spent| spent.queue == name.as_str());
            let own = own.map_or(Dollars::default(), |spent| spent.dollars);
            let price = ledger.price(queue, queue.size.as_str(), queue.spot, today)?;
            let why = match (overall, (term.limit)(&queue.ceiling)) {
                (Some(most), _) if all >= most => term.reason("Azure machines", most, "ceiling"),
                (_, Some(most)) if own >= most => {
                    term.reason("its machines", most, &format!("queues.{name}.ceiling"))
                }
                _ if price.is_none() && prices_were_asked => format!(
                    "it has a ceiling, and the price of {} is not known. `azjob prices` says why; \
                     an admin can give the price in the configuration",
                    queue.size
                ),
                _ => continue,
            };
            capped.insert(name.clone(), why);
        }
    }
    Ok(capped)
}

impl Term {
    fn reason(&self, whose: &str, most: Dollars, section: &str) -> String {
        let Self {
            key, so_far, next, ..
        } = self;
        format!(
            "{whose} have reached the {key} ceiling of {most} {so_far}. Running jobs go on. New \
             ones start at 00:00 UTC on {next}, or when an admin raises {section}.{key}"
        )
    }
}
