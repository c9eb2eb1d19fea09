//! The command line, and its help.

use std::ffi::OsString;
use std::path::PathBuf;

use azburst_copier::Place;
use azburst_policy::Period;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Args, Parser, Subcommand};

const EXAMPLES: &str = "\
Examples:
  azsync push                        send what has changed in your whole home
  azsync push project --dry-run      count what would be sent of ~/project, and change nothing
  azsync push project --force        replace jobs' changes too; the old ones go to the attic
  azsync push --yes                  do not ask, even if it takes over a minute
  azsync pull project/run1           bring back that folder, to the same path
  azsync pull run1 --dated           ... into run1/azure-YYYY-MM-DD/
  azsync pull run1 --to results/a    ... into ~/results/a/
  azsync ls project                  what Azure has, with sizes
  azsync tail -f run1/slurm-42.out   follow a running job's output
  azsync verify run1                 is Azure's copy safe to remove?
  azsync jobs run1                   is a job still at work there?
  azsync rm run1                     remove it from Azure, if the site has all of it
  azsync keep data                   let Azure's copy stay when you remove the site's
  azsync attic                       what copies have moved aside, on either side
  azsync attic restore run1/out.txt  bring the newest such version back to the site
  azsync attic empty --older-than 30d
  azsync status                      the file server, the last push and the space used

FOLDER is relative to your home, and ./FOLDER to the current folder. A copy carries what has changed
since the last one, and what must make way goes to an attic. Credentials stay at the site, and
~/.azsyncignore lists what else to leave out, in gitignore syntax.

Exit codes: 0 done, 1 something was not copied or removed, 2 usage, 3 a long copy or a removal was not confirmed.";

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
    Pull(PullArgs),
    /// Compare contents, and say whether Azure's copy of a folder is safe to remove
    Verify { folder: PathBuf },
    /// List your jobs that are at work in a folder in Azure, and exit with 1 if there is one
    Jobs { folder: Option<PathBuf> },
    /// Remove files or folders from Azure, to free space there
    Rm(RmArgs),
    /// Let Azure's copy stay when the site's is removed. With no path, list what is kept
    Keep(KeepArgs),
    /// List, restore or delete what copies have moved aside
    Attic {
        #[command(subcommand)]
        command: Option<AtticCommand>,
        /// One of the two attics
        #[arg(long, global = true, ignore_case = true, value_parser = place())]
        only: Option<Place>,
    },
    /// List a folder in Azure, with sizes
    Ls { folder: Option<PathBuf> },
    /// Print the end of a file in Azure
    Tail(TailArgs),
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
    /// Run the service that copies files for jobs. systemd starts it, as root
    Mover,
    /// Keep a file server's users and trusted hosts as burstd has them. systemd starts it, as root
    #[command(hide = true)]
    Accounts {
        /// Catch up, and end
        #[arg(long)]
        once: bool,
    },
    /// What the Slurm plugin and the mover start
    #[command(hide = true)]
    Auto { role: azburst_mover::Role },
}

#[derive(Subcommand)]
pub enum AtticCommand {
    /// Show each shelf's date and size, or those that have a version of PATH
    List { path: Option<PathBuf> },
    /// Copy the newest version of a file or folder to its place at the site
    Restore(RestoreArgs),
    /// Delete what the attics hold
    Empty(EmptyArgs),
}

#[derive(Args)]
pub struct PullArgs {
    pub folder: PathBuf,
    #[command(flatten)]
    pub how: How,
    /// Pull into a new folder, FOLDER/azure-YYYY-MM-DD
    #[arg(long)]
    pub dated: bool,
    /// Put what FOLDER holds into DIR, under your home or a project directory
    #[arg(long, value_name = "DIR")]
    pub to: Option<PathBuf>,
}

#[derive(Args)]
pub struct RmArgs {
    #[arg(required = true)]
    pub paths: Vec<PathBuf>,
    /// Also what the site has no copy of, and where a job is at work
    #[arg(long)]
    pub force: bool,
    /// Do not ask first
    #[arg(short, long)]
    pub yes: bool,
    /// Folders always go with all that they hold
    #[arg(short, long, hide = true)]
    recursive: bool,
}

#[derive(Args)]
pub struct KeepArgs {
    pub path: Option<PathBuf>,
    /// Let it follow the site again
    #[arg(long, requires = "path")]
    pub undo: bool,
    /// Do not ask before a push of over a minute
    #[arg(short, long)]
    pub yes: bool,
}

#[derive(Args)]
pub struct TailArgs {
    pub file: PathBuf,
    /// Go on printing what is added, until Ctrl-C
    #[arg(short, long)]
    pub follow: bool,
    /// How many lines, of the file's last megabyte
    #[arg(short = 'n', long, default_value_t = 10)]
    pub lines: usize,
}

#[derive(Args)]
pub struct RestoreArgs {
    pub path: PathBuf,
    /// Take the version on this shelf
    #[arg(long, value_name = "SHELF")]
    pub from: Option<String>,
    /// Put it into DIR instead
    #[arg(long, value_name = "DIR")]
    pub to: Option<PathBuf>,
    #[command(flatten)]
    pub how: How,
}

#[derive(Args)]
pub struct EmptyArgs {
    /// Only what has been there for this long, such as 30d
    #[arg(long, value_name = "TIME")]
    pub older_than: Option<Period>,
    /// Also versions that the site never had
    #[arg(long)]
    pub force: bool,
    /// Do not ask first
    #[arg(short, long)]
    pub yes: bool,
}

#[derive(Args, Clone, Copy, Default)]
pub struct How {
    /// Count files and bytes, estimate the time, and change nothing
    #[arg(short = 'n', long)]
    pub dry_run: bool,
    /// Replace what the receiving side has changed too, and move the old ones to the attic
    #[arg(long)]
    pub force: bool,
    /// Do not ask before a copy of over a minute
    #[arg(short, long)]
    pub yes: bool,
}

fn place() -> impl TypedValueParser<Value = Place> {
    let place = |name: String| match name.eq_ignore_ascii_case("site") {
        true => Place::Site,
        false => Place::Azure,
    };
    PossibleValuesParser::new(["site", "azure"]).map(place)
}
