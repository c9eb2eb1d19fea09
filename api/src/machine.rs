//! What a machine and burstd say to each other.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::Duration;

use azburst_model::{Health, Job, VmName};
use azburst_policy::config::{BurstdConfig, HostPort, Mount};
use azburst_policy::{Config, NodeName, Queue, RegionName};
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use jiff::Timestamp;
use ring::rand::SystemRandom;
use serde::{Deserialize, Serialize};

use crate::Endpoint;
use crate::site::Site;
use crate::slurm_key::SlurmKey;

pub const HEARTBEAT_PERIOD: Duration = Duration::from_secs(5);

/// The account that Azure insists on making.
pub const ADMIN_USER: &str = "azburst-admin";

/// A machine's GPUs are this path with 0, 1 and so on.
pub const GPU_DEVICE: &str = "/dev/nvidia";

/// Text that must stay out of logs: it has no `Display`, and its `Debug` is blank.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Secret(String);

impl Secret {
    pub fn random() -> Self {
        let bytes = ring::rand::generate::<[u8; 32]>(&SystemRandom::new());
        Self::from_bytes(&bytes.expect("the kernel gives random bytes").expose())
    }

    pub fn from_bytes(bytes: &[u8]) -> Self {
        Self(BASE64_STANDARD.encode(bytes))
    }

    pub fn to_bytes(&self) -> Result<Vec<u8>, base64::DecodeError> {
        BASE64_STANDARD.decode(&self.0)
    }

    /// Its SHA-256, which may be stored and shown.
    pub fn fingerprint(&self) -> String {
        fingerprint(self.0.as_bytes())
    }
}

impl std::fmt::Debug for Secret {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Secret(..)")
    }
}

pub fn fingerprint(bytes: &[u8]) -> String {
    BASE64_URL_SAFE_NO_PAD.encode(ring::digest::digest(&ring::digest::SHA256, bytes))
}

/// What customData gives burst-node.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Boot {
    pub burstd: Endpoint,
    pub node: NodeName,
    pub join: Join,
    /// A request that an earlier burstd saved does not have it.
    #[serde(default = "default_orphan_time")]
    pub orphan_time: Duration,
}

fn default_orphan_time() -> Duration {
    BurstdConfig::default_orphan_time().duration()
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Join {
    pub vm: VmName,
    pub token: Secret,
}

/// What a machine gets for its token.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct JoinReply {
    /// It has this or `slurm_key`.
    pub munge_key: Option<Secret>,
    pub slurm_key: Option<SlurmKey>,
    pub controller: HostPort,
    /// Where slurmd can also fetch its configuration. Empty at a site with one slurmctld.
    #[serde(default)]
    pub other_controllers: Vec<HostPort>,
    /// What the queue promises a job. A machine with less says so and does not start slurmd.
    pub memory_megabytes: u64,
    /// How long ago burstd saw that Slurm wanted this machine.
    pub age: Duration,
    pub duties: NodeSettings,
    pub mounts: Vec<Mount>,
    pub site: Site,
}

/// What a queue asks of its machines.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct NodeSettings {
    pub boot_script: Option<String>,
    pub health_check: Option<String>,
    /// slurmd starts only if the machine has this many.
    pub gpus: u32,
    /// The metadata service, which gives notice of evictions and maintenance.
    pub metadata_url: String,
    pub gate: GateSettings,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct GateSettings {
    pub region: RegionName,
    /// `home.mount_at`.
    pub homes: PathBuf,
    pub slurm_bin_dir: PathBuf,
    pub plugin: PathBuf,
    /// The queue's, and the two from `submit`.
    pub pull: bool,
    pub gate_wait: Duration,
    pub results_wait: Duration,
    pub project_dirs: Vec<PathBuf>,
    pub shared_folders: Vec<PathBuf>,
}

impl NodeSettings {
    pub fn of(config: &Config, queue: &Queue) -> Self {
        Self {
            boot_script: queue.vm.boot_script.clone(),
            health_check: queue.vm.health_check.clone(),
            gpus: queue.gpus,
            metadata_url: config.azure.metadata_url.clone(),
            gate: GateSettings {
                region: queue.region.clone(),
                homes: config.region_of(queue).home.mount_at.clone(),
                slurm_bin_dir: config.slurm.bin_dir.clone(),
                plugin: config.programs.plugin.clone(),
                pull: queue.pull,
                gate_wait: config.submit.gate_wait.duration(),
                results_wait: config.submit.results_wait.duration(),
                project_dirs: config.sync.project_dirs.clone(),
                shared_folders: (config.region_of(queue).shared.iter())
                    .map(|folder| folder.path.clone())
                    .collect(),
            },
        }
    }
}

/// A failure before the machine can sign, which only the token can vouch for.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct BootFailed {
    pub join: Join,
    pub account: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Heartbeat {
    pub vm: VmName,
    pub health: Health,
    pub site_version: String,
    pub home_percent_full: Option<u8>,
    /// Its gate has each job's credit reserved. An image from before the gate does not say this.
    #[serde(default)]
    pub gate_reserves: bool,
    /// What it has of `Site::from_image`, once it has looked.
    pub found: Option<BTreeSet<PathBuf>>,
    /// Once slurmd has started.
    pub uptimes: Option<Uptimes>,
}

/// Each is counted from the kernel's start, so that no two clocks are compared.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Uptimes {
    pub now: Duration,
    pub slurmd: Duration,
    pub first_job: Option<Duration>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct HeartbeatReply {
    /// The machine is being deleted. Its slurmd must stop, or it could answer for the node's next VM.
    pub retire: bool,
    /// Present when the machine's copy is out of date.
    pub site: Option<Site>,
    pub orphan_time: Duration,
    /// The machine's [`held_until`], in case slurmctld dies with burstd. `None` if Slurm cannot be read.
    pub held_until: Option<Timestamp>,
}

/// When a job that has started must have ended.
pub fn end_of_limit(job: &Job) -> Timestamp {
    let limit = job.started.zip(job.time_limit);
    let end = limit.and_then(|(started, limit)| started.checked_add(limit.duration()).ok());
    end.unwrap_or(Timestamp::MAX)
}

/// Until when a job can hold this node with no step on it: a `salloc`, or one whose script runs on
/// another machine. The gate knows of the scripts that run here, and sees them end.
pub fn held_until(jobs: &[Job], node: &NodeName) -> Timestamp {
    let holds = |job: &&Job| {
        job.nodes.contains(node) && job.is_under_way() && !(job.batch && job.nodes[0] == *node)
    };
    let ends = jobs.iter().filter(holds).map(end_of_limit);
    ends.max().unwrap_or(Timestamp::UNIX_EPOCH)
}
