//! The automatic push: `azsync auto`, which the plugin runs for each Azure job.
//!
//! `submit` speaks for one `sbatch`. It hands the job's ticket to the user's one `worker` on this
//! host, which outlives it, pushes for all the tickets on its `board`, and releases their jobs.

mod board;
mod burstd;
mod by_hand;
mod follow_up;
mod line;
mod parents;
mod paths;
mod release;
mod round;
mod submit;
mod worker;

use std::process::ExitCode;

use azburst_policy::Config;
use azburst_policy::pushes::PushLog;
use azburst_policy::user_home::UserHome;
use azburst_slurm::Slurm;
pub use by_hand::{after_push, first_push_notice};

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub enum Role {
    /// Answer the plugin, on standard input and output.
    Submit,
    /// Serve the listening socket on standard input until no job waits.
    Work,
    /// Push for the jobs that are held now, release them, and end.
    Finish,
}

pub fn run(role: Role) -> ExitCode {
    let done = match role {
        Role::Submit => submit::run(),
        Role::Work => worker::serve(),
        Role::Finish => finish(),
    };
    match done {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("azsync: {error}");
            ExitCode::FAILURE
        }
    }
}

fn finish() -> std::io::Result<()> {
    let context = Context::load()?;
    worker::finish(&context, false);
    follow_up::after_parents(&context).map_err(|error| std::io::Error::other(error.to_string()))
}

/// What every part of the automatic push works with.
#[derive(Clone)]
struct Context {
    config: Config,
    home: UserHome,
    log: PushLog,
    slurm: Slurm,
    host: String,
}

impl Context {
    fn load() -> std::io::Result<Self> {
        Self::new(Config::load().map_err(std::io::Error::other)?)
    }

    /// A worker can live for days, while the site adds queues or things that must not be pushed.
    fn refreshed(&self) -> Self {
        let mut fresh = self.clone();
        if let Ok(config) = Config::load() {
            fresh.config = config;
        }
        fresh
    }

    fn new(config: Config) -> std::io::Result<Self> {
        let home = UserHome::of_current_user()?;
        Ok(Self {
            log: PushLog::of(&home.path),
            slurm: Slurm::new(&config.slurm.bin_dir),
            host: nix::unistd::gethostname()?.to_string_lossy().into_owned(),
            config,
            home,
        })
    }
}
