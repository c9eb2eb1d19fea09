//! Shares each machine's cost among those who used it and the site, and adds it up.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

use anyhow::Result;
use azburst_planner::age;
use azburst_policy::{Config, Dollars};
use azburst_slurm::expand_hostlist;
use azburst_text::counted;
use jiff::civil::Date;
use jiff::{SignedDuration, Timestamp};
use serde::Serialize;

use super::boots::UsualBoot;
use super::days::{Spending, spending};
use super::life::{Costs, Life, Run};
use super::midnight;
use super::sums::Sums;
use crate::ledger::{Ledger, MachineRecord, Usage, day_of};

/// Whom a machine's cost falls to when no job ran on it.
pub const NOBODY: &str = "(no job)";

/// The site, which has chosen to keep a machine up.
pub const STANDING: &str = "(standing)";

const LEFT_OUT: [&str; 5] = [
    "the machines' disks",
    "the home volume",
    "the file server",
    "network traffic",
    "discounts and taxes",
];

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
    pub spending: Vec<Spending>,
    pub boots: Vec<UsualBoot>,
    pub left_out: [&'static str; 5],
    pub warnings: Vec<String>,
    #[serde(skip)]
    pub lives: Vec<Life>,
}

#[derive(Default)]
pub(super) struct Tally {
    rows: Vec<Row>,
    index: HashMap<Who, usize>,
    lives: Vec<Life>,
    /// For each of those, by the index of a row.
    core_seconds: Vec<BTreeMap<usize, u64>>,
    /// Oldest first.
    by_node: HashMap<String, Vec<usize>>,
    unpriced_attempts: u64,
    homeless_attempts: u64,
}

impl Tally {
    pub fn new(machines: Vec<MachineRecord>, period: &Range<Timestamp>, now: Timestamp) -> Self {
        let mut tally = Self::default();
        for (at, machine) in machines.into_iter().enumerate() {
            let on_node = tally.by_node.entry(machine.node.clone());
            on_node.or_default().push(at);
            tally.lives.push(Life::new(machine, period, now));
            tally.core_seconds.push(BTreeMap::new());
        }
        tally
    }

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
    pub fn add(&mut self, usage: Usage, period: &Range<Timestamp>) {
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
            let at = known[..earlier].last();
            let Some(&at) = at.filter(|at| self.lives[**at].span.end >= usage.started) else {
                self.homeless_attempts += 1;
                continue;
            };
            let life = &mut self.lives[at];
            let span = usage.started.max(life.span.start)..usage.stopped.min(life.span.end);
            // Slurm counts whole seconds, and a job of less than one still had the machine made.
            let held = age(span.end, span.start).max(1) * u64::from(usage.cores);
            let core_seconds = (held / nodes.len() as u64).max(1);
            *self.core_seconds[at].entry(row).or_default() += core_seconds;
            life.runs.push(Run {
                span,
                core_seconds,
                released: usage.charge.map_or(usage.stopped, |(ended, ..)| ended),
            });
        }
    }

    /// In proportion to use. Each share is the difference of two running sums, so no millionth is lost.
    fn share_out(&mut self, life: &Life, users: BTreeMap<usize, u64>, standing: Costs) {
        let mut give = |name: &str, costs: Costs| {
            let row = self.row(name.into(), name.into(), life.machine.queue.clone());
            self.rows[row].sums += costs.into();
        };
        let (rest, stood) = (
            life.costs().without(standing),
            standing.total() > Dollars::default(),
        );
        if stood {
            give(STANDING, standing);
        }
        if users.is_empty() && (!stood || rest.total() > Dollars::default()) {
            give(NOBODY, rest);
        }
        let (all, mut before) = (users.values().sum(), 0);
        for (row, used) in users {
            let up_to = |used| rest.map(|part| part.share(used, all));
            self.rows[row].sums += up_to(before + used).without(up_to(before)).into();
            before += used;
        }
    }

    /// `earlier` has the machines of the month's days before the period.
    pub fn finish(
        mut self,
        config: &Config,
        period: &Range<Timestamp>,
        earlier: &[Life],
    ) -> Result<Report> {
        let lives = std::mem::take(&mut self.lives);
        for (life, users) in lives.iter().zip(std::mem::take(&mut self.core_seconds)) {
            self.share_out(life, users, life.standing(config));
        }
        (self.rows).sort_by(|a, b| (a.sums.rank(), &a.who).cmp(&(b.sums.rank(), &b.who)));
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
        Ok(Report {
            version: 1,
            from: day_of(period.start),
            to: day_of(period.end - SignedDuration::from_secs(1)),
            total,
            by_account: by(|who| &who.account),
            by_user: by(|who| &who.user),
            by_queue: by(|who| &who.queue),
            rows: self.rows,
            spending: spending(config, day_of(period.start), earlier, &lives)?,
            boots: Vec::new(),
            left_out: LEFT_OUT,
            warnings,
            lives,
        })
    }
}

impl Report {
    pub fn of(
        config: &Config,
        ledger: &Ledger,
        period: Range<Timestamp>,
        now: Timestamp,
    ) -> Result<Self> {
        let mut tally = Tally::new(ledger.machines(period.start, period.end)?, &period, now);
        ledger.each_usage(period.start, now, |usage| tally.add(usage, &period))?;
        let before = midnight(day_of(period.start).first_of_month())?..period.start;
        let earlier = ledger.machines(before.start, before.end)?.into_iter();
        let earlier = Vec::from_iter(earlier.map(|machine| Life::new(machine, &before, now)));
        let mut report = tally.finish(config, &period, &earlier)?;
        let boots = ledger.boots(period.start, period.end)?;
        report.boots.extend(boots.into_iter().map(UsualBoot::of));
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
