//! Reports on jobs, from Slurm and from burstd's ledger.

mod attempts;
mod follow;
mod history;
mod log;
mod overflow;
mod pushes;
mod recent;
mod report;
mod results;
mod script;
mod tail;
mod text;
mod waiting;

pub use follow::{follow, wait_until};
pub use recent::Recent;
pub use report::Report;
pub use tail::tail;
pub use text::render;
