//! burstd keeps Azure's machines in step with Slurm's nodes.
//!
//! The `planner` crate decides. `daemon` reads Slurm and Azure for it, and carries its decisions out.
//! `server` answers the machines, the movers and the commands. What both need is in `shared`.

pub mod azure;
mod check;
mod commands;
mod daemon;
mod files;
#[cfg(test)]
mod formats;
mod hosts;
mod image;
mod images;
pub mod ledger;
mod logging;
mod plugstack;
mod power;
mod privacy;
mod report;
mod run_as;
mod selftest;
mod server;
mod setup;
mod shared;
mod site_files;
pub mod slurm_conf;
mod slurm_rules;
mod store;
mod users;

pub use commands::Cli;
