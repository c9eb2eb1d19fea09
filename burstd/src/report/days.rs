//! What the machines cost on each day, counted as the ceilings count it.

use std::collections::BTreeMap;

use anyhow::Result;
use azburst_policy::config::Ceiling;
use azburst_policy::{Config, Dollars};
use jiff::civil::Date;
use serde::Serialize;

use super::life::Life;
use super::midnight;
use crate::ledger::day_of;

/// Of all queues together, or of one that has a ceiling of its own.
#[derive(Serialize)]
pub struct Spending {
    pub queue: Option<String>,
    pub daily_ceiling: Option<Dollars>,
    pub monthly_ceiling: Option<Dollars>,
    /// From the period's first day with a machine to its last.
    pub days: Vec<Day>,
}

#[derive(Serialize)]
pub struct Day {
    pub day: Date,
    pub machine_dollars: Dollars,
    /// From the first of the month to this day's end, even if the period begins later.
    pub month_dollars: Dollars,
}

/// `earlier` is what the month had before the period's `first` day.
pub fn spending(
    config: &Config,
    first: Date,
    earlier: &[Life],
    lives: &[Life],
) -> Result<Vec<Spending>> {
    let one = |queue: Option<&str>, ceiling: &Ceiling| {
        let all = earlier.iter().chain(lives);
        let counted = all.filter(|life| queue.is_none_or(|name| name == life.machine.queue));
        Ok(Spending {
            queue: queue.map(String::from),
            daily_ceiling: ceiling.daily,
            monthly_ceiling: ceiling.monthly,
            days: days_from(first, &cost_by_day(counted)?)?,
        })
    };
    let queues = config.queues.iter();
    let limited = queues.filter(|(_, it)| it.ceiling.daily.or(it.ceiling.monthly).is_some());
    let limited = limited.map(|(name, queue)| one(Some(name.as_str()), &queue.ceiling));
    [one(None, &config.ceiling)]
        .into_iter()
        .chain(limited)
        .collect()
}

fn cost_by_day<'a>(lives: impl Iterator<Item = &'a Life>) -> Result<BTreeMap<Date, Dollars>> {
    let mut costs = BTreeMap::new();
    for life in lives {
        let mut from = life.span.start;
        while from < life.span.end {
            let day = day_of(from);
            let to = midnight(day.tomorrow()?)?;
            *costs.entry(day).or_default() +=
                life.cost_until(to).saturating_sub(life.cost_until(from));
            from = to;
        }
    }
    Ok(costs)
}

fn days_from(first: Date, costs: &BTreeMap<Date, Dollars>) -> Result<Vec<Day>> {
    let Some((&(mut day), _)) = costs.range(first..).next() else {
        return Ok(Vec::new());
    };
    let mut days = Vec::new();
    while costs.range(day..).next().is_some() {
        let month = costs.range(day.first_of_month()..=day);
        days.push(Day {
            day,
            machine_dollars: costs.get(&day).copied().unwrap_or_default(),
            month_dollars: month.map(|(_, cost)| *cost).sum(),
        });
        day = day.tomorrow()?;
    }
    Ok(days)
}

impl Spending {
    pub fn title(&self) -> String {
        match &self.queue {
            Some(queue) => format!("Spending by day in {queue}"),
            None => "Spending by day".into(),
        }
    }

    pub fn reaches_ceiling(&self, day: &Day) -> bool {
        (self.daily_ceiling).is_some_and(|most| day.machine_dollars >= most)
    }
}
