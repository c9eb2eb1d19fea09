//! How a size's local disks are shared out between the system and the jobs' scratch.

use std::collections::BTreeMap;

use azburst_policy::config::{DiskType, VmOptions, VmSize};
use azburst_policy::{Config, QueueName};

use super::survey::Sku;

/// Trusted launch keeps its state beside an ephemeral disk.
const FOR_TRUSTED_LAUNCH: u64 = 1024;
const LARGEST_EPHEMERAL: u64 = 2040 << 10;

/// What Azure lists for a size, in MB.
#[derive(Clone, Debug, Default)]
pub struct LocalDisks {
    pub can_hold_the_system: bool,
    cache: u64,
    temporary: u64,
    nvme: u64,
    each_nvme: u64,
    /// Azure's words for those of them that can hold the system.
    places: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct DiskLayout {
    /// Azure's word for where an ephemeral system disk goes. `None` for a managed one.
    pub placement: Option<&'static str>,
    pub scratch_megabytes: u64,
}

/// A queue's options and image.
type Basis = (VmOptions, String);

#[derive(Clone, Default)]
pub struct DiskLayouts(pub BTreeMap<(QueueName, VmSize), (DiskLayout, Basis)>);

impl DiskLayouts {
    /// `None` until it has been worked out for the queue as it is now, which a reload may have changed.
    pub fn of(&self, config: &Config, name: &QueueName, size: &VmSize) -> Option<DiskLayout> {
        let (layout, (options, image)) = self.0.get(&(name.clone(), size.clone()))?;
        let queue = config.queues.get(name)?;
        (*options == queue.vm && image == config.image_of(queue)).then_some(*layout)
    }
}

impl LocalDisks {
    pub fn of(sku: &Sku) -> Self {
        let number = |name| sku.capability(name).and_then(|it| it.parse::<u64>().ok());
        let nvme = number("NvmeDiskSizeInMiB").unwrap_or(0);
        let places = sku.capability("SupportedEphemeralOSDiskPlacements");
        let places = places.unwrap_or("CacheDisk,ResourceDisk").split(',');
        Self {
            places: places.map(|it| it.trim().into()).collect(),
            can_hold_the_system: sku.capability("EphemeralOSDiskSupported") == Some("True"),
            cache: number("CachedDiskBytes").unwrap_or(0) >> 20,
            temporary: number("MaxResourceVolumeMB").unwrap_or(0),
            nvme,
            each_nvme: number("NvmeSizePerDiskInMiB").unwrap_or(nvme).max(1),
        }
    }

    /// `system` is the size of the system disk, if that is known.
    pub fn layout(&self, options: &VmOptions, system: Option<u64>) -> DiskLayout {
        let is_wanted = options
            .ephemeral_disk
            .unwrap_or(options.disk_type == DiskType::default());
        // If it is insisted on, it must at least name a kind of disk that the size has.
        let system = system.or((options.ephemeral_disk == Some(true)).then_some(1));
        let system = system.filter(|_| is_wanted && self.can_hold_the_system);
        let system = system.map(|it| it + u64::from(options.trusted_launch) * FOR_TRUSTED_LAUNCH);
        let mut left = self.clone();
        let placement = system
            .filter(|it| *it <= LARGEST_EPHEMERAL)
            .and_then(|system| {
                // On NVMe it takes whole disks.
                let whole_disks = system.next_multiple_of(self.each_nvme);
                // Unless it is asked for, it must leave half for scratch.
                let share = if options.ephemeral_disk.is_none() {
                    2
                } else {
                    1
                };
                let takes = |place: &str| self.places.iter().any(|it| it == place);
                if takes("CacheDisk") && system <= self.cache {
                    Some("CacheDisk")
                } else if takes("ResourceDisk") && system * share <= self.temporary {
                    left.temporary -= system;
                    Some("ResourceDisk")
                } else if takes("NvmeDisk") && whole_disks * share <= self.nvme {
                    left.nvme -= whole_disks;
                    Some("NvmeDisk")
                } else {
                    None
                }
            });
        DiskLayout {
            placement,
            scratch_megabytes: if left.nvme > 0 {
                left.nvme
            } else {
                left.temporary
            },
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_system_goes_on_a_local_disk_where_it_fits_and_leaves_scratch() {
        for ([cache, temporary, nvme, each_nvme], asked, placement, scratch_megabytes) in [
            ([50, 16, 0, 1], None, Some("CacheDisk"), 16),
            ([0, 75, 0, 1], None, Some("ResourceDisk"), 45),
            ([0, 75, 0, 1], Some(false), None, 75),
            ([0, 16, 0, 1], None, None, 16),
            ([0, 40, 0, 1], None, None, 40),
            ([0, 40, 0, 1], Some(true), Some("ResourceDisk"), 10),
            ([0, 0, 110, 110], None, None, 110),
            ([0, 0, 110, 110], Some(true), Some("NvmeDisk"), 0),
            ([0, 0, 880, 440], None, Some("NvmeDisk"), 440),
        ] {
            let disks = LocalDisks {
                can_hold_the_system: true,
                cache,
                temporary,
                nvme,
                each_nvme,
                places: ["CacheDisk", "ResourceDisk", "NvmeDisk"]
                    .map(String::from)
                    .into(),
            };
            let options = VmOptions {
                ephemeral_disk: asked,
                ..VmOptions::default()
            };
            let expected = DiskLayout {
                placement,
                scratch_megabytes,
            };
            assert_eq!(disks.layout(&options, Some(30)), expected, "{disks:?}");
            assert_eq!(
                disks.layout(&options, None).placement,
                placement.filter(|_| asked.is_some())
            );
        }
    }

    #[test]
    fn the_system_goes_only_where_azure_takes_it_and_only_up_to_its_limit() {
        let placement = |places: &str, gigabytes: u64| {
            let disks = LocalDisks {
                can_hold_the_system: true,
                nvme: 8000 << 10,
                each_nvme: 1000 << 10,
                places: vec![places.into()],
                ..LocalDisks::default()
            };
            disks
                .layout(&VmOptions::default(), Some(gigabytes << 10))
                .placement
        };
        assert_eq!(placement("NvmeDisk", 2040), Some("NvmeDisk"));
        assert_eq!(placement("NvmeDisk", 2048), None);
        assert_eq!(placement("ResourceDisk", 30), None);
    }
}
