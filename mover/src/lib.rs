//! The mover: the service that makes every automatic copy, and the parts that run as a user.
//!
//! | part | runs as | does |
//! |---|---|---|
//! | [`serve`] | root | takes requests, queues transfers, and releases the jobs that wait for them |
//! | [`Role::Transfer`] | the files' owner | one batch of copies, for the service |
//! | [`Role::Disk`] | any user of the queues | learns how full the Azure homes are, for the service |
//! | [`Role::Submit`], [`after_push`] | whoever typed the command | speaks for `sbatch` and `azsync push` |
//!
//! The service opens no path that a user names. It keeps nothing on disk: jobs carry their tickets,
//! and machines repeat their errands.

mod client;
mod disk;
pub mod pushes;
mod service;
mod socket;
mod transfer;
mod work;
mod workplaces;

use std::io;
use std::process::ExitCode;

use crate::pushes::PushLog;
use azburst_policy::Config;
use azburst_policy::projects::Projects;
use azburst_policy::user_home::UserHome;
use azburst_slurm::Slurm;
pub use client::{after_push, first_push_notice};
pub use transfer::view_of;
pub use workplaces::{Workplace, workplaces};

/// Each talks on its standard input and output.
#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub enum Role {
    /// Answer the plugin.
    Submit,
    /// Make copies for the mover.
    Transfer,
    /// Ask a file server how full it is, for the mover.
    Disk,
}

pub fn run(role: Role) -> ExitCode {
    exit_code(match role {
        Role::Submit => client::submit(),
        Role::Transfer => transfer::run(),
        Role::Disk => disk::run(),
    })
}

/// Returns only if the service cannot start.
pub fn serve() -> ExitCode {
    exit_code(service::run())
}

fn exit_code(done: io::Result<()>) -> ExitCode {
    match done {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("azsync: {error}");
            ExitCode::FAILURE
        }
    }
}

/// What a process of the user's works with.
struct Context {
    config: Config,
    home: UserHome,
    projects: Projects,
    log: PushLog,
    slurm: Slurm,
}

impl Context {
    fn new(config: Config) -> io::Result<Self> {
        let home = UserHome::of_current_user()?;
        Ok(Self {
            projects: Projects::of(&config, &home.real_path),
            log: PushLog::of(&home.path),
            slurm: Slurm::new(&config.slurm.bin_dir),
            config,
            home,
        })
    }
}
