//! `azjob`: what happened to an Azure job, what it was charged, and how to get its results.

mod history;
mod pushes;
mod report;
mod text;
mod waiting;

use std::io::{ErrorKind, Write};
use std::process::ExitCode;

use azburst_policy::Config;
use azburst_slurm::JobLabel;
use clap::Parser;

use history::History;
use report::Report;

/// Reports on a job in an Azure queue: its state, why it waits, its charge, and how to pull its results.
#[derive(Parser)]
#[command(version)]
struct Arguments {
    /// The job: 1234, a task of an array (1234_5), or a component (1234+1)
    #[arg(value_name = "JOBID")]
    job: JobLabel,
    /// Print the report as one JSON object
    #[arg(long)]
    json: bool,
}

fn main() -> ExitCode {
    match run(&azburst_manual::parse::<Arguments>()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("azjob: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn run(arguments: &Arguments) -> anyhow::Result<()> {
    let config = Config::load()?;
    let report = Report::new(&config, &History::read(&config, arguments.job)?);
    let output = match arguments.json {
        true => serde_json::to_string_pretty(&report)? + "\n",
        false => text::render(&report),
    };
    match std::io::stdout().write_all(output.as_bytes()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        written => Ok(written?),
    }
}
