//! Gives the ledger the true end of each machine that was deleted while burstd could not see Azure.
//!
//! The ledger would otherwise count it as billing until burstd noticed, which can be days later.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::Result;
use azburst_planner::age;
use azburst_policy::Config;
use jiff::Timestamp;

use crate::azure::Arm;
use crate::ledger::Ledger;
use crate::shared::Shared;

const LOOK_EVERY: Duration = Duration::from_secs(2);
/// The last burstd may not have seen Azure for a while before it ended.
const BEFORE_THE_END: Duration = Duration::from_secs(3600);
/// The activity log is minutes behind, so it adds nothing about a shorter outage.
const SHORTEST_OUTAGE: u64 = 120;
const TRIES: u32 = 3;
const RETRY_AFTER: Duration = Duration::from_secs(60);

/// A time in which burstd could not see Azure.
pub struct Gap {
    since: Timestamp,
    /// The machines that the ledger had as billing.
    vms: Vec<String>,
}

impl Gap {
    /// Call before the ledger is first written to.
    pub fn before_start(config: &Config) -> Option<Self> {
        let (_, last_charged) = Ledger::open(config).ok()?.coverage().ok()?;
        Self::since(config, last_charged - BEFORE_THE_END)
    }

    fn since(config: &Config, since: Timestamp) -> Option<Self> {
        let (ledger, soon) = (Ledger::open(config).ok()?, Timestamp::now() + LOOK_EVERY);
        let billing = ledger.machines(soon, soon).ok()?;
        let vms = Vec::from_iter(billing.into_iter().map(|machine| machine.vm));
        (!vms.is_empty()).then_some(Self { since, vms })
    }

    fn ends(&self, config: &Config) -> Result<BTreeMap<String, Timestamp>> {
        // With budgets of its own, so that a refusal here holds up no list.
        let (arm, runtime) = Arm::with_runtime(&config.azure)?;
        let deletes = arm.deletes_since(&config.azure.resource_group, self.since);
        let mut ends = (runtime.block_on(deletes)).map_err(|f| anyhow::anyhow!(f.in_full()))?;
        ends.retain(|vm, _| self.vms.contains(vm));
        Ok(ends)
    }
}

pub fn keep_true(shared: &Shared, mut gap: Option<Gap>) {
    let mut ends = BTreeMap::new();
    loop {
        std::thread::sleep(LOOK_EVERY);
        let config = &shared.settings().config;
        let (failing, has_listed) = {
            let current = shared.current.lock();
            let failing = current.state.run.azure_failing.as_ref();
            (
                failing.map(|(since, _)| *since),
                current.azure.vms.is_some(),
            )
        };
        match failing {
            Some(since) if gap.is_none() && age(Timestamp::now(), since) >= SHORTEST_OUTAGE => {
                gap = Gap::since(config, since);
            }
            None if has_listed => ends.extend(gap.take().iter().flat_map(|gap| ask(shared, gap))),
            Some(_) | None => {}
        }
        // An end is kept here until the planner too has found its machine gone.
        if !ends.is_empty() {
            let noted = Ledger::open(config)
                .and_then(|ledger| ledger.write(|ledger| ledger.backdate_ends(&ends)));
            ends = (shared.track("noting when machines ended", noted)).unwrap_or(ends);
        }
    }
}

fn ask(shared: &Shared, gap: &Gap) -> BTreeMap<String, Timestamp> {
    let answer = (0..TRIES).find_map(|tries| {
        std::thread::sleep(RETRY_AFTER * tries);
        let ends = gap.ends(&shared.settings().config);
        shared.track("reading Azure's activity log", ends)
    });
    answer.unwrap_or_default()
}
