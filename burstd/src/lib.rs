//! burstd keeps Azure's machines in step with Slurm's nodes.
//!
//! [`plan`] decides and [`memory`] remembers, both without any I/O, so that a simulation can run
//! them in virtual time. `daemon` reads, and carries the decisions out.

pub mod azure;
mod check;
mod commands;
mod daemon;
mod files;
#[cfg(test)]
mod formats;
mod images;
pub mod ledger;
pub mod memory;
pub mod plan;
mod plugstack;
mod power;
mod report;
mod selftest;
mod server;
mod site_files;
pub mod slurm_conf;
mod stand_in;
mod users;

pub use commands::Cli;
