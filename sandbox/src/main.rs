//! `azburst-sandbox`: real Slurm and a simulated Azure, in namespaces.

mod cli;

use clap::Parser;

fn main() -> std::process::ExitCode {
    match cli::Cli::parse().run() {
        Ok(()) => std::process::ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("azburst-sandbox: error: {error:#}");
            std::process::ExitCode::FAILURE
        }
    }
}
