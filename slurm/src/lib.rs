//! Typed `sinfo`, `squeue`, `sacct` and `scontrol`.
//!
//! It reads their text, which is the same from 22.05 to 26.05. Their JSON is not.

mod command;
mod scontrol;
mod sinfo;
mod squeue;

pub use command::{Slurm, SlurmError, expand_hostlist};
pub use scontrol::{JobChange, NodeChange};
pub use sinfo::{Node, Power};
pub use squeue::{Job, JobFilter, JobId, JobState};
