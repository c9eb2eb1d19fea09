//! Typed `sinfo`, `squeue`, `sacct` and `scontrol`.
//!
//! It reads their text, which is the same from 22.05 to 26.05. Their JSON is not.

mod child;
mod command;
mod controllers;
mod privacy;
mod reused_id;
mod sacct;
mod scontrol;
mod settings;
mod sinfo;
mod squeue;
mod turns;
mod users;

pub use command::{Slurm, SlurmError, expand_hostlist};
pub use controllers::Controller;
pub use privacy::Rights;
pub use reused_id::of_the_latest_job;
pub use sacct::{AttemptFilter, AttemptRecord};
pub use settings::Settings;
pub use squeue::JobFilter;
