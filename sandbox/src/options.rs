//! What can be chosen about a sandbox before it starts.

use std::path::PathBuf;

use clap::{Args, ValueEnum};
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum, Serialize, Deserialize)]
pub enum Release {
    #[value(name = "22.05")]
    V22_05,
    #[default]
    #[value(name = "24.11")]
    V24_11,
    #[value(name = "26.05")]
    V26_05,
}

impl Release {
    pub const VARIABLE: &str = "AZBURST_SLURM";

    pub fn number(self) -> &'static str {
        match self {
            Self::V22_05 => "22.05",
            Self::V24_11 => "24.11",
            Self::V26_05 => "26.05",
        }
    }

    /// The Debian release that ships this Slurm.
    pub(crate) fn suite(self) -> &'static str {
        match self {
            Self::V22_05 => "bookworm",
            Self::V24_11 => "trixie",
            Self::V26_05 => "forky",
        }
    }
}

/// Slurm's `AuthType`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum, Serialize, Deserialize)]
pub enum Auth {
    #[default]
    Munge,
    /// No host has libmunge
    Slurm,
}

impl Auth {
    /// Where each host of the cluster has its key.
    pub fn key(self) -> &'static str {
        match self {
            Self::Munge => "/etc/munge/munge.key",
            Self::Slurm => "/etc/slurm/slurm.key",
        }
    }
}

#[derive(Clone, Debug, Args, Serialize, Deserialize)]
pub struct Options {
    /// The Slurm release
    #[arg(long, value_enum, default_value_t, env = Release::VARIABLE)]
    pub slurm: Release,
    /// How Slurm's hosts and users prove who they are
    #[arg(long, value_enum, default_value_t, env = "AZBURST_AUTH")]
    pub auth: Auth,
    /// How long Azure takes to create a VM
    #[arg(long, value_name = "SECONDS", default_value_t = 5)]
    pub boot: u32,
    /// Every queue's idle time [default: the configuration's]
    #[arg(long, value_name = "SECONDS")]
    pub idle: Option<u32>,
    /// An azburst.yaml, whole or in part, whose queues replace eus-test
    #[arg(long, value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// YAML to merge into azburst.yaml, in which null removes a key
    #[arg(long, value_name = "YAML")]
    pub yaml: Vec<String>,
    /// A line to add to slurm.conf, in place of any that sets the same thing
    #[arg(long, value_name = "LINE")]
    pub slurm_conf: Vec<String>,
    /// A setting of the simulator, as for `azure NAME set`
    #[arg(long, value_name = "KEY=VALUE")]
    pub azure: Vec<String>,
    /// Add a second login node, login2
    #[arg(long)]
    pub second_login: bool,
    /// Add a backup slurmctld, on the host `backup`
    #[arg(long)]
    pub backup_controller: bool,
    /// Leave burstd stopped until `start NAME burstd`
    #[arg(long)]
    pub without_burstd: bool,
    /// Leave the movers stopped until `start NAME mover`
    #[arg(long)]
    pub without_mover: bool,
    /// Install nothing of azburst, and start with an empty gallery
    #[arg(long)]
    pub bare: bool,
    /// Run the login node, the file server and the VMs as QEMU guests, with the .deb packages in this folder
    #[arg(long, value_name = "FOLDER", conflicts_with_all = ["bare", "second_login", "backup_controller"])]
    pub guests: Option<PathBuf>,
}
