//! How a size's local disks are shared out between the system and the jobs' scratch.

use azburst_policy::config::{DiskType, VmOptions};

use super::survey::Sku;

/// Trusted launch keeps its state beside an ephemeral disk.
const FOR_TRUSTED_LAUNCH: u64 = 1024;

/// What Azure lists for a size, in MB.
#[derive(Clone, Copy, Debug, Default)]
pub struct LocalDisks {
    pub can_hold_the_system: bool,
    cache: u64,
    temporary: u64,
    nvme: u64,
    each_nvme: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct DiskLayout {
    /// Azure's word for where an ephemeral system disk goes. `None` for a managed one.
    pub placement: Option<&'static str>,
    pub scratch_megabytes: u64,
}

impl LocalDisks {
    pub fn of(sku: &Sku) -> Self {
        let number = |name| sku.capability(name).and_then(|it| it.parse::<u64>().ok());
        let nvme = number("NvmeDiskSizeInMiB").unwrap_or(0);
        Self {
            can_hold_the_system: sku.capability("EphemeralOSDiskSupported") == Some("True"),
            cache: number("CachedDiskBytes").unwrap_or(0) >> 20,
            temporary: number("MaxResourceVolumeMB").unwrap_or(0),
            nvme,
            each_nvme: number("NvmeSizePerDiskInMiB").unwrap_or(nvme).max(1),
        }
    }

    /// `system` is the size of the system disk, if that is known.
    pub fn layout(self, options: &VmOptions, system: Option<u64>) -> DiskLayout {
        let is_wanted = options
            .ephemeral_disk
            .unwrap_or(options.disk_type == DiskType::default());
        // If it is insisted on, it must at least name a kind of disk that the size has.
        let system = system.or((options.ephemeral_disk == Some(true)).then_some(1));
        let system = system.filter(|_| is_wanted && self.can_hold_the_system);
        let system = system.map(|it| it + u64::from(options.trusted_launch) * FOR_TRUSTED_LAUNCH);
        let mut left = self;
        let placement = system.and_then(|system| {
            // On NVMe it takes whole disks. Unless it is asked for, it must leave one for scratch.
            let whole_disks = system.next_multiple_of(self.each_nvme);
            let spare = u64::from(options.ephemeral_disk.is_none());
            if system <= self.cache {
                Some("CacheDisk")
            } else if system <= self.temporary {
                left.temporary -= system;
                Some("ResourceDisk")
            } else if whole_disks + spare <= self.nvme {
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
}
