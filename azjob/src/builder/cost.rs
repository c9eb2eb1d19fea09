//! The most that a job can cost.

use azburst_policy::{CoreMinutes, Dollars};
use azburst_text::counted;
use serde::Serialize;

use super::job::JobSpec;

#[derive(Serialize)]
pub struct Cost {
    pub core_minutes: CoreMinutes,
    /// How that comes about.
    pub arithmetic: String,
    pub on_demand: Option<Dollars>,
    pub spot: Option<Dollars>,
    pub queue_is_spot: bool,
}

impl Cost {
    pub fn of(job: &JobSpec) -> Self {
        let (ask, queue) = (job.ask(), &job.entry.queue);
        let tasks = job.tasks.as_ref().map(|(_, count)| *count);
        let used = CoreMinutes::new(ask.usage().count().saturating_mul(tasks.unwrap_or(1)));
        let dollars = |spot| Some(used.in_dollars(job.entry.price(spot)?.per_hour, queue.cores));
        let each = tasks.map(|count| format!("{}, each ", counted(count, "task")));
        Self {
            core_minutes: used.times(ask.weight),
            arithmetic: each.unwrap_or_default() + &ask.arithmetic(),
            on_demand: dollars(false),
            spot: dollars(true),
            queue_is_spot: queue.spot,
        }
    }

    /// On demand, and on Spot.
    pub fn amounts(&self) -> [String; 2] {
        [self.on_demand, self.spot]
            .map(|dollars| dollars.map_or("unknown".into(), |d| d.to_string()))
    }

    pub fn text(&self) -> String {
        let [on_demand, spot] = self.amounts();
        let market = if self.queue_is_spot {
            "on Spot"
        } else {
            "on demand"
        };
        format!(
            "At most {} ({}). Only the minutes that it runs are charged.\n\
             At list prices that is {on_demand} on demand and {spot} on Spot. This queue runs {market}.\n",
            self.core_minutes, self.arithmetic,
        )
    }
}
