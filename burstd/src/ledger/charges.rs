//! Reads the charges back.

use anyhow::Result;
use azburst_api::money::{Charge, ChargedJob};
use azburst_model::JobId;
use azburst_policy::{CoreMinutes, Dollars};
use azburst_slurm::AttemptRecord;
use jiff::Timestamp;
use rusqlite::{Row, params};

use super::{Ledger, time};

/// An attempt's use of machines, for a report.
#[derive(Debug)]
pub struct Usage {
    pub account: String,
    pub user: String,
    pub queue: String,
    /// A hostlist.
    pub nodes: String,
    pub cores: u32,
    pub started: Timestamp,
    /// When its script stopped.
    pub stopped: Timestamp,
    /// When it ended, what it was charged, and that in dollars. `None` until it is charged.
    pub charge: Option<(Timestamp, CoreMinutes, Option<Dollars>)>,
}

impl Ledger {
    /// Every attempt of a job and of its parts, oldest first. With `uid`, only that user's.
    pub fn charges(&self, job: JobId, uid: Option<u32>) -> Result<Vec<Charge>> {
        let sql =
            "SELECT * FROM attempts WHERE (whole = ?1 OR job = ?1) AND (?2 IS NULL OR uid = ?2)
                   ORDER BY submitted, job";
        self.rows(sql, params![job.0, uid], charge)
    }

    /// Calls `visit` for each attempt that has run and ended at `since` or later, or has not ended.
    pub fn each_usage(
        &self,
        since: Timestamp,
        now: Timestamp,
        mut visit: impl FnMut(Usage),
    ) -> Result<()> {
        let sql = "SELECT account, user, queue, nodes, cores, started, started + seconds_run,
                          ended, core_minutes, dollars
                   FROM attempts WHERE ended >= ?1 AND started + seconds_run IS NOT NULL
                   UNION ALL
                   SELECT account, user, queue, nodes, cores, started,
                          coalesce(ended, ?2), NULL, 0, NULL
                   FROM reservations WHERE started IS NOT NULL AND stage != 'refused'";
        let read = |row: &Row| {
            let (core_minutes, dollars) = (CoreMinutes::new(row.get(8)?), dollars(row.get(9)?));
            let ended: Option<i64> = row.get(7)?;
            visit(Usage {
                account: row.get(0)?,
                user: row.get(1)?,
                queue: row.get(2)?,
                nodes: row.get(3)?,
                cores: row.get(4)?,
                started: time(row.get(5)?),
                stopped: time(row.get(6)?),
                charge: ended.map(|ended| (time(ended), core_minutes, dollars)),
            });
            Ok(())
        };
        self.rows(sql, [since.as_second(), now.as_second()], read)
            .map(drop)
    }

    /// The first `most` of a user's jobs with an attempt that ended in the period, each with the sums
    /// of those attempts. A job's state is that of a part whose last attempt did not complete.
    pub fn jobs_of(
        &self,
        uid: u32,
        period: [Timestamp; 2],
        most: usize,
    ) -> Result<Vec<ChargedJob>> {
        let sql = "SELECT whole, name, max(queue), min(submitted), sum(seconds_run), sum(core_minutes),
                          iif(max(dollars IS NULL AND core_minutes > 0), NULL, sum(coalesce(dollars, 0))),
                          coalesce(max(state) FILTER (WHERE is_last AND state != 'COMPLETED'), 'COMPLETED')
                   FROM (SELECT *, submitted = max(submitted) OVER (PARTITION BY job, name) AS is_last
                         FROM attempts WHERE uid = ?1 AND ended >= ?2 AND ended < ?3)
                   GROUP BY whole, name ORDER BY min(submitted), whole LIMIT ?4";
        let [from, to] = period.map(Timestamp::as_second);
        self.rows(sql, params![uid, from, to, most], |row| {
            Ok(ChargedJob {
                job: JobId(row.get(0)?),
                name: row.get(1)?,
                queue: row.get(2)?,
                submitted: time(row.get(3)?),
                seconds_run: row.get::<_, Option<u64>>(4)?.unwrap_or(0),
                core_minutes: CoreMinutes::new(row.get(5)?),
                dollars: dollars(row.get(6)?),
                state: row.get(7)?,
            })
        })
    }
}

pub(super) fn dollars(millionths: Option<u64>) -> Option<Dollars> {
    millionths.map(Dollars::from_millionths)
}

fn charge(row: &Row) -> rusqlite::Result<Charge> {
    let moment = |name| row.get::<_, Option<i64>>(name).map(|at| at.map(time));
    Ok(Charge {
        attempt: AttemptRecord {
            id: JobId(row.get("job")?),
            job: row.get("label")?,
            name: row.get("name")?,
            user: row.get("user")?,
            uid: row.get("uid")?,
            account: row.get("account")?,
            partitions: vec![row.get("queue")?],
            state: row.get("state")?,
            exit_code: row.get("exit_code")?,
            nodes: row.get("nodes")?,
            cores: row.get("cores")?,
            submitted: moment("submitted")?,
            started: moment("started")?,
            ended: moment("ended")?,
            seconds_run: row.get("seconds_run")?,
            working_directory: row.get("folder")?,
            ..AttemptRecord::default()
        },
        core_minutes: CoreMinutes::new(row.get("core_minutes")?),
        dollars: dollars(row.get("dollars")?),
        size: row.get("size")?,
        spot: row.get("spot")?,
        evicted: row.get("evicted")?,
    })
}
