//! What a machine copies from the site, so that a job finds there what it finds at home.

use std::collections::BTreeSet;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::machine::Secret;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Site {
    /// Changes whenever the rest does.
    pub version: String,
    /// Lines of `/etc/passwd` and `/etc/group`.
    pub passwd: Vec<String>,
    pub group: Vec<String>,
    pub homes: Vec<Home>,
    pub time_zone: Option<TimeZone>,
    pub slurm: SlurmPaths,
    /// What azburst cannot bring. A machine says which of these it has.
    pub from_image: BTreeSet<ImageNeed>,
    /// `azburst.yaml`, with which `sbatch` judges a job on the machine.
    pub config: String,
}

/// Where the site has a user's home.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Home {
    pub user: String,
    pub uid: u32,
    /// The password file's.
    pub path: PathBuf,
    /// With its links resolved. Only a mover can say, since the controller seldom has the homes.
    pub real_path: Option<PathBuf>,
    /// Where each project folder leads. A mover says that only for a job that works in one.
    #[serde(default)]
    pub project_dirs: std::collections::BTreeMap<PathBuf, PathBuf>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TimeZone {
    /// Such as `America/Denver`. Java and R go by the name, and the C library by the rules.
    pub name: Option<String>,
    /// The contents of `/etc/localtime`.
    pub rules: Secret,
}

/// The paths that the site's Slurm configuration expects on every node.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct SlurmPaths {
    /// Folders to make, each with its mode. `%n` and `%h` stand for the node's name.
    pub folders: Vec<(String, u32)>,
    pub plugin_dirs: Vec<PathBuf>,
    /// The scripts and included files that slurmctld does not send. An image's own are kept.
    pub files: Vec<SiteFile>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SiteFile {
    pub path: PathBuf,
    pub mode: u32,
    /// A prolog may hold a password.
    pub contents: Secret,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct ImageNeed {
    /// A bare name is a plugin's, in one of the folders of `PluginDir`.
    pub path: PathBuf,
    /// What it is to the site: "the required SPANK plugin".
    pub role: String,
    /// No job can run without it, so a machine that lacks it fails its boot.
    pub is_vital: bool,
}
