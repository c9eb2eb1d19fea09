//! burst-node: turns a new VM into a Slurm node, and keeps burstd told how it is.

mod admin;
mod agent;
mod duties;
mod eviction;
mod files;
mod gate;
mod heartbeat;
mod mounts;
mod munge;
mod site;
mod slurmd;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;

/// Joins this Azure machine to its cluster. The VM's customData starts it, as root.
#[derive(Parser)]
#[command(version)]
struct Cli {
    /// The file that customData wrote, with burstd's address and the join token
    boot_file: PathBuf,
}

fn main() -> ExitCode {
    let cli: Cli = azburst_manual::parse();
    tracing_subscriber::fmt().with_target(false).init();
    match agent::run(&cli.boot_file) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            tracing::error!("{error:#}");
            ExitCode::FAILURE
        }
    }
}
