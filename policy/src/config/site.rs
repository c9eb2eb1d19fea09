//! Where Slurm, burstd and azburst's programs are at the site.

use std::fmt;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::Period;

/// `host:port`.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(try_from = "String", into = "String")]
pub struct HostPort {
    pub host: String,
    pub port: u16,
}

impl TryFrom<String> for HostPort {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let parsed = text.trim().rsplit_once(':').and_then(|(host, port)| {
            let plain = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
            let port = port.parse().ok()?;
            (host.starts_with(|c: char| c.is_ascii_alphanumeric()) && host.chars().all(plain)).then(
                || Self {
                    host: host.to_lowercase(),
                    port,
                },
            )
        });
        parsed.ok_or(format!(
            "{text:?} is not a host name or IPv4 address with a port. Write it like controller:6820"
        ))
    }
}

impl From<HostPort> for String {
    fn from(address: HostPort) -> Self {
        address.to_string()
    }
}

impl fmt::Display for HostPort {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.host, self.port)
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SlurmConfig {
    /// slurmctld, as the machines reach it.
    pub controller: HostPort,
    /// Where Slurm's commands are. Slurm gives its programs no `PATH`.
    #[serde(default = "usr_bin")]
    pub bin_dir: PathBuf,
    /// SlurmUser.
    #[serde(default = "slurm_user")]
    pub user: String,
    /// The folder with `auth/slurm`'s key, if it is not one of the usual ones.
    pub key_dir: Option<PathBuf>,
    #[serde(default)]
    pub site_programs: SitePrograms,
}

/// The power-save programs that the site had before azburst. They get the nodes that are not ours.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SitePrograms {
    pub resume: Option<PathBuf>,
    pub suspend: Option<PathBuf>,
    pub resume_fail: Option<PathBuf>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct BurstdConfig {
    /// burstd, as the login nodes and the machines reach it.
    pub address: HostPort,
    listen: Option<SocketAddr>,
    /// The only certificate that burstd's clients trust.
    #[serde(default = "certificate")]
    pub certificate: PathBuf,
    #[serde(default = "state_dir")]
    pub state_dir: PathBuf,
    /// A copy of the munge key, where systemd's `LoadCredential` does not bring one.
    pub munge_key: Option<PathBuf>,
    /// Run with a subject and a message when something needs a person.
    pub alert_command: Option<PathBuf>,
    /// A machine with no job powers itself off when it has not heard from burstd for this long.
    #[serde(default = "BurstdConfig::default_orphan_time")]
    pub orphan_time: Period,
}

impl BurstdConfig {
    pub const fn default_orphan_time() -> Period {
        Period::from_minutes(30)
    }

    pub fn listen(&self) -> SocketAddr {
        self.listen
            .unwrap_or((Ipv4Addr::UNSPECIFIED, self.address.port).into())
    }
}

/// Where azburst itself is installed.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Programs {
    pub bin_dir: PathBuf,
    pub plugin: PathBuf,
    /// Where `burstd init` writes the three programs that slurmctld calls.
    pub power_save_dir: PathBuf,
}

impl Default for Programs {
    fn default() -> Self {
        Self {
            bin_dir: usr_bin(),
            plugin: "/usr/lib/azburst/spank_azburst.so".into(),
            power_save_dir: "/etc/azburst".into(),
        }
    }
}

fn usr_bin() -> PathBuf {
    "/usr/bin".into()
}

fn slurm_user() -> String {
    "slurm".into()
}

fn certificate() -> PathBuf {
    "/etc/azburst/burstd.crt".into()
}

fn state_dir() -> PathBuf {
    "/var/lib/azburst".into()
}
