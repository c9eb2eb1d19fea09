//! One Azure queue: its machines and the limits on its jobs.

use std::num::NonZeroU32;

use serde::Deserialize;

use super::{Ceiling, VmOptions, VmSize};
use crate::{Dollars, Period, RegionName, Size};

crate::name_type!(
    /// What jobs call a queue's GPUs, as in `--gpus=t4:1`.
    GpuType, "GPU type", 40
);

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Queue {
    pub region: RegionName,
    /// The Slurm accounts that may use it.
    pub accounts: Vec<String>,
    pub size: VmSize,
    /// Tried in order when Azure refuses `size`. Each needs at least `cores` and `memory`.
    #[serde(default)]
    pub fallback_sizes: Vec<VmSize>,
    /// Availability zones to try, in order. With none, Azure chooses.
    #[serde(default)]
    pub zones: Vec<u8>,
    /// Its machines are cheaper, and Azure can take them back.
    #[serde(default)]
    pub spot: bool,
    /// Dollars an hour. With none, a machine is never evicted for its price.
    pub spot_max_price: Option<Dollars>,
    /// With no Spot machine to be had, make one on demand.
    #[serde(default)]
    pub spot_fallback: bool,
    #[serde(default)]
    pub vm: VmOptions,
    /// The CPUs of one machine, as Slurm counts them.
    pub cores: u32,
    /// The memory that jobs may use on one machine.
    pub memory: Size,
    /// Of one machine.
    #[serde(default)]
    pub gpus: u32,
    pub gpu_type: Option<GpuType>,
    /// The most machines at once, counting those that are being deleted.
    pub machines: u32,
    /// Its first nodes, this many, are kept up with or without jobs.
    #[serde(default)]
    pub warm_machines: u32,
    /// Whether `srun` and `salloc` may use it.
    #[serde(default)]
    pub interactive: bool,
    /// Whether its jobs' results come back as if each had `--pull`.
    #[serde(default)]
    pub pull: bool,
    /// How long a job that also names a partition of the site's waits for that alone.
    pub burst_after: Option<Period>,
    #[serde(default = "one")]
    pub machines_per_job: u32,
    pub max_time: Period,
    default_time: Option<Period>,
    /// How long a machine is kept after its last job.
    #[serde(default = "idle_time")]
    pub idle_time: Period,
    /// How long a machine may take from the request to a running slurmd.
    #[serde(default = "boot_timeout")]
    pub boot_timeout: Period,
    /// The first pause after a failure. Each further one is twice as long, up to 16 times this.
    #[serde(default = "retry_time")]
    pub retry_time: Period,
    /// The list price of one machine.
    pub dollars_per_hour: Option<Dollars>,
    /// The same on Spot.
    pub spot_dollars_per_hour: Option<Dollars>,
    /// The credit that a core takes in a minute.
    #[serde(default = "weight")]
    pub weight: NonZeroU32,
    #[serde(default)]
    pub ceiling: Ceiling,
}

impl Queue {
    /// The time limit of a job that names none.
    pub fn default_time(&self) -> Period {
        self.default_time.unwrap_or(self.max_time)
    }

    /// The memory for each core of a job that names none.
    pub fn default_memory_per_core(&self) -> Size {
        Size::from_megabytes(self.memory.megabytes() / u64::from(self.cores))
    }
}

fn one() -> u32 {
    1
}

fn weight() -> NonZeroU32 {
    NonZeroU32::MIN
}

fn idle_time() -> Period {
    Period::from_minutes(5)
}

fn boot_timeout() -> Period {
    Period::from_minutes(30)
}

fn retry_time() -> Period {
    Period::from_minutes(2)
}
