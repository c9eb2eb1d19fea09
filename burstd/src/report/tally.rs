//! Splits each machine's cost into boot, jobs and idle time, and shares it among those who used it.

use std::collections::{BTreeMap, HashMap};
use std::ops::{AddAssign, Range};

use anyhow::Result;
use azburst_policy::Dollars;
use azburst_slurm::expand_hostlist;
use azburst_text::counted;
use jiff::civil::Date;
use jiff::{SignedDuration, Timestamp};
use serde::Serialize;

use crate::ledger::{Ledger, MachineRecord, Usage, day_of};
use azburst_planner::age;

/// Whom a machine's cost falls to when no job ran on it.
const NOBODY: &str = "(no job)";

const LEFT_OUT: [&str; 5] = [
    "the machines' disks",
    "the home volume",
    "the file server",
    "network traffic",
    "discounts and taxes",
];

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Sums {
    pub attempts: u64,
    pub core_minutes: u64,
    /// What those core-minutes come to at list price.
    pub charged_dollars: Dollars,
    /// The three below together.
    pub machine_dollars: Dollars,
    pub boot_dollars: Dollars,
    pub job_dollars: Dollars,
    pub idle_dollars: Dollars,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct Who {
    pub account: String,
    pub user: String,
    pub queue: String,
}

#[derive(Serialize)]
pub struct Row {
    #[serde(flatten)]
    pub who: Who,
    #[serde(flatten)]
    pub sums: Sums,
}

/// One machine, as far as its life falls in the period.
pub struct Life {
    pub machine: MachineRecord,
    pub span: Range<Timestamp>,
    /// When it stopped booting.
    pub up: Timestamp,
    pub jobs: Vec<Range<Timestamp>>,
    pub cost: Dollars,
    /// By the index of a row.
    core_seconds: BTreeMap<usize, u64>,
}

#[derive(Serialize)]
pub struct Report {
    version: u32,
    pub from: Date,
    pub to: Date,
    pub total: Sums,
    pub by_account: BTreeMap<String, Sums>,
    pub by_user: BTreeMap<String, Sums>,
    pub by_queue: BTreeMap<String, Sums>,
    pub rows: Vec<Row>,
    pub left_out: [&'static str; 5],
    pub warnings: Vec<String>,
    #[serde(skip)]
    pub lives: Vec<Life>,
}

impl AddAssign for Sums {
    fn add_assign(&mut self, other: Self) {
        self.attempts += other.attempts;
        self.core_minutes += other.core_minutes;
        self.charged_dollars += other.charged_dollars;
        self.machine_dollars += other.machine_dollars;
        self.boot_dollars += other.boot_dollars;
        self.job_dollars += other.job_dollars;
        self.idle_dollars += other.idle_dollars;
    }
}

impl Life {
    fn new(machine: MachineRecord, period: &Range<Timestamp>, now: Timestamp) -> Self {
        let start = machine.requested.max(period.start);
        let end = machine.gone.unwrap_or(now).min(period.end).max(start);
        let mut life = Self {
            up: machine.ready.unwrap_or(end).clamp(start, end),
            span: start..end,
            jobs: Vec::new(),
            cost: Dollars::default(),
            core_seconds: BTreeMap::new(),
            machine,
        };
        life.cost = life.price().share(age(end, start), 3600);
        life
    }

    fn price(&self) -> Dollars {
        self.machine.price.unwrap_or_default()
    }

    /// Cores that no job held are idle, even while another job runs.
    fn split(&self) -> [Dollars; 3] {
        let boot = self.price().share(age(self.up, self.span.start), 3600);
        let up = self.cost.saturating_sub(boot);
        let core_hour = 3600 * u64::from(self.machine.cores);
        let held = self.core_seconds.values().sum();
        let jobs = self.price().share(held, core_hour);
        [boot, jobs.min(up), up.saturating_sub(jobs)]
    }
}

#[derive(Default)]
struct Tally {
    rows: Vec<Row>,
    index: HashMap<Who, usize>,
    lives: Vec<Life>,
    /// Oldest first.
    by_node: HashMap<String, Vec<usize>>,
    unpriced_attempts: u64,
    homeless_attempts: u64,
}

impl Tally {
    fn row(&mut self, account: String, user: String, queue: String) -> usize {
        let who = Who {
            account,
            user,
            queue,
        };
        *self.index.entry(who).or_insert_with_key(|who| {
            let (who, sums) = (who.clone(), Sums::default());
            self.rows.push(Row { who, sums });
            self.rows.len() - 1
        })
    }

    /// A charge belongs to the period in which its attempt ended, and a machine's time to its own.
    fn add(&mut self, usage: Usage, period: &Range<Timestamp>) {
        let charge = usage.charge.filter(|(ended, ..)| period.contains(ended));
        if charge.is_none() && (usage.started >= period.end || usage.stopped <= period.start) {
            return;
        }
        let row = self.row(usage.account, usage.user, usage.queue);
        if let Some((_, core_minutes, dollars)) = charge {
            self.unpriced_attempts += u64::from(dollars.is_none());
            self.rows[row].sums += Sums {
                attempts: 1,
                core_minutes: core_minutes.count(),
                charged_dollars: dollars.unwrap_or_default(),
                ..Sums::default()
            };
        }
        let nodes = match usage.nodes.contains(['[', ',']) {
            true => expand_hostlist(&usage.nodes).unwrap_or_default(),
            false => vec![usage.nodes],
        };
        for node in &nodes {
            let known = self.by_node.get(node).map_or(&[][..], Vec::as_slice);
            let earlier =
                known.partition_point(|at| self.lives[*at].machine.requested <= usage.started);
            let life = known[..earlier].last().map(|at| &mut self.lives[*at]);
            let Some(life) = life.filter(|life| life.span.end >= usage.started) else {
                self.homeless_attempts += 1;
                continue;
            };
            let ran = usage.started.max(life.span.start)..usage.stopped.min(life.span.end);
            // Slurm counts whole seconds, and a job of less than one still had the machine made.
            let held = age(ran.end, ran.start).max(1) * u64::from(usage.cores) / nodes.len() as u64;
            *life.core_seconds.entry(row).or_default() += held.max(1);
            life.jobs.push(ran);
        }
    }

    /// In proportion to use. Each share is the difference of two running sums, so no millionth is lost.
    fn share_out(&mut self, life: &Life) {
        let mut users = Vec::from_iter(life.core_seconds.clone());
        if users.is_empty() {
            let row = self.row(NOBODY.into(), NOBODY.into(), life.machine.queue.clone());
            users.push((row, 1));
        }
        let (parts, all) = (life.split(), users.iter().map(|(_, used)| used).sum());
        let mut before = 0;
        for (row, used) in users {
            let share = |part: Dollars| {
                part.share(before + used, all)
                    .saturating_sub(part.share(before, all))
            };
            let [boot, jobs, idle] = parts.map(share);
            self.rows[row].sums += Sums {
                machine_dollars: boot + jobs + idle,
                boot_dollars: boot,
                job_dollars: jobs,
                idle_dollars: idle,
                ..Sums::default()
            };
            before += used;
        }
    }
}

impl Report {
    pub fn of(ledger: &Ledger, period: Range<Timestamp>, now: Timestamp) -> Result<Self> {
        let mut tally = Tally::new(ledger.machines(period.start, period.end)?, &period, now);
        ledger.each_usage(period.start, now, |usage| tally.add(usage, &period))?;
        let mut report = tally.finish(&period);
        let (began, swept) = ledger.coverage()?;
        if began > period.start {
            report
                .warnings
                .push(format!("The ledger began on {}.", day_of(began)));
        }
        if swept + SignedDuration::from_hours(1) < now.min(period.end) {
            let swept = swept.strftime("%Y-%m-%d %H:%M UTC");
            report.warnings.push(format!(
                "Jobs since {swept} may be missing: burstd or slurmdbd is down."
            ));
        }
        Ok(report)
    }
}

impl Tally {
    fn new(machines: Vec<MachineRecord>, period: &Range<Timestamp>, now: Timestamp) -> Self {
        let mut tally = Self::default();
        for (at, machine) in machines.into_iter().enumerate() {
            let on_node = tally.by_node.entry(machine.node.clone());
            on_node.or_default().push(at);
            tally.lives.push(Life::new(machine, period, now));
        }
        tally
    }

    fn finish(mut self, period: &Range<Timestamp>) -> Report {
        let lives = std::mem::take(&mut self.lives);
        lives.iter().for_each(|life| self.share_out(life));
        self.rows.sort_by(|a, b| a.who.cmp(&b.who));
        let by = |name: fn(&Who) -> &String| {
            let mut sums: BTreeMap<String, Sums> = BTreeMap::new();
            for row in &self.rows {
                *sums.entry(name(&row.who).clone()).or_default() += row.sums;
            }
            sums
        };
        let mut total = Sums::default();
        self.rows.iter().for_each(|row| total += row.sums);
        let unpriced = lives.iter().filter(|life| life.machine.price.is_none());
        let mut warnings = Vec::new();
        let mut gap = |count: u64, noun, what| {
            warnings.extend((count > 0).then(|| format!("{what}: {}.", counted(count, noun))));
        };
        let no_price = "With no known price, and counted as $0";
        let no_machine = "On a machine whose cost the ledger lacks";
        gap(unpriced.count() as u64, "machine", no_price);
        gap(self.unpriced_attempts, "attempt", no_price);
        gap(self.homeless_attempts, "attempt", no_machine);
        Report {
            version: 1,
            from: day_of(period.start),
            to: day_of(period.end - SignedDuration::from_secs(1)),
            total,
            by_account: by(|who| &who.account),
            by_user: by(|who| &who.user),
            by_queue: by(|who| &who.queue),
            rows: self.rows,
            left_out: LEFT_OUT,
            warnings,
            lives,
        }
    }
}

#[cfg(test)]
pub(super) mod tests {
    use azburst_policy::CoreMinutes;

    use super::*;

    fn minute(minutes: i64) -> Timestamp {
        Timestamp::UNIX_EPOCH + SignedDuration::from_mins(minutes)
    }

    /// Two cores at a cent a minute. It boots for 4 minutes, and is gone after 30.
    fn machine(node: &str) -> MachineRecord {
        MachineRecord {
            vm: node.into(),
            node: node.into(),
            queue: "q".into(),
            size: "Standard_D2s_v5".into(),
            spot: false,
            cores: 2,
            price: Some(Dollars::from_millionths(600_000)),
            requested: minute(0),
            ready: Some(minute(4)),
            retired: Some(minute(29)),
            gone: Some(minute(30)),
            reason: None,
            evicted: false,
            last_heard: None,
        }
    }

    /// One machine has `user` on both cores for 15 minutes and bob on one for 10. Another has no job.
    pub fn report(user: &str, minutes: Range<i64>) -> Report {
        let period = minute(minutes.start)..minute(minutes.end);
        let mut tally = Tally::new(vec![machine("q-1"), machine("q-2")], &period, minute(99));
        for (user, cores, from, to) in [(user, 2, 4, 19), ("bob", 1, 19, 29)] {
            let used = CoreMinutes::new(u64::from(cores) * (to - from) as u64);
            let usage = Usage {
                account: "lab".into(),
                user: user.into(),
                queue: "q".into(),
                nodes: "q-1".into(),
                cores,
                started: minute(from),
                stopped: minute(to),
                charge: Some((
                    minute(to),
                    used,
                    machine("").price.map(|price| used.in_dollars(price, 2)),
                )),
            };
            tally.add(usage, &period);
        }
        tally.finish(&period)
    }

    /// Charged, boot, jobs and idle, in tenths of a cent.
    fn figures(sums: &Sums) -> [u64; 4] {
        [
            sums.charged_dollars,
            sums.boot_dollars,
            sums.job_dollars,
            sums.idle_dollars,
        ]
        .map(|dollars| dollars.millionths() / 1000)
    }

    #[test]
    fn boot_and_idle_time_fall_to_those_who_used_the_machine_in_proportion() {
        let report = report("ann", 0..60);
        assert_eq!(figures(&report.by_user["ann"]), [150, 30, 150, 45]);
        assert_eq!(figures(&report.by_user["bob"]), [50, 10, 50, 15]);
        assert_eq!(figures(&report.by_user[NOBODY]), [0, 40, 0, 260]);
        assert_eq!(report.total.machine_dollars.to_string(), "$0.60");
        assert_eq!(report.by_queue["q"], report.total);
    }

    #[test]
    fn two_periods_add_up_to_the_whole_even_when_a_job_spans_them() {
        let mut halves = report("ann", 0..10).total;
        assert_eq!(figures(&halves), [0, 80, 60, 60]);
        halves += report("ann", 10..60).total;
        assert_eq!(halves, report("ann", 0..60).total);
    }
}
