//! How the simulated Azure names things: its URLs, resource ids and api-versions.

use super::control::Kind;
use super::http::{Call, Reply};
use crate::supervisor::network;

pub fn authority() -> String {
    format!("https://{}", network::AUTHORITY)
}

pub fn endpoint() -> String {
    format!("https://{}", network::ARM)
}

pub fn metadata_url() -> String {
    format!("http://{}", network::METADATA)
}

/// The one subscription and resource group that exist.
pub(crate) struct Tenancy {
    pub subscription: String,
    pub group: String,
    /// What the template was told.
    pub cluster: String,
}

impl Kind {
    pub(super) fn arm_type(self) -> &'static str {
        match self {
            Self::Vm => "Microsoft.Compute/virtualMachines",
            Self::Nic => "Microsoft.Network/networkInterfaces",
            Self::Disk => "Microsoft.Compute/disks",
            Self::Image => "Microsoft.Compute/images",
            Self::Version => "Microsoft.Compute/galleries/images/versions",
        }
    }
}

impl Tenancy {
    pub(super) fn group_id(&self) -> String {
        format!(
            "/subscriptions/{}/resourceGroups/{}",
            self.subscription, self.group
        )
    }

    pub(super) fn id(&self, kind: Kind, name: &str) -> String {
        format!("{}/providers/{}/{name}", self.group_id(), kind.arm_type())
    }

    /// The same, in the capitals that Azure gives the group in some replies.
    pub(super) fn shouted(&self) -> Self {
        Self {
            subscription: self.subscription.clone(),
            group: self.group.to_uppercase(),
            cluster: self.cluster.clone(),
        }
    }
}

/// A resource's name without its case, which Azure ignores.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Key(pub String);

impl Key {
    pub fn of(name: &str) -> Self {
        Self(name.to_lowercase())
    }
}

/// Each type has versions of its own: a VM's is not a disk's.
pub fn api_versions(kind: Kind) -> &'static [&'static str] {
    match kind {
        Kind::Version => &["2022-03-03", "2023-07-03", "2024-03-03"],
        Kind::Vm | Kind::Image => &[
            "2024-03-01",
            "2024-07-01",
            "2024-11-01",
            "2025-04-01",
            "2025-11-01",
            "2026-03-01",
            "2026-04-01",
        ],
        Kind::Disk => &[
            "2022-07-02",
            "2023-01-02",
            "2023-04-02",
            "2023-10-02",
            "2024-03-02",
            "2025-01-02",
        ],
        Kind::Nic => &[
            "2020-11-01",
            "2022-11-01",
            "2023-09-01",
            "2023-11-01",
            "2024-01-01",
            "2024-03-01",
            "2024-05-01",
            "2024-07-01",
        ],
    }
}

pub fn check_version(call: &Call, known: &[&str]) -> Result<(), Reply> {
    if known.contains(&call.api_version()) {
        return Ok(());
    }
    let (given, known) = (call.api_version(), known.join(","));
    let message =
        format!("The api-version '{given}' is invalid. The supported versions are '{known}'.");
    Err(Reply::error(400, "InvalidApiVersionParameter", message))
}

pub fn region_of<'a>(name: &'a str, stem: &str) -> Option<&'a str> {
    match name.strip_prefix(stem)? {
        "" => Some("eastus"),
        rest => rest.strip_prefix('-'),
    }
}
