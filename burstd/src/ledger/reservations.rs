//! Credit that is set aside from an attempt's start until its charge is written.

use std::collections::HashSet;

use anyhow::Result;
use azburst_model::{Job, JobId, JobState};
use azburst_policy::Config;
use jiff::Timestamp;
use rusqlite::params;

use super::{Ledger, seconds};

type Key = (u32, i64);

fn key(job: &Job) -> Option<Key> {
    Some((job.id.0, seconds(job.submitted)?))
}

impl Ledger {
    /// Squares the reservations with one reading of Slurm. `ended` brings the jobs that came and
    /// went between two readings.
    pub fn reserve(
        &self,
        config: &Config,
        jobs: &[Job],
        ended: &[Job],
        now: Timestamp,
    ) -> Result<()> {
        let waits = |job: &&Job| matches!(job.state, JobState::Pending | JobState::Configuring);
        let (waiting, started): (Vec<&Job>, Vec<&Job>) = jobs.iter().partition(waits);
        let (began, _) = self.coverage()?;
        // One that ended before the ledger began will never be charged.
        let ended = ended.iter().filter(|job| job.started >= Some(began));
        for job in started.iter().copied().chain(ended) {
            self.reserve_one(config, job)?;
        }

        let waiting: HashSet<Key> = waiting.into_iter().filter_map(key).collect();
        let running = started.into_iter();
        let running = running.filter(|job| job.state != JobState::Completing);
        let running: HashSet<Key> = running.filter_map(key).collect();
        let sql = "SELECT job, submitted, ended IS NOT NULL FROM reservations";
        let reserved = self.rows(sql, [], |r| {
            Ok(((r.get(0)?, r.get(1)?), r.get::<_, bool>(2)?))
        })?;
        for (key, marked_as_over) in reserved {
            let over = !running.contains(&key);
            // While a requeue completes, Slurm already shows the next attempt's time of submission.
            if waiting.contains(&key) {
                self.unreserve(JobId(key.0), key.1)?;
            } else if over != marked_as_over {
                self.run(
                    "UPDATE reservations SET ended = ?3 WHERE job = ?1 AND submitted = ?2",
                    params![key.0, key.1, seconds(over.then_some(now))],
                )?;
            }
        }
        Ok(())
    }

    fn reserve_one(&self, config: &Config, job: &Job) -> Result<()> {
        let (Some((id, submitted)), Some(ask), false) =
            (key(job), job.ask(config), job.nodes.is_empty())
        else {
            return Ok(());
        };
        let nodes = Vec::from_iter(job.nodes.iter().map(|node| node.as_str())).join(",");
        self.run(
            "INSERT INTO reservations SELECT ?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, NULL, ?9
             WHERE NOT EXISTS (SELECT 1 FROM attempts WHERE job = ?1 AND submitted = ?2)
             ON CONFLICT DO UPDATE SET core_minutes = ?9 WHERE core_minutes < ?9",
            params![
                id,
                submitted,
                ask.account,
                job.user,
                ask.queue.as_str(),
                nodes,
                ask.cores,
                seconds(job.started),
                ask.charge().signed()
            ],
        )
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
