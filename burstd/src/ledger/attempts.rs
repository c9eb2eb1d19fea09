//! Charges each attempt once, and reads the charges back.

use anyhow::Result;
use azburst_api::money::Charge;
use azburst_model::JobId;
use azburst_policy::{Config, CoreMinutes, Dollars, Period};
use azburst_slurm::{AttemptRecord, expand_hostlist};
use jiff::Timestamp;
use rusqlite::{Row, params};

use super::{Ledger, MachineRecord, day_of, seconds, time};
use azburst_planner::{EVACUATION_LEAD, Reason, age};

/// A machine that is lost ran for at most this long after its last heartbeat.
const HEARTBEAT_SECONDS: i64 = 5;

/// How long after a job's end burstd can take to learn that its machine was evicted.
const EVICTION_LAG_SECONDS: i64 = 180;

/// A job can stay in CF for half of this after its last machine is ready.
const START_LAG_SECONDS: u64 = 60;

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
    /// Charges those that have ended on our machines and are not charged yet, and returns them.
    pub fn charge(&self, config: &Config, records: &[AttemptRecord]) -> Result<Vec<Charge>> {
        let (began, _) = self.coverage()?;
        let mut charges = Vec::new();
        for record in records {
            let (Some(submitted), Some(ended)) = (seconds(record.submitted), record.ended) else {
                continue;
            };
            self.unreserve(record.id, submitted)?;
            let sql =
                "SELECT seconds_run IS NOT NULL FROM attempts WHERE job = ?1 AND submitted = ?2";
            let key = params![record.id.0, submitted];
            let charged_as_run = self.rows(sql, key, |row| row.get::<_, bool>(0))?.pop();
            // An attempt's step can reach Slurm's accounts after its end. It is also purged first.
            let is_news = charged_as_run.is_none_or(|ran| !ran && record.seconds_run.is_some());
            if is_news && ended >= began {
                charges.extend(self.charge_one(config, record, ended)?);
            }
        }
        Ok(charges)
    }

    fn charge_one(
        &self,
        config: &Config,
        record: &AttemptRecord,
        ended: Timestamp,
    ) -> Result<Option<Charge>> {
        let (Some(nodes), [name, ..]) = (&record.nodes, record.partitions.as_slice()) else {
            return Ok(None);
        };
        let queue = config.queues.get(name.as_str());
        let mut machines = Vec::new();
        for node in expand_hostlist(nodes)? {
            machines.extend(self.machine_under(&node, record.started.unwrap_or(ended), ended)?);
        }
        let machine = machines.first();
        let Some(machine_cores) = machine.map(|m| m.cores).or(queue.map(|q| q.cores)) else {
            return Ok(None);
        };
        let (size, spot, price) = match (machine, queue) {
            (Some(machine), _) => (Some(machine.size.clone()), machine.spot, machine.price),
            (None, Some(queue)) => (Some(queue.size.to_string()), queue.spot, None),
            (None, None) => (None, false, None),
        };
        let todays = match (queue, &size) {
            (Some(queue), Some(size)) => self.price(queue, size, spot, day_of(ended))?,
            _ => None,
        };
        let price = todays.map(|price| price.per_hour).or(price);

        let attempt = AttemptRecord {
            account: record.account.to_lowercase(),
            seconds_run: seconds_run(record, &machines).or_else(|| {
                seconds_held(record, &machines).filter(|_| queue.is_some_and(|q| q.interactive))
            }),
            admin_comment: String::new(),
            results_stay: false,
            ..record.clone()
        };
        let is_free = machines.iter().any(|m| ended_by_maintenance(record, m));
        let used = CoreMinutes::for_attempt(attempt.cores, attempt.ran().filter(|_| !is_free));
        let weight = queue.map_or(1, |queue| queue.weight.get());
        let charge = Charge {
            core_minutes: used.times(weight),
            dollars: price.map(|price| used.in_dollars(price, machine_cores)),
            evicted: machines
                .iter()
                .any(|machine| ended_by_eviction(record, machine)),
            attempt,
            size,
            spot,
        };
        self.insert(&charge, weight, price)?;
        self.debit(&charge.attempt.account, charge.core_minutes)?;
        Ok(Some(charge))
    }

    fn insert(&self, charge: &Charge, weight: u32, price: Option<Dollars>) -> Result<()> {
        let attempt = &charge.attempt;
        self.run(
            "INSERT OR REPLACE INTO attempts
             VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            params![
                attempt.id.0,
                seconds(attempt.submitted),
                attempt.whole().0,
                attempt.job,
                attempt.name,
                attempt.uid,
                attempt.user,
                attempt.account,
                attempt.partitions.first(),
                attempt.state,
                attempt.exit_code,
                attempt.working_directory,
                attempt.nodes,
                attempt.cores,
                seconds(attempt.started),
                seconds(attempt.ended),
                attempt.seconds_run,
                weight,
                charge.core_minutes.signed(),
                charge.size,
                charge.spot,
                charge.evicted,
                price.map(Dollars::millionths),
                charge.dollars.map(Dollars::millionths),
            ],
        )
        .map(drop)
    }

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
                   FROM reservations WHERE started IS NOT NULL";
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
}

