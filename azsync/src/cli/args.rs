//! The command line, and its help.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::{Args, Parser, Subcommand};

const EXAMPLES: &str = "\
Examples:
  azsync push                        send what has changed in your whole home
  azsync push project --dry-run      count what would be sent of ~/project, and change nothing
  azsync push project --force        replace newer files too; the old ones go to the attic
  azsync push --yes                  do not ask, even if it takes over a minute
  azsync pull project/run1           bring back that folder, to the same path
  azsync pull run1 --dated           ... into run1/azure-YYYY-MM-DD/
  azsync pull run1 --to results/a    ... into ~/results/a/
  azsync ls project                  what Azure has, with sizes
  azsync tail -f run1/slurm-42.out   follow a running job's output
  azsync verify run1                 is Azure's copy safe to remove?
  azsync status                      the file server, the last push and the space used

FOLDER is relative to your home, and ./FOLDER to the current folder. Nothing is ever deleted, and a
newer file is kept. ~/.azsyncignore lists what to leave out, in gitignore syntax.

Exit codes: 0 done, 1 something was not copied, 2 usage, 3 a long copy was not confirmed.";

/// Copies your home to Azure, and results back
#[derive(Parser)]
#[command(name = "azsync", version, after_help = EXAMPLES)]
pub struct Arguments {
    #[command(subcommand)]
    pub command: Command,
    /// Print one JSON object instead of text
    #[arg(long, global = true)]
    pub json: bool,
    /// Which Azure home, where the site has several
    #[arg(long, global = true, env = "AZSYNC_REGION")]
    pub region: Option<String>,
    /// Use this folder as the Azure home: a mounted one, or one on HOST
    #[arg(long, global = true, value_name = "[HOST:]DIR")]
    pub azure_home: Option<OsString>,
}

#[derive(Subcommand)]
pub enum Command {
    /// Send what has changed in your home, or in one folder of it
    Push {
        folder: Option<PathBuf>,
        #[command(flatten)]
        how: How,
    },
    /// Bring a folder or a file back from Azure
    Pull {
        folder: PathBuf,
        #[command(flatten)]
        how: How,
        /// Pull into a new folder, FOLDER/azure-YYYY-MM-DD
        #[arg(long)]
        dated: bool,
        /// Put what FOLDER holds into DIR, under your home or a project directory
        #[arg(long, value_name = "DIR")]
        to: Option<PathBuf>,
    },
    /// Compare contents, and say whether Azure's copy of a folder is safe to remove
    Verify { folder: PathBuf },
    /// List a folder in Azure, with sizes
    Ls { folder: Option<PathBuf> },
    /// Print the end of a file in Azure
    Tail {
        file: PathBuf,
        /// Go on printing what is added, until Ctrl-C
        #[arg(short, long)]
        follow: bool,
        /// How many lines, of the file's last megabyte
        #[arg(short = 'n', long, default_value_t = 10)]
        lines: usize,
    },
    /// Show the file server, the last push, a push under way and the space used
    Status,
    /// The end that sshd runs on the file server
    #[command(hide = true)]
    Serve {
        /// Serve whichever folder the client names. Never for a forced command
        #[arg(long)]
        any_home: bool,
        /// The client is on this host, so nothing is compressed
        #[arg(long)]
        mounted: bool,
    },
    /// The push that the Slurm plugin starts
    #[command(hide = true)]
    Auto { role: crate::auto::Role },
}

#[derive(Args, Clone, Copy)]
pub struct How {
    /// Count files and bytes, estimate the time, and change nothing
    #[arg(short = 'n', long)]
    pub dry_run: bool,
    /// Replace newer and conflicting files too, and move the old ones to the attic
    #[arg(long)]
    pub force: bool,
    /// Do not ask before a copy of over a minute
    #[arg(short, long)]
    pub yes: bool,
}
