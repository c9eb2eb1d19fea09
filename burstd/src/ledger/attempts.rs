//! Charges each attempt once.

use anyhow::Result;
use azburst_api::money::Charge;
use azburst_plugin_protocol::gate::FAILURE_CODE;
use azburst_policy::credit::Balance;
use azburst_policy::{Config, CoreMinutes, Dollars};
use azburst_slurm::{AttemptRecord, expand_hostlist};
use jiff::Timestamp;
use rusqlite::params;

use super::reservations::{Reservation, Stage};
use super::{Ledger, MachineRecord, day_of, seconds};
use azburst_planner::{EVACUATION_LEAD, Reason, age};

/// A machine that is lost ran for at most this long after its last heartbeat.
const HEARTBEAT_SECONDS: i64 = 5;

/// How long after a job's end burstd can take to learn that its machine was evicted.
const EVICTION_LAG_SECONDS: i64 = 180;

/// A job can stay in CF for half of this after its last machine is ready.
const START_LAG_SECONDS: u64 = 60;

impl Ledger {
    /// Charges those that have ended on our machines and are not charged yet, and returns them.
    pub fn charge(&self, config: &Config, records: &[AttemptRecord]) -> Result<Vec<Charge>> {
        let (began, _) = self.coverage()?;
        let mut charges = Vec::new();
        for record in records {
            let (Some(submitted), Some(ended)) = (seconds(record.submitted), record.ended) else {
                continue;
            };
            let reservation = self.reservation_for(record.id, submitted)?;
            let mut charged = CoreMinutes::default();
            let sql =
                "SELECT seconds_run IS NOT NULL FROM attempts WHERE job = ?1 AND submitted = ?2";
            let key = params![record.id.0, submitted];
            let charged_as_run = self.rows(sql, key, |row| row.get::<_, bool>(0))?.pop();
            // An attempt's step can reach Slurm's accounts after its end. It is also purged first.
            let is_news = charged_as_run.is_none_or(|ran| !ran && record.seconds_run.is_some());
            if is_news
                && ended >= began
                && let Some((charge, weight, price)) =
                    self.work_out(config, record, ended, reservation)?
                && (charged_as_run.is_none() || charge.attempt.seconds_run.is_some())
            {
                self.insert(&charge, weight, price)?;
                self.debit(
                    &charge.attempt.account,
                    &charge.attempt.user,
                    charge.core_minutes,
                )?;
                charged = charge.core_minutes;
                charges.push(charge);
            }
            match reservation {
                // The job runs on, and Slurm begins another record for it.
                Some(rest) if record.state == "RESIZING" => {
                    self.reduce(record.id, rest, charged)?
                }
                Some(done) => self.unreserve(record.id, done.submitted)?,
                None => {}
            }
        }
        Ok(charges)
    }

    /// With the queue's weight and the machine's price. `None` for an attempt at the site.
    fn work_out(
        &self,
        config: &Config,
        record: &AttemptRecord,
        ended: Timestamp,
        reservation: Option<Reservation>,
    ) -> Result<Option<(Charge, u32, Option<Dollars>)>> {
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

        let stage = reservation.map(|reservation| reservation.stage);
        let ran = match stage {
            // Its step can reach Slurm's accounts late, and after a resize it has none.
            Some(Stage::Passed) => record.seconds_run.or(record.seconds_if_started),
            _ if ended_at_gate(record, &machines) => None,
            _ => record.seconds_run,
        };
        let needs_no_step = stage == Some(Stage::Covered) || queue.is_some_and(|q| q.interactive);
        let held = seconds_held(record, &machines)
            .filter(|_| needs_no_step && record.seconds_run.is_none());
        let mut most = reservation.and_then(Reservation::most);
        // A `salloc` that came and went while burstd was down has met no gate.
        if most.is_none() && held.is_some() {
            let mut balance = Balance::of(&record.account, &self.balances_from(Stage::Covered)?);
            most = Some(CoreMinutes::new(balance.take(
                &record.user,
                CoreMinutes::new(1),
                u64::MAX,
            )));
        }
        let attempt = AttemptRecord {
            account: record.account.to_lowercase(),
            seconds_run: ran
                .map(|ran| ran.min(seconds_alive(record, &machines)))
                .or(held),
            // An owner can lower a job's limit as it ends, so the reservation is the better witness.
            limit: record
                .limit
                .filter(|_| !matches!(stage, Some(Stage::Covered | Stage::Passed))),
            admin_comment: String::new(),
            results_stay: false,
            ..record.clone()
        };
        let is_free = machines.iter().any(|m| ended_by_maintenance(record, m));
        let weight = queue.map_or(1, |queue| queue.weight.get());
        let most = if is_free {
            0
        } else {
            most.map_or(u64::MAX, CoreMinutes::count)
        };
        let used = attempt
            .usage()
            .min(CoreMinutes::new(most / u64::from(weight)));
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
        Ok(Some((charge, weight, price)))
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
}

/// When a machine is lost, Slurm's end includes the time that it took to notice. That is free.
fn seconds_alive(record: &AttemptRecord, machines: &[MachineRecord]) -> u64 {
    let last_heard = machines
        .iter()
        .filter_map(|machine| machine.last_heard)
        .min();
    let alive = last_heard.zip(record.started).map(|(heard, started)| {
        let seconds = heard.as_second() + HEARTBEAT_SECONDS - started.as_second();
        u64::try_from(seconds).unwrap_or(0)
    });
    let alive = alive.filter(|_| record.state == "NODE_FAIL");
    alive.unwrap_or(u64::MAX)
}

/// For an attempt that the ledger has not seen pass the gate. Slurm records a step as soon as it is
/// launched. One that ended by itself has run all the same, and the ledger was put back from a backup.
fn ended_at_gate(record: &AttemptRecord, machines: &[MachineRecord]) -> bool {
    let was_refused = record.exit_code == format!("{FAILURE_CODE}:0");
    machines.first().is_some_and(|machine| machine.has_gate)
        && (was_cut_short(record) || was_refused || record.state == "CANCELLED")
}

/// For a `salloc` or a component that ran no step, which Slurm's accounts cannot tell from a job that never started.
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
