//! The `azsync` program. It turns the command line into one command, and its outcome into an exit code.

mod accounts;
mod args;
mod attic;
mod copy;
mod jobs;
mod keep;
mod look;
mod remove;
mod status;
mod terminal;

use std::io::{self, ErrorKind};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use args::{Arguments, AtticCommand, Command};
use azburst_copier::{Error, Homes, RelPath, Remote, Result, Site};
use azburst_policy::{Config, ConfigError, ON_MACHINE_MARKER};
use rustix::process::{Resource, getrlimit, setrlimit};
use serde_json::json;
use terminal::{agrees, can_ask, say, warn};

/// What every command of the user's starts from.
struct Context {
    config: Option<Config>,
    site: Site,
    remote: Remote,
    json: bool,
}

/// How a command ended, as its exit code.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Exit {
    Done = 0,
    Incomplete = 1,
    Usage = 2,
    NotConfirmed = 3,
}

impl Exit {
    fn done_if(is_done: bool) -> Self {
        if is_done {
            Self::Done
        } else {
            Self::Incomplete
        }
    }
}

fn main() -> ExitCode {
    let arguments: Arguments = azburst_manual::parse();
    // A scan holds a folder open for each level that it is in.
    let mut files = getrlimit(Resource::Nofile);
    files.current = files.maximum.min(Some(16_384)).max(files.current);
    let _ = setrlimit(Resource::Nofile, files);
    let outcome = match &arguments.command {
        Command::Auto { role } => return azburst_mover::run(*role),
        Command::Accounts { once } => return accounts::run(*once),
        Command::Mover => return azburst_mover::serve(),
        Command::Serve { any_home, mounted } => serve(*any_home, *mounted),
        command => Context::of(&arguments).and_then(|context| context.run(command)),
    };
    let exit = outcome.unwrap_or_else(|error| {
        warn(format_args!("azsync: error: {error}"));
        if arguments.json {
            say(json!({ "error": error.to_string() }));
        }
        match error {
            Error::Usage(_) | Error::Missing(_) => Exit::Usage,
            _ => Exit::Incomplete,
        }
    });
    ExitCode::from(exit as u8)
}

fn serve(any_home: bool, mounted: bool) -> Result<Exit> {
    let own = |fd: &dyn AsFd| {
        fd.as_fd()
            .try_clone_to_owned()
            .map_err(|e| Error::Local(e.to_string()))
    };
    let homes = if any_home {
        Homes::Any
    } else {
        Homes::Configured
    };
    azburst_copier::serve(own(&io::stdin())?, own(&io::stdout())?, homes, !mounted)
        .map(|()| Exit::Done)
}

/// Only `jobs` means anything there, and it is about the home of the calling job's queue.
fn on_a_machine(command: &Command, config: Option<&Config>) -> Result<Remote> {
    let queue = std::env::var("SLURM_JOB_PARTITION").unwrap_or_default();
    if let (Command::Jobs { .. }, Some(config)) = (command, config)
        && let Some(region) = config.home_of(&queue)
    {
        return Remote::of_region(config, region.as_str());
    }
    let why = "this is an Azure machine, and its home is the Azure home. Run azsync at the site";
    Err(Error::Usage(why.into()))
}

impl Context {
    fn of(arguments: &Arguments) -> Result<Self> {
        let config = match Config::load() {
            Ok(config) => Some(config),
            Err(ConfigError::Unreadable { cause, .. }) if cause.kind() == ErrorKind::NotFound => {
                None
            }
            // Going on without it would push what the site's list skips.
            Err(error) => return Err(Error::Local(format!("{error}\nTell your administrator"))),
        };
        let remote = match (&arguments.azure_home, &config, &arguments.region) {
            (Some(named), _, _) => Remote::named(named)?,
            _ if Path::new(ON_MACHINE_MARKER).exists() => {
                on_a_machine(&arguments.command, config.as_ref())?
            }
            (None, Some(config), Some(region)) => Remote::of_region(config, region)?,
            (None, Some(config), None) => Remote::only(config)?,
            (None, None, _) => {
                return Err(Error::Usage(format!(
                    "{} does not exist, so no file server is known. Ask your administrator, or use --azure-home",
                    Config::path().display()
                )));
            }
        };
        let site = Site::at(std::env::home_dir().unwrap_or_default(), config.as_ref())?;
        Ok(Self {
            config,
            site,
            remote,
            json: arguments.json,
        })
    }

    fn run(&self, command: &Command) -> Result<Exit> {
        let or_home = |folder: &Option<PathBuf>| match folder {
            Some(folder) => self.site.locate(folder),
            None => Ok(RelPath::default()),
        };
        match command {
            Command::Push { folder, how } => {
                let folder = folder.as_deref().map(|folder| self.pushable(folder));
                self.push(folder.transpose()?.unwrap_or_default(), *how)
            }
            Command::Pull(args) => self.pull(args),
            Command::Verify { folder } => self.verify(self.site.locate(folder)?),
            Command::Jobs { folder } => self.list_jobs(or_home(folder)?),
            Command::Ls { folder } => self.list(or_home(folder)?),
            Command::Tail(args) => self.tail(args),
            Command::Rm(args) => self.remove(args),
            Command::Keep(args) => match &args.path {
                None => self.list_kept(),
                Some(path) if args.undo => self.undo_keep(self.site.locate(path)?),
                Some(path) => self.keep(self.pushable(path)?, args.yes),
            },
            Command::Attic { command, only } => match command {
                None => self.list_attic(*only, RelPath::default()),
                Some(AtticCommand::List { path }) => self.list_attic(*only, or_home(path)?),
                Some(AtticCommand::Restore(args)) => self.restore(*only, args),
                Some(AtticCommand::Empty(args)) => self.empty_attic(*only, args),
            },
            Command::Status => self.status(),
            Command::Serve { .. }
            | Command::Accounts { .. }
            | Command::Auto { .. }
            | Command::Mover => {
                unreachable!("they need no context")
            }
        }
    }

    /// Where a path leads at the site. One that the site has removed counts if Azure has it.
    fn pushable(&self, typed: &Path) -> Result<RelPath> {
        let named = self.site.locate(typed)?;
        let at_site = self.site.on_disk(&named).symlink_metadata();
        let in_azure = || azburst_copier::has(&self.site, &self.remote, named.clone());
        match at_site.is_err() && in_azure().unwrap_or(false) {
            true => Ok(named),
            false => self.site.locate_source(typed),
        }
    }

    /// Whether the user lets something be deleted.
    fn agreed(&self, yes: bool, what: &str) -> bool {
        if yes {
            return true;
        }
        warn(what);
        let agreed = can_ask() && agrees("Go on?");
        if !agreed {
            warn("Nothing was removed. Add --yes to remove without being asked.");
            if self.json {
                say(json!({"confirmed": false}));
            }
        }
        agreed
    }
}
