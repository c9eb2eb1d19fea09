//! What belongs to one Azure region: its network, its image and its Azure home.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Region {
    /// The ARM id of the subnet that machines join.
    pub subnet: String,
    /// The ARM id of the image that machines boot.
    pub image: String,
    pub home: Home,
}

/// The file server with the users' Azure homes.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Home {
    /// Its host name, for ssh and for NFS.
    pub server: String,
    /// The folder on it that holds one home for each user.
    pub path: PathBuf,
    /// Where machines mount that folder, which is where the site has its homes.
    pub mount_at: PathBuf,
    #[serde(default)]
    mount: MountChoices,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct MountChoices {
    source: Option<String>,
    #[serde(rename = "type")]
    fs_type: Option<String>,
    options: Option<String>,
}

/// The arguments of one mount(8).
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub struct Mount {
    pub source: String,
    pub target: PathBuf,
    pub fs_type: String,
    pub options: String,
}

/// A push writes behind a warm machine's NFS cache. These keep the machine from remembering that a
/// file was absent, or a folder's old listing, for more than a second.
const NFS_OPTIONS: &str = "hard,nosuid,nodev,lookupcache=positive,acdirmin=0,acdirmax=1";

impl Home {
    /// How a machine mounts the homes.
    pub fn mount(&self) -> Mount {
        let MountChoices {
            source,
            fs_type,
            options,
        } = self.mount.clone();
        Mount {
            source: source.unwrap_or_else(|| format!("{}:{}", self.server, self.path.display())),
            target: self.mount_at.clone(),
            fs_type: fs_type.unwrap_or_else(|| "nfs".into()),
            options: options.unwrap_or_else(|| NFS_OPTIONS.into()),
        }
    }
}
