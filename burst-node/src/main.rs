//! burst-node: turns a new VM into a Slurm node, keeps burstd told how it is, and powers it off without burstd.

mod admin;
mod agent;
mod eviction;
mod files;
mod gate;
mod heartbeat;
mod homes;
mod key;
mod milestones;
mod mounts;
mod munge;
mod notebook;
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

use azburst_policy::Period;
use clap::Parser;

/// Joins this Azure machine to its cluster. The VM's customData starts it, as root.
#[derive(Parser)]
#[command(version)]
struct Cli {
    /// The file that customData wrote, with burstd's address and the join token. It is handed to
    /// burst-node.service, which runs this program without one
    boot_file: Option<PathBuf>,
    /// For the script of `azjob notebook`: the port of its JupyterLab
    #[arg(long, hide = true, requires = "idle", conflicts_with = "boot_file")]
    notebook: Option<u16>,
    #[arg(long, hide = true, requires = "notebook")]
    idle: Option<Period>,
}

fn main() -> ExitCode {
    let cli: Cli = azburst_manual::parse();
    tracing_subscriber::fmt().with_target(false).init();
    let result = match (cli.notebook.zip(cli.idle), cli.boot_file) {
        (Some((port, idle)), _) => notebook::watch(port, idle),
        (None, Some(file)) => agent::hand_over(&file),
        (None, None) => agent::run(),
    };
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            tracing::error!("{error:#}");
            ExitCode::FAILURE
        }
    }
}
