//! The most that a job can cost, on its own queue and on the others that fit.

use azburst_policy::{CoreMinutes, Dollars, QueueName};
use azburst_text::{counted, table};
use serde::Serialize;

use super::job::JobSpec;
use crate::catalog::{CORE_MINUTES, Market};

#[derive(Serialize)]
pub struct Cost {
    pub queue: QueueName,
    pub core_minutes: CoreMinutes,
    /// How that comes about.
    pub arithmetic: String,
    pub on_demand: Option<Dollars>,
    pub spot: Option<Dollars>,
    pub queue_is_spot: bool,
    pub market: Market,
    /// It is charged nothing if it runs at the site.
    pub only_if_it_bursts: bool,
}

impl Cost {
    pub fn of(job: &JobSpec) -> Self {
        let (ask, queue) = (job.ask(), &job.entry.queue);
        let tasks = job.answers.tasks.as_ref().map(|tasks| tasks.count);
        let used = CoreMinutes::new(ask.usage().count().saturating_mul(tasks.unwrap_or(1)));
        let dollars = |spot| Some(used.in_dollars(job.entry.price(spot)?.per_hour, queue.cores));
        let each = tasks.map(|count| format!("{}, each ", counted(count, "task")));
        Self {
            queue: job.entry.name.clone(),
            core_minutes: used.times(ask.weight),
            arithmetic: each.unwrap_or_default() + &ask.arithmetic(),
            on_demand: dollars(false),
            spot: dollars(true),
            queue_is_spot: queue.spot,
            market: job.entry.market(),
            only_if_it_bursts: job.answers.try_first.is_some(),
        }
    }

    /// The job's own queue is the first.
    pub fn on_each_queue(job: &JobSpec) -> Vec<Self> {
        job.on_each_queue().iter().map(Self::of).collect()
    }

    /// On demand, and on Spot.
    pub fn amounts(&self) -> [String; 2] {
        [self.on_demand, self.spot]
            .map(|dollars| dollars.map_or("unknown".into(), |d| d.to_string()))
    }

    /// What follows "At most" and the charge.
    pub fn condition(&self) -> &'static str {
        match (self.queue_is_spot, self.only_if_it_bursts) {
            (false, false) => "",
            (false, true) => ", if it bursts",
            (true, false) => " an attempt",
            (true, true) => " an attempt, if it bursts",
        }
    }

    pub fn text(&self) -> String {
        let [on_demand, spot] = self.amounts();
        format!(
            "At most {} ({}){}. Only the minutes that it runs are charged.\n{CORE_MINUTES}\n\
             At list prices that is {on_demand} on demand and {spot} on Spot. {} runs {}.\n{}",
            self.core_minutes,
            self.arithmetic,
            self.condition(),
            self.queue,
            self.market,
            Market::caveats([self.market]),
        )
    }

    /// The first of `costs` in words, and a table of them all if there are more.
    pub fn comparison(costs: &[Self]) -> String {
        let own = costs.first().map(Self::text).unwrap_or_default();
        if costs.len() < 2 {
            return own;
        }
        let rows = costs.iter().map(|cost| {
            let ([on_demand, spot], charge) = (cost.amounts(), cost.core_minutes.count());
            let (queue, market) = (cost.queue.to_string(), cost.market.to_string());
            [queue, on_demand, spot, charge.to_string(), market]
        });
        let rows = table(["QUEUE", "ON DEMAND", "SPOT", "CORE-MINUTES", "RUNS"], rows);
        let all = Market::caveats(costs.iter().map(|cost| cost.market));
        let unsaid = all.split_inclusive('\n').filter(|it| !own.contains(it));
        let unsaid = String::from_iter(unsaid);
        format!("{own}On each queue that fits, with the same time limit:\n{rows}{unsaid}")
    }
}
