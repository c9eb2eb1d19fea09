//! One machine's time in the period, and its cost in boot, jobs, idle time and standing by.

use std::ops::Range;

use azburst_planner::{OVERDUE, age, is_warm};
use azburst_policy::{Config, Dollars};
use jiff::Timestamp;

use crate::ledger::MachineRecord;

pub struct Life {
    pub machine: MachineRecord,
    pub span: Range<Timestamp>,
    /// When it stopped booting.
    pub up: Timestamp,
    pub runs: Vec<Run>,
}

/// One attempt's time on one machine.
pub struct Run {
    pub span: Range<Timestamp>,
    pub core_seconds: u64,
    /// When it gave the machine up, which is later if it waited for its files or results.
    pub released: Timestamp,
}

#[derive(Clone, Copy, Default)]
pub struct Costs {
    pub boot: Dollars,
    pub jobs: Dollars,
    pub idle: Dollars,
}

impl Life {
    pub fn new(machine: MachineRecord, period: &Range<Timestamp>, now: Timestamp) -> Self {
        let start = machine.requested.max(period.start);
        let end = machine.gone.unwrap_or(now).min(period.end).max(start);
        Self {
            up: machine.ready.unwrap_or(end).clamp(start, end),
            span: start..end,
            runs: Vec::new(),
            machine,
        }
    }

    pub fn cost(&self) -> Dollars {
        self.cost_until(self.span.end)
    }

    pub fn cost_until(&self, time: Timestamp) -> Dollars {
        let seconds = age(time.min(self.span.end), self.span.start);
        self.price().share(seconds, 3600)
    }

    fn price(&self) -> Dollars {
        self.machine.price.unwrap_or_default()
    }

    /// Cores that no job held are idle, even while another job runs.
    pub fn costs(&self) -> Costs {
        let boot = self.cost_until(self.up);
        let up = self.cost().saturating_sub(boot);
        let core_hour = 3600 * u64::from(self.machine.cores);
        let held = self.runs.iter().map(|run| run.core_seconds).sum();
        let jobs = self.price().share(held, core_hour).min(up);
        let idle = up.saturating_sub(jobs);
        Costs { boot, jobs, idle }
    }

    /// The part of its costs that is the site's own, because no job brought it about.
    ///
    /// The ledger does not say which machines were warm. One that was, under an earlier configuration,
    /// shows by outlasting the idle time.
    pub fn standing(&self, config: &Config) -> Costs {
        let all = self.costs();
        let queue = config.queues.get(self.machine.queue.as_str());
        let node = self.machine.node.parse().ok();
        if (node.zip(queue)).is_some_and(|(node, queue)| is_warm(&node, queue)) {
            let jobs = Dollars::default();
            return Costs { jobs, ..all };
        }
        let usual = queue.map_or(0, |queue| queue.idle_time.seconds()) + OVERDUE;
        let seconds = self.gaps().into_iter().filter(|gap| *gap > usual).sum();
        Costs {
            idle: self.price().share(seconds, 3600).min(all.idle),
            ..Costs::default()
        }
    }

    /// The seconds of each stretch in which it was up and had no job.
    fn gaps(&self) -> Vec<u64> {
        let mut held = Vec::from_iter(self.runs.iter().map(|run| (run.span.start, run.released)));
        held.push((self.span.end, self.span.end));
        held.sort_unstable();
        let mut free_since = self.up;
        let gap_before = |(start, end): (Timestamp, Timestamp)| {
            let gap = age(start, free_since);
            free_since = free_since.max(end);
            gap
        };
        held.into_iter().map(gap_before).collect()
    }
}

impl Costs {
    pub fn total(self) -> Dollars {
        self.boot + self.jobs + self.idle
    }

    pub fn map(self, change: impl Fn(Dollars) -> Dollars) -> Self {
        let [boot, jobs, idle] = [self.boot, self.jobs, self.idle].map(change);
        Self { boot, jobs, idle }
    }

    pub fn without(self, part: Self) -> Self {
        Self {
            boot: self.boot.saturating_sub(part.boot),
            jobs: self.jobs.saturating_sub(part.jobs),
            idle: self.idle.saturating_sub(part.idle),
        }
    }
}
