//! Where the time of a machine's boot went.

use serde::{Deserialize, Serialize};

/// In seconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct BootParts {
    /// From burstd's request to the start of the kernel.
    pub azure: u64,
    /// From then to the start of slurmd.
    pub guest: u64,
    /// From then to the launch of its first job. `None` before that, and if it was made for no job.
    pub slurm: Option<u64>,
}
