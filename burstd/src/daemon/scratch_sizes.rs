//! Learns how large each queue's local disks are, for `azjob queues`. That never changes for a size.

use std::collections::BTreeSet;

use anyhow::{Result, anyhow};
use azburst_policy::Config;

use crate::azure::Arm;
use crate::azure::prices::MachineType;
use crate::shared::Shared;

/// Asks Azure only if a size is new.
pub fn learn(shared: &Shared, config: &Config) -> Result<()> {
    let own = config
        .queues
        .values()
        .filter_map(|it| MachineType::all_of(it).next());
    let new = Vec::from_iter(own.filter(|it| !shared.scratch_megabytes.read().contains_key(it)));
    for region in BTreeSet::from_iter(new.iter().map(|it| &it.region)) {
        let (arm, runtime) = Arm::with_runtime(&config.azure)?;
        let skus = runtime
            .block_on(arm.skus(region))
            .map_err(|fault| anyhow!("{fault}"))?;
        for of in new.iter().filter(|it| it.region == *region) {
            let size = skus.get(&of.size).map_or(0, |sku| sku.scratch_megabytes());
            shared.scratch_megabytes.write().insert(of.clone(), size);
        }
    }
    Ok(())
}
