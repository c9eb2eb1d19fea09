//! `azjob`: what an Azure job will cost, why it waits, what it did cost, and how to get its results.

mod builder;
mod catalog;
mod credit;
mod guide;
mod job;
mod notebook;
mod web;

use std::io::{ErrorKind, Write};
use std::net::SocketAddr;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use azburst_api::{ApiError, Client};
use azburst_model::JobLabel;
use azburst_policy::{Config, parse_day};
use azburst_slurm::Slurm;
use clap::{Parser, Subcommand};
use jiff::civil::Date;
use serde::Serialize;

use catalog::Catalog;

const EXAMPLES: &str = "\
Examples:
  azjob                      your Azure jobs of the last week
  azjob --from 2026-03-01    those since that day, with their total
  azjob 1234                 its state, charge and results, or why it waits
  azjob 1234_5 --tail        follow the output of a job, or of an array's task
  azjob 1234 --pull          wait for its end, then fetch its folder
  azjob new                  write a job script by answering questions
  azjob new openmp --cores 2 --time 20m --command ./solve --output job.sh

Exit codes: 0 done, 1 something failed, 2 usage, 3 the job that was waited for did not complete.";

/// Reports on jobs in the Azure queues, writes their scripts, and shows prices and credit
#[derive(Parser)]
#[command(name = "azjob", version, after_help = EXAMPLES)]
struct Arguments {
    #[command(subcommand)]
    command: Option<Command>,
    /// The job: 1234, a task of an array (1234_5), or a component (1234+1) [default: list yours]
    #[arg(value_name = "JOBID")]
    job: Option<JobLabel>,
    /// Follow the job, and report when it has ended
    #[arg(long, requires = "job")]
    wait: bool,
    /// Print the job's output as it is written, until the job ends
    #[arg(long, requires = "job", conflicts_with = "json")]
    tail: bool,
    /// Wait, and then fetch the job's folder from Azure
    #[arg(long, requires = "job")]
    pull: bool,
    /// List your jobs that ended on this day or later, with their total [default: the first of the month]
    #[arg(long, value_name = "DAY", value_parser = parse_day, conflicts_with = "job")]
    from: Option<Date>,
    /// The last day of that list [default: today]
    #[arg(long, value_name = "DAY", value_parser = parse_day, conflicts_with = "job")]
    to: Option<Date>,
    /// Print JSON instead of text
    #[arg(long, global = true)]
    json: bool,
}

#[derive(Subcommand)]
enum Command {
    /// Print the user's guide, with where to get help here
    Guide,
    /// Write a job script, and say what it can cost. With no options, it asks
    New(Box<builder::New>),
    /// Show each queue's machines, limits and prices
    Queues,
    /// Show the price of each machine type, on demand and on Spot
    Prices,
    /// Show the credit of your accounts, or limit a member of one that you coordinate
    Credit(credit::Options),
    /// Start JupyterLab as a job, and say how to reach it
    Notebook(Box<notebook::Notebook>),
    /// Serve the script builder and the prices as web pages
    Web {
        #[arg(long, value_name = "ADDRESS:PORT", default_value = "127.0.0.1:8620")]
        listen: SocketAddr,
    },
}

fn main() -> ExitCode {
    run(azburst_manual::parse()).unwrap_or_else(|error| {
        for line in format!("{error:#}").lines() {
            eprintln!("azjob: {line}");
        }
        ExitCode::FAILURE
    })
}

fn run(arguments: Arguments) -> Result<ExitCode> {
    let (config, json) = (Config::load()?, arguments.json);
    let has_days = arguments.from.or(arguments.to).is_some();
    let waits = arguments.wait || arguments.pull;
    match (arguments.command, arguments.job) {
        (Some(_), _) if has_days => anyhow::bail!("--from and --to go with no command"),
        (None, None) if has_days => {
            let jobs = job::Recent::charged(&config, arguments.from, arguments.to)?;
            show(&jobs, json, job::Recent::render)
        }
        (Some(_), Some(job)) => anyhow::bail!("give job {job} or a command, not both"),
        (None, Some(job)) if arguments.tail && !waits => return job::tail(&config, job),
        (None, Some(job)) if waits => {
            if arguments.tail {
                job::tail(&config, job)?;
            }
            return job::follow(&config, job, arguments.pull, json);
        }
        (None, Some(job)) => show(&job::Report::of(&config, job)?, json, job::render),
        (None, None) => show(&job::Recent::read(&config)?, json, job::Recent::render),
        (Some(Command::Guide), _) => show(&guide::text(&config), json, String::clone),
        (Some(Command::New(new)), _) => new.run(&config, json),
        (Some(Command::Queues), _) => show(&Catalog::read(&config), json, Catalog::queues_text),
        (Some(Command::Prices), _) => show(&Catalog::read(&config), json, Catalog::prices_text),
        (Some(Command::Credit(options)), _) => options.run(&config, json),
        (Some(Command::Notebook(notebook)), _) => notebook.run(&config, json),
        (Some(Command::Web { listen }), _) => web::serve(config, listen),
    }?;
    Ok(ExitCode::SUCCESS)
}

fn show<T: Serialize>(value: &T, json: bool, text: impl FnOnce(&T) -> String) -> Result<()> {
    let output = match json {
        true => serde_json::to_string_pretty(value)? + "\n",
        false => text(value),
    };
    match std::io::stdout().write_all(output.as_bytes()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        written => Ok(written?),
    }
}

/// Every answer can do without burstd, so one that is down is not waited out.
fn burstd(config: &Config) -> Result<Client, ApiError> {
    Client::from_config(config, Duration::from_secs(2))
}

/// slurmctld and slurmdbd can each stand in for the other.
fn slurm(config: &Config) -> Slurm {
    Slurm::new(&config.slurm.bin_dir).with_deadline(Duration::from_secs(5))
}

/// One word for a shell, whatever is in it.
fn quoted(text: &str) -> String {
    let quoter = shlex::Quoter::new().allow_nul(true);
    quoter.quote(text).unwrap_or_default().into_owned()
}
