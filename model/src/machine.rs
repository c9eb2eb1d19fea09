//! What a machine and burstd both need to name.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

azburst_policy::name_type!(
    /// A VM's name in Azure. Each boot has its own, so a late call cannot hit a node's next VM.
    VmName, "VM", 64
);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Health {
    Booting,
    SlurmdRunning,
    /// slurmd is not running and will not be. The text is the machine's own account.
    Failed(String),
    /// Azure has given notice that it takes this Spot machine back at that time.
    Evicted(Timestamp),
    /// Azure has given notice that it restarts, moves or deletes this machine at that time.
    Maintenance(Timestamp),
}

/// Why a queue gets no machine.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pause {
    /// The cause and the way out.
    pub reason: String,
    /// When burstd tries again by itself, if it will.
    pub next_try: Option<Timestamp>,
}
