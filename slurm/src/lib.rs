//! Typed `sinfo`, `squeue`, `sacct` and `scontrol`.
//!
//! It reads their text, which is the same from 22.05 to 26.05. Their JSON is not.

mod command;
mod dependency;
mod file_name;
mod gate_note;
mod listing;
mod reused_id;
mod sacct;
mod scontrol;
mod settings;
mod sinfo;
mod squeue;
mod tasks;
mod users;

pub use command::{Slurm, SlurmError, expand_hostlist};
pub use dependency::Dependency;
pub use file_name::expand;
pub use gate_note::{GateNote, Ran};
pub use listing::{CLEAN_UP_COMMENT, JobLabel, ListedJob, Listing, Setting};
pub use reused_id::of_the_latest_job;
pub use sacct::{AttemptFilter, AttemptRecord};
pub use scontrol::{HoldChange, JobChange, NodeChange};
pub use settings::Settings;
pub use sinfo::{Node, Power};
pub use squeue::{Demand, Job, JobFilter, JobId, JobState};
pub use tasks::{Selection, Tasks};
