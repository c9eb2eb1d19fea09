//! When a job that waits at the site becomes free to burst, and the most that it would then cost.

use azburst_model::Job;
use azburst_policy::{Config, CoreMinutes, Dollars, Period, QueueName};
use jiff::Timestamp;
use serde::Serialize;

use super::history::History;
use super::text::local_time;

/// One for each Azure queue that the job may overflow to.
#[derive(Debug, Serialize)]
pub struct Prospect {
    queue: QueueName,
    after_seconds: u64,
    /// `None` while it is held or waits for another job, and if it is barred.
    free_at: Option<Timestamp>,
    /// Why it stays at the site whatever it waits.
    barred: Option<String>,
    /// For all of its tasks that wait.
    most_core_minutes: CoreMinutes,
    most_dollars: Option<Dollars>,
    /// Not even one task is within the credit that is free.
    lacks_credit: bool,
}

pub fn prospects(config: &Config, history: &History) -> Vec<Prospect> {
    let waiting = history.listed.iter();
    let waiting = Vec::from_iter(waiting.filter_map(|job| Some((job, job.overflow(config)?))));
    let Some((first, mark)) = waiting.first() else {
        return Vec::new();
    };
    let tasks = |job: &Job| job.tasks.as_ref().map_or(1, |tasks| tasks.count());
    let count: u64 = waiting.iter().map(|(job, _)| tasks(job)).sum();
    let prospect = |(name, wait): &(QueueName, Period)| {
        let (ask, entry) = (
            first.in_queue(name).ask(config)?,
            history.catalog.get(name.as_str())?,
        );
        let used = CoreMinutes::new(ask.usage().count().saturating_mul(count));
        let price = entry.price(entry.queue.spot && !entry.queue.spot_fallback);
        let barred = first.bar_to_overflow(config, name);
        let balance = history
            .balances
            .as_ref()
            .and_then(|all| all.get(&first.account));
        Some(Prospect {
            queue: name.clone(),
            after_seconds: wait.seconds(),
            free_at: first.after_waiting(*wait).filter(|_| barred.is_none()),
            barred,
            most_core_minutes: used.times(ask.weight),
            most_dollars: price.map(|price| used.in_dollars(price.per_hour, entry.queue.cores)),
            lacks_credit: balance
                .is_some_and(|it| it.clone().take(&first.user, ask.charge(), 1) == 0),
        })
    };
    mark.0.iter().filter_map(prospect).collect()
}

impl Prospect {
    pub fn sentence(&self) -> String {
        let (queue, wait) = (&self.queue, Period::from_seconds(self.after_seconds));
        let when = match (&self.barred, self.free_at) {
            (Some(why), _) => return format!("It will not go to {queue}, because {why}."),
            (None, None) => {
                format!("It becomes free to burst to {queue} {wait} after it could first start")
            }
            (None, Some(time)) if time > Timestamp::now() => {
                format!(
                    "It becomes free to burst to {queue} at {}",
                    local_time(time)
                )
            }
            (None, Some(time)) => format!(
                "It has been free to burst to {queue} since {}",
                local_time(time)
            ),
        };
        let dollars = self.most_dollars.map(|it| format!(", about {it}"));
        let credit = match self.lacks_credit {
            true => " The credit does not cover that now, so it stays at the site.",
            false => "",
        };
        format!(
            "{when}, where it would cost at most {}{}.{credit}",
            self.most_core_minutes,
            dollars.unwrap_or_default()
        )
    }
}
