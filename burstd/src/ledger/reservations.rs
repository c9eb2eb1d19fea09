//! Credit that is set aside from an attempt's start until its charge is written.
//!
//! No account is overdrawn, because a job runs no line until [`Ledger::admit`] has found room for its
//! whole time limit, and is never charged more than was found.

use std::collections::{HashMap, HashSet};

use anyhow::{Context, Result};
use azburst_model::{CreditClaim, Job, JobId, JobState};
use azburst_planner::{Ruling, Rulings, State};
use azburst_policy::credit::{Ask, Balance};
use azburst_policy::{Config, CoreMinutes};
use jiff::Timestamp;
use rusqlite::{Row, params};

use super::{Ledger, seconds};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Stage {
    /// burstd has seen it start, and lets no waiting job have its credit. The gate has yet to ask.
    Seen,
    /// There was no room. That is final, so that a job is never let through as burstd requeues it.
    Refused,
    /// There was room, but it has not come to the gate itself: a `salloc`, or a further component.
    Covered,
    Passed,
}

impl Stage {
    fn as_str(self) -> &'static str {
        match self {
            Self::Seen => "seen",
            Self::Refused => "refused",
            Self::Covered => "covered",
            Self::Passed => "passed",
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Reservation {
    pub submitted: i64,
    pub stage: Stage,
    amount: CoreMinutes,
}

impl Reservation {
    /// The most that its attempt may be charged, if the ledger has ruled on it.
    pub fn most(self) -> Option<CoreMinutes> {
        (self.stage != Stage::Seen).then_some(self.amount)
    }

    fn read(row: &Row) -> rusqlite::Result<Self> {
        let name: String = row.get("stage")?;
        let mut stages = [Stage::Refused, Stage::Covered, Stage::Passed].into_iter();
        Ok(Self {
            submitted: row.get("submitted")?,
            stage: stages
                .find(|stage| stage.as_str() == name)
                .unwrap_or(Stage::Seen),
            amount: CoreMinutes::new(row.get("core_minutes")?),
        })
    }
}

type Key = (u32, i64);

fn key(job: &Job) -> Option<Key> {
    Some((job.id.0, seconds(job.submitted)?))
}

impl Ledger {
    /// For the gate. The first claim is the job that asks, and the rest are its other components.
    /// Returns why it may not start. Asking again gives the same answer.
    pub fn admit(&self, config: &Config, claims: &[CreditClaim]) -> Result<Option<String>> {
        let own = claims.first().context("the request names no job")?;
        own.ask(config)
            .context("its machine is no longer in a queue")?;
        let refusal = self.cover(config, claims)?;
        let sql = "UPDATE reservations SET stage = 'passed'
                   WHERE job = ?1 AND submitted = ?2 AND stage = 'covered'";
        self.run(sql, params![own.job.0, own.submitted.as_second()])?;
        Ok(refusal)
    }

    /// Finds room for all of them or for none.
    fn cover(&self, config: &Config, claims: &[CreditClaim]) -> Result<Option<String>> {
        let balances = self.balances_from(Stage::Covered)?;
        let mut accounts = HashMap::new();
        let (mut open, mut refusal) = (Vec::new(), None);
        for claim in claims {
            let Some(ask) = claim.ask(config) else {
                continue;
            };
            let balance = accounts.entry(&claim.account);
            let balance = balance.or_insert_with(|| Balance::of(&claim.account, &balances));
            let fits = match self.stage_of(claim.job, Some(claim.submitted))? {
                Some(Stage::Covered | Stage::Passed) => continue,
                Some(Stage::Refused) => false,
                Some(Stage::Seen) | None => balance.take(&claim.user, ask.charge(), 1) == 1,
            };
            refusal = refusal.or((!fits).then(|| ask.why_held(balance, &claim.user)));
            open.push((claim, ask));
        }
        let stage = match refusal {
            None => Stage::Covered,
            // Its script may have begun before the ledger was put back, and must not be requeued.
            Some(_) if claims.iter().any(|claim| claim.is_for_step) => return Ok(refusal),
            Some(_) => Stage::Refused,
        };
        for (claim, ask) in open {
            self.put(claim, &ask, stage)?;
        }
        Ok(refusal)
    }

    /// For jobs that are about to be requeued or cancelled. Returns those that had no reservation yet.
    pub fn refuse(&self, config: &Config, jobs: &[Job]) -> Result<Vec<Job>> {
        let mut refused = Vec::new();
        for job in jobs {
            if let Some(Stage::Covered | Stage::Passed) = self.stage_of(job.id, job.submitted)? {
                continue;
            }
            if let Some(claim) = CreditClaim::of(job)
                && let Some(ask) = claim.ask(config)
            {
                self.put(&claim, &ask, Stage::Refused)?;
            }
            refused.push(job.clone());
        }
        Ok(refused)
    }

    fn stage_of(&self, job: JobId, submitted: Option<Timestamp>) -> Result<Option<Stage>> {
        let sql = "SELECT * FROM reservations WHERE job = ?1 AND submitted = ?2";
        let found = self
            .rows(sql, params![job.0, seconds(submitted)], Reservation::read)?
            .pop();
        Ok(found.map(|reservation| reservation.stage))
    }

    fn put(&self, claim: &CreditClaim, ask: &Ask, stage: Stage) -> Result<()> {
        self.open_account(&ask.account)?;
        let amount = if stage == Stage::Refused {
            0
        } else {
            ask.charge().signed()
        };
        self.run(
            "INSERT INTO reservations SELECT ?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, NULL, ?9, ?10
             WHERE NOT EXISTS (SELECT 1 FROM attempts WHERE job = ?1 AND submitted = ?2)
             ON CONFLICT DO UPDATE SET core_minutes = ?9, stage = ?10",
            params![
                claim.job.0,
                claim.submitted.as_second(),
                ask.account,
                claim.user.to_lowercase(),
                ask.queue.as_str(),
                claim.nodes,
                ask.cores,
                seconds(claim.started),
                amount,
                stage.as_str()
            ],
        )
        .map(drop)
    }

    /// An admin has raised a running job's time limit. It gets what is free, and is charged no more.
    fn enlarge(&self, claim: &CreditClaim, wanted: u64) -> Result<()> {
        let mut balance = Balance::of(&claim.account, &self.balances_from(Stage::Covered)?);
        let more = balance.take(&claim.user, CoreMinutes::new(1), wanted);
        let sql = "UPDATE reservations SET core_minutes = core_minutes + ?3
                   WHERE job = ?1 AND submitted = ?2 AND ?3 > 0";
        self.run(sql, params![claim.job.0, claim.submitted.as_second(), more])
            .map(drop)
    }

    /// Squares the reservations with one reading of Slurm. `ended` brings the jobs that came and went
    /// between two readings.
    pub fn sync_reservations(
        &self,
        config: &Config,
        state: &State,
        [jobs, ended]: [&[Job]; 2],
        now: Timestamp,
    ) -> Result<Rulings> {
        let waits = |job: &&Job| matches!(job.state, JobState::Pending | JobState::Configuring);
        let (waiting, started): (Vec<&Job>, Vec<&Job>) = jobs.iter().partition(waits);
        let (began, _) = self.coverage()?;
        // One that ended before the ledger began will never be charged.
        let ended = ended.iter().filter(|job| job.started >= Some(began));
        let known: HashMap<_, _> = self
            .reservations()?
            .into_iter()
            .map(|(key, r, _)| (key, r))
            .collect();
        for job in started.iter().copied().chain(ended) {
            let claim = CreditClaim::of(job);
            let Some((ask, claim)) = claim.and_then(|claim| Some((claim.ask(config)?, claim)))
            else {
                continue;
            };
            let reservation = key(job).and_then(|key| known.get(&key));
            let (stage, amount) =
                reservation.map_or((Stage::Seen, 0), |r| (r.stage, r.amount.count()));
            let lacking = ask.charge().count().saturating_sub(amount);
            let may_never_ask = || {
                (job.state == JobState::Running && job.started >= Some(began))
                    && (!job.batch || state.bypasses_gate(job, jobs))
            };
            match stage {
                Stage::Seen if may_never_ask() => {
                    drop(self.cover(config, &CreditClaim::of_whole(job, jobs))?)
                }
                Stage::Seen if lacking > 0 => self.put(&claim, &ask, Stage::Seen)?,
                Stage::Covered | Stage::Passed if lacking > 0 => self.enlarge(&claim, lacking)?,
                _ => {}
            }
        }

        let waiting: HashSet<Key> = waiting.into_iter().filter_map(key).collect();
        let running = started.into_iter();
        let running = running.filter(|job| job.state != JobState::Completing);
        let running: HashSet<Key> = running.filter_map(key).collect();
        let mut rulings = Rulings::new();
        for (key, Reservation { stage, .. }, marked_as_over) in self.reservations()? {
            // The gate can have let a job through since the reading.
            let over = !running.contains(&key) && !waiting.contains(&key);
            let ruling = match stage {
                Stage::Seen => None,
                Stage::Refused => Some(Ruling::Refused),
                Stage::Covered | Stage::Passed => Some(Ruling::Reserved),
            };
            rulings.extend(
                ruling
                    .filter(|_| !over)
                    .map(|ruling| (JobId(key.0), ruling)),
            );
            // While a requeue completes, Slurm already shows the next attempt's time of submission.
            if stage == Stage::Seen && waiting.contains(&key) {
                self.unreserve(JobId(key.0), key.1)?;
            } else if over != marked_as_over {
                self.run(
                    "UPDATE reservations SET ended = ?3 WHERE job = ?1 AND submitted = ?2",
                    params![key.0, key.1, seconds(over.then_some(now))],
                )?;
            }
        }
        Ok(rulings)
    }

    /// Each with whether its attempt is marked as over.
    fn reservations(&self) -> Result<Vec<(Key, Reservation, bool)>> {
        let sql = "SELECT job, submitted, ended IS NOT NULL, stage, core_minutes FROM reservations";
        self.rows(sql, [], |row| {
            Ok((
                (row.get(0)?, row.get(1)?),
                Reservation::read(row)?,
                row.get(2)?,
            ))
        })
    }

    /// That of a record in Slurm's accounts. One that follows a resize has a time of submission of its
    /// own, and goes on with what the record before it has left.
    pub(super) fn reservation_for(
        &self,
        job: JobId,
        submitted: i64,
    ) -> Result<Option<Reservation>> {
        let sql = "SELECT r.* FROM reservations r LEFT JOIN attempts a USING (job, submitted)
                   WHERE job = ?1 AND (submitted = ?2 OR (submitted < ?2 AND a.state = 'RESIZING'))
                   ORDER BY submitted";
        Ok(self
            .rows(sql, params![job.0, submitted], Reservation::read)?
            .pop())
    }

    pub(super) fn reduce(
        &self,
        job: JobId,
        reservation: Reservation,
        by: CoreMinutes,
    ) -> Result<()> {
        let sql = "UPDATE reservations SET core_minutes = max(0, core_minutes - ?3)
                   WHERE job = ?1 AND submitted = ?2";
        self.run(sql, params![job.0, reservation.submitted, by.signed()])
            .map(drop)
    }

    pub(super) fn unreserve(&self, job: JobId, submitted: i64) -> Result<()> {
        let sql = "DELETE FROM reservations WHERE job = ?1 AND submitted = ?2";
        self.run(sql, params![job.0, submitted]).map(drop)
    }

    /// The jobs with an attempt that is over and not charged.
    pub fn uncharged(&self) -> Result<Vec<JobId>> {
        let sql = "SELECT DISTINCT job FROM reservations WHERE ended IS NOT NULL ORDER BY job";
        self.rows(sql, [], |row| row.get(0).map(JobId))
    }

    /// Frees the credit of attempts that were over before this time, and returns their jobs.
    pub fn give_up_reservations(&self, before: Timestamp) -> Result<Vec<JobId>> {
        let sql = "DELETE FROM reservations WHERE ended < ?1 RETURNING job";
        self.rows(sql, [before.as_second()], |row| row.get(0).map(JobId))
    }
}
