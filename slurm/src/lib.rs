//! Typed `sinfo`, `squeue`, `sacct` and `scontrol`.
//!
//! It reads their text, which is the same from 22.05 to 26.05. Their JSON is not.

mod command;
mod listing;
mod sacct;
mod scontrol;
mod settings;
mod sinfo;
mod squeue;

pub use command::{Slurm, SlurmError, expand_hostlist};
pub use listing::{JobLabel, ListedJob, Listing};
pub use sacct::AttemptRecord;
pub use scontrol::{JobChange, NodeChange};
pub use settings::Settings;
pub use sinfo::{Node, Power};
pub use squeue::{Job, JobFilter, JobId, JobState};
