//! What `sbatch` tells the gate about a job, and what the plugin on a machine and burst-node say to
//! each other, one line of JSON for each message.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

/// burst-node's socket, for root alone. A step keeps its connection for as long as it runs.
pub const SOCKET: &str = "/run/azburst/gate.sock";

/// Holds a job's [`Orders`]. The prefix gets it past `--export=NONE`.
pub const ORDERS: &str = "SLURM_AZBURST_JOB";

/// Holds the id of the job whose script has passed the gate and the node where it did, so that its
/// own steps need not.
pub const PASSED: &str = "SLURM_AZBURST_GATED";

/// Has a link to the mount namespace of each job that has project folders, by the job's id.
pub const NAMESPACES: &str = "/run/azburst/jobs";

/// Has the `$TMPDIR` of each job, by its id. The path is the same on every machine.
pub const SCRATCH: &str = "/var/tmp/azburst";

/// `EX_TEMPFAIL`: how a job ends whose files could not be brought to it, or back from it.
pub const FAILURE_CODE: u8 = 75;

/// Opens the gate's sentence in an AdminComment on results that somebody waited for in vain.
pub const RESULTS_STAYED: &str = "its results were not brought to the site: ";

/// A user can forge these, and so changes only what is done with their own files.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Orders {
    /// It was submitted for Azure alone. Slurm does not say when any other job was moved there.
    pub for_azure: bool,
    pub no_push: bool,
    pub pull: Pull,
    /// `sbatch --wait`.
    pub awaited: bool,
    /// `--needs`, each absolute and with its links left in.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub needs: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Pull {
    #[default]
    Unsaid,
    Never,
    /// This folder, from the working directory.
    Folder(String),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum GateRequest {
    /// Answered with a [`Verdict`].
    MayStart {
        job: u32,
        /// `None` for a step of `srun`.
        script: Option<PathBuf>,
        orders: Orders,
        /// Slurm has run the owner's login files for its environment.
        has_read_login_files: bool,
        umask: Option<u16>,
    },
    /// A step of a job that has passed the gate on another machine. Answered with a [`Verdict`].
    MaySpread { job: u32, uid: u32, no_push: bool },
    /// Answered with an [`Ending`].
    HasEnded,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Verdict {
    /// So many of the job's restarts were returns from the gate.
    Go { returns: u32 },
    /// The job is back in the queue, and this step must vanish.
    Requeued,
    /// It cannot wait in the queue, and fails with this sentence.
    Refused(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Ending {
    AsItWas,
    /// Somebody waits for results that are not at the site, so it must not look successful.
    Failed,
}
