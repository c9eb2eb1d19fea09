//! Each machine's life and price, kept after burstd's state has forgotten it.

use std::collections::{BTreeMap, HashSet};

use anyhow::Result;
use azburst_policy::{Config, Dollars, QueueName};
use jiff::Timestamp;
use rusqlite::{Row, params};

use super::charges::dollars;
use super::{Ledger, day_of, seconds, time};
use azburst_planner::{Machine, Reason, State};

/// How many of a queue's last boots say what is usual.
const BOOTS_COMPARED: u32 = 15;

#[derive(Clone, Debug)]
pub struct MachineRecord {
    pub vm: String,
    pub node: String,
    pub queue: String,
    pub size: String,
    pub spot: bool,
    pub cores: u32,
    /// For an hour, on the day that it was asked for.
    pub price: Option<Dollars>,
    pub requested: Timestamp,
    pub ready: Option<Timestamp>,
    pub retired: Option<Timestamp>,
    pub gone: Option<Timestamp>,
    pub reason: Option<String>,
    pub evicted: bool,
    /// Only for a machine that was lost.
    pub last_heard: Option<Timestamp>,
    pub has_gate: bool,
}

/// What one queue's machines have cost since some time.
#[derive(Debug)]
pub struct Spending {
    pub queue: String,
    pub dollars: Dollars,
}

impl Ledger {
    pub fn note_machines(&self, config: &Config, state: &State, now: Timestamp) -> Result<()> {
        for machine in state.machines.values() {
            self.note_machine(config, machine)?;
            self.note_boot(machine)?;
        }
        if state.rebuilding_until.is_some() {
            return Ok(());
        }
        // These went while burstd had lost its state, so their end is known no better than this.
        let known: HashSet<&str> = state.machines.keys().map(|vm| vm.as_str()).collect();
        let sql = "SELECT vm FROM machines WHERE gone IS NULL";
        for vm in self.rows(sql, [], |row| row.get::<_, String>(0))? {
            if !known.contains(vm.as_str()) {
                let sql = "UPDATE machines SET gone = ?2 WHERE vm = ?1";
                self.run(sql, params![vm, now.as_second()])?;
            }
        }
        Ok(())
    }

    fn note_machine(&self, config: &Config, machine: &Machine) -> Result<()> {
        let (queue, end) = (
            config.queues.get(&machine.queue),
            machine.phase.retirement(),
        );
        let (size, spot) = (machine.offer.size.as_str(), machine.offer.spot);
        let price = queue.map(|queue| self.price(queue, size, spot, day_of(machine.requested)));
        let price = price.transpose()?.flatten();
        let reason = end.map(|end| &end.reason);
        let lost = matches!(
            reason,
            Some(Reason::Vanished | Reason::Stopped(_) | Reason::Evicted)
        );
        let fell_silent = lost || matches!(reason, Some(Reason::GivenUp(_)));
        // A job is requeued, and may be charged, before its machine is retired.
        let notice = machine.notice().map(|(_, reason)| reason);
        let foreseen = notice.as_ref().filter(|why| **why == Reason::Maintenance);
        // What was first written stands, since an adopted machine has forgotten its past.
        self.run(
            "INSERT INTO machines VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12, ?13, ?14, ?15, ?16)
             ON CONFLICT DO UPDATE SET
                 price = coalesce(price, ?7), billed = min(billed, ?8), ready = coalesce(ready, ?10),
                 retired = ?11, gone = min(coalesce(gone, ?12), ?12), reason = ?13,
                 evicted = max(evicted, ?14), last_heard = coalesce(last_heard, ?15),
                 has_gate = max(has_gate, ?16)
             WHERE (price, billed, ready, retired, gone, reason, evicted, has_gate)
                IS NOT (coalesce(price, ?7), min(billed, ?8), coalesce(ready, ?10), ?11,
                        min(coalesce(gone, ?12), ?12), ?13, max(evicted, ?14), max(has_gate, ?16))",
            params![
                machine.vm.as_str(),
                machine.node.as_str(),
                machine.queue.as_str(),
                size,
                spot,
                queue.map_or(1, |queue| queue.cores),
                price.map(|price| price.per_hour.millionths()),
                machine.was_billed(),
                machine.requested.as_second(),
                seconds(machine.phase.ready()),
                seconds(end.map(|end| end.at)),
                seconds(machine.phase.gone()),
                reason.or(foreseen).map(Reason::to_string),
                machine.eviction.is_some() || reason == Some(&Reason::Evicted),
                seconds(machine.contact.heard.filter(|_| fell_silent)),
                machine.contact.has_gate == Some(true),
            ],
        )
        .map(drop)
    }

