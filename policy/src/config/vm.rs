//! The choices about a queue's VMs that no job can see.

use std::collections::BTreeMap;

use serde::Deserialize;

use crate::Size;

/// As ARM spells them.
const DISK_TYPES: [&str; 5] = [
    "Standard_LRS",
    "StandardSSD_LRS",
    "StandardSSD_ZRS",
    "Premium_LRS",
    "Premium_ZRS",
];

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct VmOptions {
    /// In place of the region's, such as one with a GPU's drivers.
    pub image: Option<String>,
    /// For an image that was made from a Marketplace one with a plan.
    pub plan: Option<Plan>,
    pub accelerated_networking: bool,
    pub disk_type: DiskType,
    /// With none, the image's.
    pub disk_size: Option<Size>,
    /// The system disk lives on the host, and costs nothing. With none, it does wherever it is known to fit.
    pub ephemeral_disk: Option<bool>,
    pub trusted_launch: bool,
    /// The ARM id of a user-assigned managed identity. Every job on the machine can use it.
    pub identity: Option<String>,
    pub tags: BTreeMap<String, String>,
    /// Commands for bash, run as root after the mounts and before slurmd.
    pub boot_script: Option<String>,
    /// The same, run last of all. A machine on which they fail is replaced.
    pub health_check: Option<String>,
}

/// As `az vm image show` gives it.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Plan {
    pub publisher: String,
    pub product: String,
    pub name: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub struct DiskType(String);

impl DiskType {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl Default for DiskType {
    fn default() -> Self {
        Self("StandardSSD_LRS".into())
    }
}

impl TryFrom<String> for DiskType {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let known = DISK_TYPES.iter().find(|t| t.eq_ignore_ascii_case(&text));
        let choices = DISK_TYPES.join(", ");
        known
            .map(|known| Self(known.to_string()))
            .ok_or(format!("{text:?} is not a disk type. Use one of {choices}"))
    }
}
