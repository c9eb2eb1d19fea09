//! burst-node: turns a new VM into a Slurm node, keeps burstd told how it is, and powers it off without burstd.

mod admin;
mod agent;
mod eviction;
mod files;
mod gate;
mod heartbeat;
mod homes;
mod key;
mod mounts;
mod munge;
mod orphan;
mod prepare;
mod scratch;
mod site;
mod slurm_paths;
mod slurmd;
mod time_zone;
mod units;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;

/// Joins this Azure machine to its cluster. The VM's customData starts it, as root.
#[derive(Parser)]
#[command(version)]
struct Cli {
    /// The file that customData wrote, with burstd's address and the join token. It is handed to
    /// burst-node.service, which runs this program without one
    boot_file: Option<PathBuf>,
}

fn main() -> ExitCode {
    let cli: Cli = azburst_manual::parse();
    tracing_subscriber::fmt().with_target(false).init();
    match cli
        .boot_file
        .as_deref()
        .map_or_else(agent::run, agent::hand_over)
    {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            tracing::error!("{error:#}");
            ExitCode::FAILURE
        }
    }
}
