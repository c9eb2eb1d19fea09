//! `azburst.yaml`: the one configuration file, the same on every host.

mod azure;
mod ceiling;
mod load;
mod queue;
mod region;
mod site;
mod spelling;
mod submit;
mod sync;
mod validate;
mod vm;

use std::collections::BTreeMap;

use serde::Deserialize;

pub use azure::{AzureConfig, Credential, CredentialKind, VmSize};
pub use ceiling::Ceiling;
pub use load::ConfigError;
pub use queue::{GpuType, Queue};
pub use region::{Home, Mount, Region, SharedFolder};
pub use site::{BurstdConfig, HostPort, Programs, SitePrograms, SlurmConfig};
pub use submit::SubmitConfig;
pub use sync::SyncConfig;
pub use vm::{DiskType, Plan, VmOptions};

use crate::{ClusterName, NodeName, QueueName, RegionName};

/// The whole file. [`Config::load`] has checked that its parts agree.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Config {
    pub cluster: ClusterName,
    /// Where users get help: an address, a page or a sentence.
    pub support: Option<String>,
    pub slurm: SlurmConfig,
    pub burstd: BurstdConfig,
    pub azure: AzureConfig,
    pub regions: BTreeMap<RegionName, Region>,
    #[serde(default)]
    pub queues: BTreeMap<QueueName, Queue>,
    #[serde(default)]
    pub sync: SyncConfig,
    #[serde(default)]
    pub submit: SubmitConfig,
    #[serde(default)]
    pub programs: Programs,
    /// For all queues together.
    #[serde(default)]
    pub ceiling: Ceiling,
}

impl Config {
    /// The region whose home a partition's jobs have. `None` is the site.
    pub fn home_of(&self, partition: &str) -> Option<&RegionName> {
        self.queues.get(partition).map(|queue| &queue.region)
    }

    /// Whether a job in one of the first partitions may write in an Azure home that a job in one of
    /// the second does not have. An empty list is the site.
    pub fn results_must_move(&self, from: &[String], to: &[String]) -> bool {
        let mut homes = from.iter().filter_map(|partition| self.home_of(partition));
        homes.any(|home| to.is_empty() || to.iter().any(|to| self.home_of(to) != Some(home)))
    }

    /// The region of one of this configuration's queues.
    pub fn region_of(&self, queue: &Queue) -> &Region {
        &self.regions[&queue.region]
    }

    /// The ARM id of the image that a queue's machines boot.
    pub fn image_of<'a>(&'a self, queue: &'a Queue) -> &'a str {
        (queue.vm.image.as_ref()).unwrap_or(&self.region_of(queue).image)
    }

    /// The queue that a node belongs to, if it is one of ours.
    pub fn queue_of(&self, node: &str) -> Option<(&QueueName, &Queue)> {
        let (prefix, number) = node.rsplit_once('-')?;
        let index: u32 = number.parse().ok()?;
        self.queues.iter().find(|(name, queue)| {
            (1..=queue.machines).contains(&index)
                && !number.starts_with(['0', '+'])
                && name.prefix_letters().eq(prefix.chars())
        })
    }
}

impl QueueName {
    /// What the names of this queue's nodes start with. Azure allows no `_` or `.` in a host name.
    pub fn node_prefix(&self) -> String {
        self.prefix_letters().collect()
    }

    fn prefix_letters(&self) -> impl Iterator<Item = char> {
        self.as_str().chars().map(|letter| match letter {
            '_' | '.' => '-',
            other => other.to_ascii_lowercase(),
        })
    }

    /// The queue's node with this number, counted from 1.
    pub fn node(&self, number: u32) -> NodeName {
        format!("{}-{number}", self.node_prefix())
            .try_into()
            .expect("a queue's name and a number are short and plain enough for a node")
    }
}
