//! What belongs to one Azure region: its network, its image, its Azure home and its shared folders.

use std::path::{Component, Path, PathBuf};

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Region {
    /// The ARM id of the subnet that machines join.
    pub subnet: String,
    /// The ARM id of the image that machines boot.
    pub image: String,
    pub home: Home,
    #[serde(default)]
    pub shared: Vec<SharedFolder>,
}

/// Software or data that every machine of the region can read and none can change.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SharedFolder {
    /// Where the site has it, and so where the machines mount it.
    pub path: PathBuf,
    /// What users are told that it holds.
    pub about: Option<String>,
    #[serde(default)]
    mount: MountChoices,
}

/// The file server with the users' Azure homes.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Home {
    /// Its host name, for ssh and for NFS.
    pub server: String,
    /// The folder on it that holds one home for each user.
    pub path: PathBuf,
    /// Where the site has its homes. A machine has each one here by its owner's name, besides at the site's own paths.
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

/// A push writes behind a warm machine's NFS cache. With these the machine never remembers that a file
/// was absent, and nothing else for more than three seconds, which the gate can wait out. With no cache
/// at all, a Python import makes fifteen times the calls.
const NFS_OPTIONS: &str = "hard,nosuid,nodev,lookupcache=positive,actimeo=3";

/// The file server keeps each shared folder under this one, at its whole path.
const SHARED_EXPORT: &str = "/export/shared";

/// A mount on one of these would hide the machine's own system.
const SYSTEM_FOLDERS: [&str; 12] = [
    "/", "/bin", "/dev", "/etc", "/lib", "/proc", "/run", "/sbin", "/sys", "/tmp", "/usr", "/var",
];

impl MountChoices {
    fn or_nfs(&self, source: String, target: &Path, options: &str) -> Mount {
        Mount {
            source: self.source.clone().unwrap_or(source),
            target: target.into(),
            fs_type: self.fs_type.as_deref().unwrap_or("nfs").into(),
            options: self.options.as_deref().unwrap_or(options).into(),
        }
    }
}

impl Home {
    /// How a machine mounts the homes.
    pub fn mount(&self) -> Mount {
        let source = format!("{}:{}", self.server, self.path.display());
        self.mount.or_nfs(source, &self.mount_at, NFS_OPTIONS)
    }
}

impl Region {
    /// What a machine mounts, in order: the homes, then each shared folder before any inside it.
    pub fn mounts(&self) -> Vec<Mount> {
        let read_only = |folder: &SharedFolder| {
            let (server, path) = (&self.home.server, &folder.path);
            let source = format!("{server}:{SHARED_EXPORT}{}", path.display());
            let mut mount = folder.mount.or_nfs(source, path, "hard,nosuid,nodev");
            // Of `ro` and `rw`, mount(8) obeys the last.
            mount.options += ",ro";
            mount
        };
        let mut mounts: Vec<Mount> = self.shared.iter().map(read_only).collect();
        mounts.sort_by(|one, other| one.target.cmp(&other.target));
        mounts.insert(0, self.home.mount());
        mounts
    }

    /// Why machines could not mount this shared folder.
    pub(super) fn objection_to(&self, folder: &SharedFolder) -> Option<&'static str> {
        let (path, homes) = (&folder.path, &self.home.mount_at);
        if !path.is_absolute() || path.components().any(|part| part == Component::ParentDir) {
            Some("give an absolute path without ..")
        } else if SYSTEM_FOLDERS.iter().any(|own| path == Path::new(own)) {
            Some("it would hide the machine's own. Name a folder inside it")
        } else if path.starts_with(homes) || homes.starts_with(path) {
            Some("it overlaps home.mount_at. Choose a folder outside the homes")
        } else if self.shared.iter().filter(|one| one.path == *path).count() > 1 {
            Some("list it once")
        } else {
            None
        }
    }
}
