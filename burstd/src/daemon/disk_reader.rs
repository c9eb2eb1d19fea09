//! Learns each queue's disk layouts. A size's disks never change, but an image's size can with a new version.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, anyhow};
use azburst_planner::Fault;
use azburst_policy::Config;

use crate::azure::Arm;
use crate::azure::local_disks::{DiskLayouts, LocalDisks};
use crate::azure::prices::MachineType;
use crate::shared::Shared;

#[derive(Default)]
pub struct DiskReader {
    sizes: BTreeMap<MachineType, LocalDisks>,
}

impl DiskReader {
    /// If it fails, what was known stands.
    pub fn read(&mut self, shared: &Shared, config: &Config) -> Result<()> {
        let all = Vec::from_iter(config.queues.values().flat_map(MachineType::all_of));
        let may_change = |of| self.sizes.get(of).is_none_or(|it| it.can_hold_the_system);
        let mut images = BTreeMap::new();
        if all.iter().any(may_change) {
            let (arm, runtime) = Arm::with_runtime(&config.azure)?;
            let asked = runtime.block_on(self.ask(&arm, config, &all));
            images = asked.map_err(|fault| anyhow!("{fault}"))?;
        }
        let layouts = config.queues.iter().flat_map(|(name, queue)| {
            let image = images.get(config.image_of(queue)).copied().flatten();
            let system = queue
                .vm
                .disk_size
                .map(|it| it.megabytes().next_multiple_of(1024))
                .or(image);
            let sizes = &self.sizes;
            MachineType::all_of(queue).map(move |of| {
                let layout = sizes[&of].layout(&queue.vm, system);
                let basis = (queue.vm.clone(), config.image_of(queue).into());
                ((name.clone(), of.size), (layout, basis))
            })
        });
        *shared.disk_layouts.write() = DiskLayouts(layouts.collect());
        Ok(())
    }

    /// Returns the size of each image that a local disk might hold.
    async fn ask<'a>(
        &mut self,
        arm: &Arm,
        config: &'a Config,
        all: &[MachineType],
    ) -> Result<BTreeMap<&'a str, Option<u64>>, Fault> {
        let new = Vec::from_iter(all.iter().filter(|of| !self.sizes.contains_key(of)));
        for region in BTreeSet::from_iter(new.iter().map(|it| &it.region)) {
            let skus = arm.skus(region).await?;
            for of in new.iter().filter(|it| it.region == *region) {
                let disks = skus.get(&of.size).map(LocalDisks::of);
                self.sizes.insert((*of).clone(), disks.unwrap_or_default());
            }
        }
        let mut images = BTreeMap::new();
        for queue in config.queues.values() {
            let image = config.image_of(queue);
            if MachineType::all_of(queue).any(|of| self.sizes[&of].can_hold_the_system)
                && !images.contains_key(image)
            {
                // An image in somebody else's gallery may be closed to reading.
                images.insert(image, arm.image_megabytes(image).await.ok().flatten());
            }
        }
        Ok(images)
    }
}