    /// Moves machines' ends back to when Azure deleted them. Returns those that have no end yet.
    pub fn backdate_ends(
        &self,
        ends: &BTreeMap<String, Timestamp>,
    ) -> Result<BTreeMap<String, Timestamp>> {
        let sql = "UPDATE machines SET gone = max(requested, min(gone, ?2))
                   WHERE vm = ?1 AND gone IS NOT NULL";
        let mut rest = BTreeMap::new();
        for (vm, at) in ends {
            if self.run(sql, params![vm, at.as_second()])? == 0 {
                rest.insert(vm.clone(), *at);
            }
        }
        Ok(rest)
    }

    /// The machine that a node had during an attempt. One asked for at its very end is the next's.
    pub(super) fn machine_under(
        &self,
        node: &str,
        started: Timestamp,
        ended: Timestamp,
    ) -> Result<Option<MachineRecord>> {
        let sql = "SELECT * FROM machines WHERE node = ?1 AND requested <= max(?2, ?3 - 1)
                   ORDER BY requested DESC LIMIT 1";
        let times = params![node, started.as_second(), ended.as_second()];
        let last = self.rows(sql, times, record)?.pop();
        Ok(last.filter(|machine| machine.gone.is_none_or(|gone| gone >= started)))
    }

    /// The machines that Azure billed for at some time between these two, oldest first.
    pub fn machines(&self, from: Timestamp, to: Timestamp) -> Result<Vec<MachineRecord>> {
        let sql =
            "SELECT * FROM machines WHERE billed AND requested < ?2 AND (gone IS NULL OR gone > ?1)
                   ORDER BY requested, vm";
        self.rows(sql, [from.as_second(), to.as_second()], record)
    }

    pub fn spending(&self, since: Timestamp, now: Timestamp) -> Result<Vec<Spending>> {
        // The plus keeps SQLite from reading every machine there has been, in the order of queues.
        let sql =
            "SELECT queue, sum(price * max(0, coalesce(gone, ?2) - max(requested, ?1))) / 3600
                   FROM machines WHERE billed AND (gone IS NULL OR gone > ?1) GROUP BY +queue";
        self.rows(sql, [since.as_second(), now.as_second()], |row| {
            Ok(Spending {
                queue: row.get(0)?,
                dollars: dollars(row.get(1)?).unwrap_or_default(),
            })
        })
    }

    pub fn usual_boot_seconds(&self, queue: &QueueName) -> Result<Option<u64>> {
        let sql = "SELECT ready - requested FROM machines WHERE queue = ?1 AND ready >= requested
                   ORDER BY requested DESC LIMIT ?2";
        let last = params![queue.as_str(), BOOTS_COMPARED];
        let mut boots: Vec<u64> = self.rows(sql, last, |row| row.get(0))?;
        boots.sort_unstable();
        Ok(boots.get(boots.len() / 2).copied())
    }
}

fn record(row: &Row) -> rusqlite::Result<MachineRecord> {
    let moment = |name| row.get::<_, Option<i64>>(name).map(|at| at.map(time));
    Ok(MachineRecord {
        vm: row.get("vm")?,
        node: row.get("node")?,
        queue: row.get("queue")?,
        size: row.get("size")?,
        spot: row.get("spot")?,
        cores: row.get("cores")?,
        price: dollars(row.get("price")?),
        requested: time(row.get("requested")?),
        ready: moment("ready")?,
        retired: moment("retired")?,
        gone: moment("gone")?,
        reason: row.get("reason")?,
        evicted: row.get("evicted")?,
        last_heard: moment("last_heard")?,
        has_gate: row.get("has_gate")?,
    })
}
