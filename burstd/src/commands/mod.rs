//! The command line.

mod credit;
pub(crate) mod init;
mod status;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use azburst_api::Client;
use azburst_api::status::Order;
use azburst_policy::{Config, QueueName, SlurmRelease};
use azburst_slurm::Slurm;
use clap::{Parser, Subcommand, ValueEnum};

use crate::daemon;
use crate::logging::LogFormat;
use crate::users::Users;
use crate::{check, power, selftest, setup, slurm_conf};

/// Creates Azure machines when Slurm needs them, and deletes them when it does not.
#[derive(Debug, Parser)]
#[command(name = "burstd", version)]
pub struct Cli {
    /// The configuration file [default: $AZBURST_CONFIG, or /etc/azburst/azburst.yaml]
    #[arg(long, global = true, value_name = "FILE")]
    config: Option<PathBuf>,
    #[command(subcommand)]
    command: Command,
}

#[derive(Debug, Subcommand)]
enum Command {
    /// Run the daemon in the foreground, as SlurmUser
    Run {
        #[arg(long, value_enum, default_value = "text")]
        log: LogFormat,
    },
    /// Slurm's ResumeProgram
    Resume(power::PowerSaveArgs),
    /// Slurm's SuspendProgram
    Suspend(power::PowerSaveArgs),
    /// Slurm's ResumeFailProgram
    ResumeFail(power::PowerSaveArgs),
    /// Set this controller up, or apply a change to azburst.yaml, as root
    Setup(Box<setup::Options>),
    /// Write a new bundle, with which a login node or the file server joins, as root
    Bundle(setup::bundle::Options),
    /// What a bundle runs
    #[command(hide = true)]
    Join(setup::join::Options),
    /// Have the file servers stop trusting a host, and withdraw every bundle
    Distrust {
        /// As the file server has it in /etc/ssh/shosts.equiv
        host: String,
    },
    /// Make the state folder, the certificate and the power-save programs, as root
    Init(init::Options),
    /// Make the machines' image in Azure, as root
    Image(Box<crate::image::Options>),
    /// Print the lines that follow from the configuration
    Config {
        #[arg(value_enum, default_value = "slurm")]
        file: ConfigFile,
        /// The Slurm release to write for [default: the installed one]
        #[arg(long, value_name = "RELEASE")]
        slurm: Option<SlurmRelease>,
    },
    /// Print the passwd and group lines of the queues' users, for a file server
    Users {
        /// Print only this file's lines
        #[arg(value_enum)]
        file: Option<UsersFile>,
    },
    /// Look for mistakes in Slurm, Azure and the file server, as root, and change nothing
    Check {
        /// Only these parts
        #[arg(value_enum)]
        parts: Vec<check::Area>,
    },
    /// Make one machine, run jobs on it and delete it, as root, timing each step
    Selftest(selftest::Options),
    /// Show the queues, their machines and their waiting jobs
    Status {
        #[arg(long)]
        json: bool,
    },
    /// Show what the next round would do and why, and do nothing
    Plan,
    /// List, grant and correct the accounts' credit, in core-minutes
    Credit {
        #[command(subcommand)]
        action: Option<credit::CreditCommand>,
    },
    /// Show what was charged in a period, beside what the machines cost
    Report(crate::report::Options),
    /// Start no more jobs or machines in a queue. Running jobs go on
    Pause {
        queue: QueueName,
        /// Shown to users by sinfo -R, sbatch and azjob
        #[arg(long, default_value = "no reason was given")]
        reason: String,
    },
    /// End a pause, whether an admin's or burstd's own
    Unpause { queue: QueueName },
    /// Pause a queue and delete all of its machines
    Purge {
        queue: QueueName,
        /// Even if jobs are running on them. Those jobs are requeued
        #[arg(long)]
        force: bool,
    },
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum ConfigFile {
    /// For slurm.conf
    Slurm,
    /// For the controller's /etc/hosts
    Hosts,
    /// For gres.conf, if a queue has GPUs
    Gres,
    /// For plugstack.conf
    Plugstack,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum UsersFile {
    Passwd,
    Group,
}

impl Cli {
    /// What to print.
    pub fn run(self) -> Result<String> {
        let path = self.config.unwrap_or_else(Config::path);
        let config = || Config::load_from(&path);
        let client = || anyhow::Ok(Client::from_config(&config()?, Duration::from_secs(15))?);
        let order =
            |order: Order, done: String| anyhow::Ok(client()?.order(&order).map(|()| done)?);
        match self.command {
            Command::Run { log } => daemon::run(&path, log).map(|()| String::new()),
            Command::Resume(call) | Command::Suspend(call) | Command::ResumeFail(call) => {
                call.run(&path).map(|()| String::new())
            }
            Command::Setup(options) => setup::run(&path, &options),
            Command::Bundle(options) => setup::bundle::run(&path, &options),
            Command::Join(options) => setup::join::run(&path, &options),
            Command::Distrust { host } => {
                client()?.distrust(host.trim())?;
                Ok(format!(
                    "The file servers now refuse new logins from {host}, and no bundle lets a host join.\n"
                ))
            }
            Command::Init(options) => init::run(&config()?, &path, &options),
            Command::Image(options) => crate::image::run(&config()?, &options),
            Command::Config { file, slurm } => config_lines(&config()?, file, slurm),
            Command::Users { file } => user_lines(&config()?, file),
            Command::Check { parts } => check::run(&config()?, &path, &parts),
            Command::Selftest(options) => selftest::run(&config()?, &path, &options),
            Command::Status { json: false } => Ok(status::text(&client()?.status()?)),
            Command::Status { json: true } => {
                Ok(serde_json::to_string_pretty(&client()?.status()?)? + "\n")
            }
            Command::Plan => Ok(match client()?.plan()?.as_slice() {
                [] => "Nothing to do.\n".into(),
                steps => steps.join("\n") + "\n",
            }),
            Command::Credit { action } => credit::run(&config()?, action),
            Command::Report(options) => crate::report::run(&config()?, options),
            Command::Pause { queue, reason } => {
                let done = format!("Paused. `burstd unpause {queue}` opens it again.\n");
                order(Order::Pause { queue, reason }, done)
            }
            Command::Unpause { queue } => {
                let done = format!("{queue} is open.\n");
                order(Order::Unpause { queue }, done)
            }
            Command::Purge { queue, force } => {
                let done = format!(
                    "Deleting its machines; `burstd status` shows how far that is. \
                     `burstd unpause {queue}` opens it again.\n"
                );
                order(Order::Purge { queue, force }, done)
            }
        }
    }
}

fn config_lines(config: &Config, file: ConfigFile, slurm: Option<SlurmRelease>) -> Result<String> {
    Ok(match file {
        ConfigFile::Slurm => {
            let installed = || Slurm::new(&config.slurm.bin_dir).release();
            let release = slurm.map_or_else(installed, Ok);
            let release =
                release.context("cannot tell Slurm's release. Give it, like --slurm 24.11")?;
            slurm_conf::slurm(config, release)
        }
        ConfigFile::Hosts => slurm_conf::hosts(config),
        ConfigFile::Gres => slurm_conf::gres(config),
        ConfigFile::Plugstack => slurm_conf::plugstack(config),
    })
}

fn user_lines(config: &Config, file: Option<UsersFile>) -> Result<String> {
    let mut users = Users::default();
    users.add_account_members(config)?;
    let lines = match file {
        Some(UsersFile::Passwd) => users.passwd(),
        Some(UsersFile::Group) => users.group()?,
        None => {
            let title = |file| vec![format!("# /etc/{file}")];
            [
                title("passwd"),
                users.passwd(),
                title("group"),
                users.group()?,
            ]
            .concat()
        }
    };
    Ok(lines.iter().map(|line| format!("{line}\n")).collect())
}