/// When a machine is lost, Slurm's end includes the time that it took to notice. That is free.
fn seconds_run(record: &AttemptRecord, machines: &[MachineRecord]) -> Option<u64> {
    let last_heard = machines
        .iter()
        .filter_map(|machine| machine.last_heard)
        .min();
    let alive = last_heard.zip(record.started).map(|(heard, started)| {
        let seconds = heard.as_second() + HEARTBEAT_SECONDS - started.as_second();
        u64::try_from(seconds).unwrap_or(0)
    });
    let alive = alive.filter(|_| record.state == "NODE_FAIL");
    let ran = record.ran().map(Period::seconds)?;
    Some(ran.min(alive.unwrap_or(ran)))
}

/// For a `salloc` that ran no step, which Slurm's accounts cannot tell from a job that never started.
fn seconds_held(record: &AttemptRecord, machines: &[MachineRecord]) -> Option<u64> {
    let ready: Option<Vec<_>> = machines.iter().map(|machine| machine.ready).collect();
    let began = ready?.into_iter().max()?.max(record.started?);
    let held = age(record.ended?, began);
    (held > START_LAG_SECONDS && !was_cut_short(record)).then_some(held)
}

fn was_cut_short(record: &AttemptRecord) -> bool {
    matches!(record.state.as_str(), "REQUEUED" | "NODE_FAIL")
}

/// Slurm records an eviction with notice like any requeue, and one without like any lost node.
fn ended_by_eviction(record: &AttemptRecord, machine: &MachineRecord) -> bool {
    let lag = seconds(machine.retired).zip(seconds(record.ended));
    machine.evicted
        && was_cut_short(record)
        && lag.is_none_or(|(retired, ended)| retired - ended <= EVICTION_LAG_SECONDS)
}

/// A Spot queue's users accept evictions for the price. Nobody has accepted this, so it is free.
fn ended_by_maintenance(record: &AttemptRecord, machine: &MachineRecord) -> bool {
    let lag = machine.retired.zip(record.ended);
    let longest = EVACUATION_LEAD + EVICTION_LAG_SECONDS.unsigned_abs();
    machine.reason == Some(Reason::Maintenance.to_string())
        && was_cut_short(record)
        && lag.is_none_or(|(retired, ended)| age(retired, ended) <= longest)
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
            admin_comment: String::new(),
            results_stay: false,
        },
        core_minutes: CoreMinutes::new(row.get("core_minutes")?),
        dollars: dollars(row.get("dollars")?),
        size: row.get("size")?,
        spot: row.get("spot")?,
        evicted: row.get("evicted")?,
    })
}
