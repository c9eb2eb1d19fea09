//! Reads each machine type's prices once a day, and its disks, off the reconciler's thread.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use azburst_policy::Config;
use jiff::Timestamp;

use super::disk_reader::DiskReader;
use crate::azure::prices::{self, MachineType};
use crate::ledger::{Ledger, day_of};
use crate::shared::Shared;

const LOOK_EVERY: Duration = Duration::from_secs(1);
const TRY_EVERY: Duration = Duration::from_secs(15 * 60);

pub fn keep_current(shared: &Shared) {
    let mut disks = DiskReader::default();
    loop {
        let (settings, began) = (shared.settings(), Instant::now());
        shared.track(
            "reading the sizes' local disks",
            disks.read(shared, &settings.config),
        );
        let mut troubles = BTreeMap::new();
        for wanted in wanted(&settings.config) {
            if let Err(error) = refresh(&settings.config, &wanted) {
                troubles.insert(wanted, format!("{error:#}"));
            }
        }
        let first = troubles.iter().next();
        let outcome = first.map_or(Ok(()), |(of, why)| Err(format!("{of}: {why}")));
        shared.track("reading Azure's prices", outcome);
        *shared.price_troubles.write() = Some(troubles);
        while began.elapsed() < TRY_EVERY && Arc::ptr_eq(&settings, &shared.settings()) {
            std::thread::sleep(LOOK_EVERY);
        }
    }
}

/// A site that gives both prices of every queue is never made to call Azure for them.
fn wanted(config: &Config) -> BTreeSet<MachineType> {
    let queues = config.queues.values();
    let open = queues.filter(|q| q.dollars_per_hour.and(q.spot_dollars_per_hour).is_none());
    open.flat_map(MachineType::all_of).collect()
}

fn refresh(config: &Config, of: &MachineType) -> Result<()> {
    let now = Timestamp::now();
    let (today, mut known) = (day_of(now), true);
    for spot in [false, true] {
        let (region, size) = (of.region.as_str(), of.size.as_str());
        let price = Ledger::open(config)?.listed_price(region, size, spot, today)?;
        known &= price.is_some_and(|price| price.date == Some(today));
    }
    if known {
        return Ok(());
    }
    let (rows, ledger) = (prices::fetch(&config.azure, of)?, Ledger::open(config)?);
    let noted = [false, true]
        .map(|spot| ledger.note_price(of, spot, today, prices::choose(&rows, spot, now)?));
    noted.into_iter().collect()
}
