//! The command line.

use std::ffi::OsString;
use std::io::{Write, stdout};
use std::os::unix::process::CommandExt;

use anyhow::{Context, Result};
use azburst_sandbox::{
    Handle, Lease, Options, Release, Service, azure, ensure_guests, ensure_managers, supervisor,
};
use clap::Parser;

/// Real Slurm and a simulated Azure, in namespaces on this machine. Needs root.
#[derive(Parser)]
#[command(name = "azburst-sandbox", version)]
pub enum Cli {
    /// Start a sandbox, and return when it is ready
    Up {
        name: String,
        #[command(flatten)]
        options: Options,
        /// Stay, and take the sandbox down at Ctrl-C or the end of standard input
        #[arg(long)]
        attached: bool,
    },
    /// Run a command in a sandbox, or a shell if none is given
    Exec {
        name: String,
        /// login, controller, files, or the node of a running VM
        #[arg(long, value_name = "HOST", default_value = "login")]
        on: String,
        /// user1, user2, slurm or root
        #[arg(long = "as", value_name = "USER", default_value = "user1")]
        user: String,
        #[arg(last = true)]
        command: Vec<OsString>,
    },
    /// Look into the Azure simulator, or make it misbehave
    Azure {
        name: String,
        #[command(subcommand)]
        control: azure::Control,
    },
    /// Stop a daemon with SIGKILL, or drop the link's packets
    Stop { name: String, service: Service },
    /// Start what was stopped
    Start { name: String, service: Service },
    /// Print the logs whose names begin with PREFIX, or all
    Logs {
        name: String,
        prefix: Option<String>,
    },
    /// Remove a sandbox and everything in it
    Down { name: String },
    /// Build the Debian root for a release now, and add the workflow managers that the tests run
    Prepare {
        #[arg(long, value_enum, default_value_t, env = Release::VARIABLE)]
        slurm: Release,
        /// Build what `up --guests` needs, in place of the workflow managers
        #[arg(long)]
        guests: bool,
    },
    #[command(hide = true)]
    Supervise,
}

impl Cli {
    pub fn run(self) -> Result<()> {
        match self {
            Self::Up {
                name,
                options,
                attached,
            } => up(&name, options, attached),
            Self::Exec {
                name,
                on,
                user,
                mut command,
            } => {
                if command.is_empty() {
                    command.push("bash".into());
                }
                let error = Handle::open(&name)?
                    .command(&on, &user)?
                    .args(command)
                    .exec();
                Err(error).context("cannot run nsenter. Install util-linux")
            }
            Self::Azure { name, control } => {
                let answer: serde_json::Value = Handle::open(&name)?.azure(control)?;
                if !answer.is_null() {
                    writeln!(stdout(), "{answer:#}")?;
                }
                Ok(())
            }
            Self::Stop { name, service } => Handle::open(&name)?.stop(service),
            Self::Start { name, service } => Handle::open(&name)?.start(service),
            Self::Logs { name, prefix } => {
                for (log, text) in Handle::open(&name)?.logs()? {
                    if log.starts_with(prefix.as_deref().unwrap_or_default()) {
                        writeln!(stdout(), "==> {log} <==\n{text}")?;
                    }
                }
                Ok(())
            }
            Self::Down { name } => Handle::open(&name)?.down(),
            Self::Prepare {
                slurm,
                guests: true,
            } => ensure_guests(slurm),
            Self::Prepare { slurm, .. } => ensure_managers(slurm),
            Self::Supervise => supervisor::run(),
        }
    }
}

fn up(name: &str, options: Options, attached: bool) -> Result<()> {
    let program = std::env::current_exe()?;
    let release = options.slurm.number();
    let lease = Lease::up(
        name,
        program.parent().context("this program is in no folder")?,
        options,
    )?;
    println!(
        "Sandbox {name} is up, with Slurm {release}. For a shell: azburst-sandbox exec {name}"
    );
    if attached {
        std::io::copy(&mut std::io::stdin(), &mut std::io::sink())?;
        return Ok(());
    }
    lease.detach()
}
