//! Reports on jobs, from Slurm and from burstd's ledger.

mod attempts;
mod follow;
mod history;
mod overflow;
mod pushes;
mod recent;
mod report;
mod results;
mod text;
mod waiting;

pub use follow::{follow, wait_until};
pub use recent::Recent;
pub use report::Report;
pub use text::render;
