//! Carries ended attempts from Slurm's accounts into the ledger, off the reconciler's thread, since
//! slurmdbd can be slow or down.
//!
//! An attempt that burstd saw start is asked for by its id as soon as it is over. Sweeps find the
//! rest: those that ran while burstd was down, and those that reached the accounts late.

use std::time::{Duration, Instant};

use anyhow::Result;
use azburst_model::JobId;
use azburst_policy::{Config, Period};
use azburst_slurm::{AttemptFilter, AttemptRecord, Slurm};
use jiff::{SignedDuration, Timestamp};

use crate::ledger::Ledger;
use crate::shared::Shared;
use azburst_planner::{age, some_of};

const LOOK_EVERY: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);
const SWEEP_EVERY: Duration = Duration::from_secs(300);

/// How far before the last sweep's end the next begins. Once an hour, it is a day.
const OVERLAP: SignedDuration = SignedDuration::from_mins(15);
const SWEEPS_IN_AN_HOUR: u64 = 12;
const DAY: SignedDuration = SignedDuration::from_hours(24);

/// Seconds for the rest of a sketchy record to arrive, or a failed machine's last heartbeat to be written.
const SETTLING_TIME: u64 = 20;

/// For one call of `sacct`, and one transaction.
const AT_ONCE: usize = 500;

pub fn keep_charging(shared: &Shared) {
    let (mut sweeps, mut next_sweep) = (0, Instant::now());
    let (mut asked, mut pause, mut next_ask) = (Vec::new(), LOOK_EVERY, Instant::now());
    loop {
        let settings = shared.settings();
        let charger = Charger {
            shared,
            config: &settings.config,
            slurm: Slurm::new(&settings.config.slurm.bin_dir),
        };
        if Instant::now() >= next_sweep {
            let done = shared.track("catching up on charges", charger.sweep(sweeps));
            sweeps = done.map_or(0, |()| sweeps + 1);
            next_sweep = Instant::now() + done.map_or(LONGEST_PAUSE, |()| SWEEP_EVERY);
        }
        let due = shared.uncharged.lock().clone();
        if !due.is_empty() && (due != asked || Instant::now() >= next_ask) {
            shared.track("charging jobs", charger.ask_for(&due));
            pause = match due == asked {
                true => pause.mul_f32(1.3).min(LONGEST_PAUSE),
                false => LOOK_EVERY,
            };
            (asked, next_ask) = (due, Instant::now() + pause);
        }
        std::thread::sleep(LOOK_EVERY);
    }
}

struct Charger<'a> {
    shared: &'a Shared,
    config: &'a Config,
    slurm: Slurm,
}

impl Charger<'_> {
    fn ask_for(&self, jobs: &[JobId]) -> Result<()> {
        let mut batches = jobs.chunks(AT_ONCE);
        batches.try_for_each(|some| {
            self.charge(&self.slurm.attempts(AttemptFilter::EverWithIds(some))?)
        })
    }

    /// A day at a time, so that a long downtime makes no query too large for slurmdbd.
    /// `in_a_row` sweeps have worked since the last that failed.
    fn sweep(&self, in_a_row: u64) -> Result<()> {
        let overlap = [OVERLAP, DAY][usize::from(in_a_row.is_multiple_of(SWEEPS_IN_AN_HOUR))];
        let ledger = || Ledger::open(self.config);
        let partitions: Vec<&str> = self.config.queues.keys().map(|n| n.as_str()).collect();
        let ((began, swept), now) = (ledger()?.coverage()?, Timestamp::now());
        let mut from = began.max(swept.min(now) - overlap);
        while from < now {
            let to = now.min(from + DAY);
            // sacct takes the ages from its own clock, a moment later.
            let ago = |time| Period::from_seconds(age(Timestamp::now(), time));
            self.charge(&self.slurm.attempts(AttemptFilter::Ended {
                partitions: &partitions,
                oldest: ago(from - SignedDuration::from_mins(1)),
                newest: ago(to),
            })?)?;
            ledger()?.set_swept(to)?;
            from = to;
        }
        // A slurmdbd that has just come back answers before slurmctld has sent it the backlog.
        if in_a_row < SWEEPS_IN_AN_HOUR {
            return Ok(());
        }
        let lost = ledger()?.give_up_reservations(now - DAY)?;
        if !lost.is_empty() {
            tracing::warn!(
                "a day on, Slurm's accounts have no end for job {}, which is not charged. See \
                 `sacctmgr show runawayjobs`",
                some_of(&lost)
            );
        }
        Ok(())
    }

    fn charge(&self, records: &[AttemptRecord]) -> Result<()> {
        let (ledger, now) = (Ledger::open(self.config)?, Timestamp::now());
        let may_fill_up = |record: &AttemptRecord| {
            (record.is_sketchy() || record.state == "NODE_FAIL")
                && record.ended.is_some_and(|at| age(now, at) < SETTLING_TIME)
        };
        let ripe = records.iter().filter(|record| !may_fill_up(record));
        let records: Vec<_> = ripe
            .map(|record| record.clone().filled_in(self.config))
            .collect();
        for some in records.chunks(AT_ONCE) {
            for charge in ledger.write(|ledger| ledger.charge(self.config, some))? {
                tracing::info!(
                    job = charge.attempt.job,
                    account = charge.attempt.account,
                    core_minutes = charge.core_minutes.count(),
                    "an attempt is charged"
                );
                // What it had reserved may let a held job go.
                self.shared.wake();
            }
        }
        Ok(())
    }
}
