//! Before each plan: writes what has happened into the ledger, and reads what may still be spent.

use std::collections::BTreeMap;

use anyhow::Result;
use azburst_model::Job;
use azburst_planner::Rulings;
use azburst_policy::credit::Balance;
use azburst_policy::{Config, QueueName};
use jiff::Timestamp;

use super::ceiling;
use crate::ledger::Ledger;
use crate::shared::Shared;
use azburst_text::one_line;

/// The jobs that wait or run, and those that have lately ended. `None` if Slurm could not be read.
type Jobs<'a> = Option<[&'a [Job]; 2]>;

/// The balances, the rulings on jobs, and the queues that have reached a ceiling.
type Funds = (Vec<Balance>, Rulings, BTreeMap<QueueName, String>);

/// Without a ledger every queue is closed: no machine is started, and those that are up still go.
pub fn sync(shared: &Shared, config: &Config, jobs: Jobs) {
    let result = update(shared, config, jobs);
    let funds = match &result {
        Ok((balances, rulings, capped)) => {
            (Some(balances.clone()), rulings.clone(), capped.clone())
        }
        Err(error) => {
            let why = one_line(&format!("jobs cannot be charged, because {error:#}"), 300);
            let names = config.queues.keys().cloned();
            (
                None,
                Rulings::new(),
                names.map(|name| (name, why.clone())).collect(),
            )
        }
    };
    shared.track("keeping the ledger", result);
    let run = &mut shared.current.lock().state.run;
    (run.balances, run.rulings, run.unfunded) = funds;
}

fn update(shared: &Shared, config: &Config, jobs: Jobs) -> Result<Funds> {
    let (state, now) = (shared.current.lock().state.clone(), Timestamp::now());
    let ledger = Ledger::open(config)?;
    let rulings = ledger.write(|ledger| {
        ledger.note_machines(config, &state, now)?;
        jobs.map_or(Ok(Rulings::new()), |jobs| {
            ledger.sync_reservations(config, &state, jobs, now)
        })
    })?;
    *shared.uncharged.lock() = ledger.uncharged()?;
    let prices_were_asked = shared.price_troubles.read().is_some();
    let capped = ceiling::reached(&ledger, config, prices_were_asked, now)?;
    Ok((ledger.balances()?, rulings, capped))
}
