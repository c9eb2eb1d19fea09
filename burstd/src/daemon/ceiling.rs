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

#[cfg(test)]
mod tests {
    use super::*;
    use azburst_planner::{Machine, State, offers};

    #[test]
    fn a_day_and_a_month_each_count_only_their_own_part_of_a_machines_life() {
        let folder = tempfile::tempdir().unwrap();
        let mut config = Config::parse(include_str!("../../../azburst.yaml.example")).unwrap();
        config.burstd.state_dir = folder.path().into();
        let dollars = Dollars::from_f64;
        config.ceiling.monthly = dollars(30.0);
        let (name, queue) = config.queues.iter_mut().next().unwrap();
        (queue.dollars_per_hour, queue.ceiling.daily) = (dollars(1.0), dollars(10.0));
        let at = |time: &str| format!("2026-{time}:00Z").parse::<Timestamp>().unwrap();
        let (vm, offer) = ("vm".parse().unwrap(), offers(queue).next().unwrap());
        let machine = Machine::new(vm, name.node(1), name.clone(), offer, at("03-31T20:00"));
        let mut state = State::new(&config);
        state.machines.insert(machine.vm.clone(), machine.into());
        Ledger::create(&config).unwrap();
        let ledger = Ledger::open(&config).unwrap();
        ledger
            .note_machines(&config, &state, at("03-31T20:00"))
            .unwrap();

        let why = |time| {
            reached(&ledger, &config, true, at(time))
                .unwrap()
                .into_values()
                .next()
        };
        assert_eq!(why("04-01T09:59"), None);
        assert!(
            why("04-01T10:00")
                .unwrap()
                .contains("2026-04-02, or when an admin raises queues.eus-test.ceiling.daily")
        );
        assert_eq!(why("04-02T05:59"), None);
        assert!(
            why("04-02T06:00")
                .unwrap()
                .contains("monthly ceiling of $30.00")
        );
    }
}
