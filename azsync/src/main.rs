//! The `azsync` program. It turns the command line into one command, and its outcome into an exit code.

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
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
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

fn main() -> ExitCode {
    let arguments: Arguments = azburst_manual::parse();
    // A scan holds a folder open for each level that it is in.
    let files = getrlimit(Resource::Nofile);
    let _ = setrlimit(
        Resource::Nofile,
        Rlimit {
            current: files.maximum.min(Some(16_384)).max(files.current),
            ..files
        },
    );
    let outcome = match &arguments.command {
        Command::Auto { role } => return azburst_mover::run(*role),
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
    match (
        command,
        config.and_then(|config| Some((config, config.home_of(&queue)?))),
    ) {
        (Command::Jobs { .. }, Some((config, region))) => {
            Remote::of_region(config, region.as_str())
        }
        _ => Err(Error::Usage(
            "this is an Azure machine, and its home is the Azure home. Run azsync at the site"
                .into(),
        )),
    }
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
        let site = &self.site;
        let or_home = |folder: &Option<PathBuf>, find: fn(&Site, &Path) -> Result<RelPath>| {
            folder
                .as_deref()
                .map_or(Ok(RelPath::default()), |folder| find(site, folder))
        };
        match command {
            Command::Push { folder, how } => {
                let folder = folder.as_deref().map(|folder| self.pushable(folder));
                self.push(folder.transpose()?.unwrap_or_default(), *how)
            }
            Command::Pull {
                folder,
                how,
                dated,
                to,
            } => {
                let to = to.as_deref().map(|to| site.absolute(to)).transpose()?;
                self.pull(site.locate(folder)?, *how, *dated, to)
            }
            Command::Verify { folder } => self.verify(site.locate(folder)?),
            Command::Jobs { folder } => self.list_jobs(or_home(folder, Site::locate)?),
            Command::Ls { folder } => self.list(or_home(folder, Site::locate)?),
            Command::Tail {
                file,
                follow,
                lines,
            } => self.tail(site.locate(file)?, *lines, *follow),
            Command::Rm {
                paths, force, yes, ..
            } => {
                let paths = paths.iter().map(|path| site.locate(path));
                self.remove(paths.collect::<Result<_>>()?, *force, *yes)
            }
            Command::Keep { path: None, .. } => self.list_kept(),
            Command::Keep {
                path: Some(path),
                undo: true,
                ..
            } => self.undo_keep(site.locate(path)?),
            Command::Keep {
                path: Some(path),
                yes,
                ..
            } => self.keep(self.pushable(path)?, *yes),
            Command::Attic { command, only } => match command {
                None => self.list_attic(*only, RelPath::default()),
                Some(AtticCommand::List { path }) => {
                    self.list_attic(*only, or_home(path, Site::locate)?)
                }
                Some(AtticCommand::Restore {
                    path,
                    from,
                    to,
                    how,
                }) => {
                    let to = to.as_deref().map(|to| site.absolute(to)).transpose()?;
                    self.restore(*only, site.locate(path)?, (from.as_deref(), to), *how)
                }
                Some(AtticCommand::Empty {
                    older_than,
                    force,
                    yes,
                }) => self.empty_attic(*only, older_than.unwrap_or_default(), *force, *yes),
            },
            Command::Status => self.status(),
            Command::Serve { .. } | Command::Auto { .. } | Command::Mover => {
                unreachable!("they need no context")
            }
        }
    }

    /// Where a path leads at the site. One that the site has removed counts if Azure has it.
    fn pushable(&self, typed: &Path) -> Result<RelPath> {
        let named = self.site.locate(typed)?;
        let at_site = self.site.real_home.join(named.as_path()).symlink_metadata();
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
