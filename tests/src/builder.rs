//! The choices that a test makes before its sandbox starts.

use std::sync::atomic::{AtomicU32, Ordering};

use azburst_sandbox::{Auth, Handle, Lease, Options, Release};
use clap::Parser;

use crate::{Sandbox, programs};

/// Starts from the command line's defaults, AZBURST_SLURM and AZBURST_AUTH among them, but for a boot of one second.
#[derive(Parser)]
pub struct Builder {
    #[command(flatten)]
    options: Options,
    #[arg(skip = programs())]
    programs: std::path::PathBuf,
}

impl Default for Builder {
    fn default() -> Self {
        Self::parse_from(["sandbox", "--boot=1"])
    }
}

impl Builder {
    pub fn boot(mut self, seconds: u32) -> Self {
        self.options.boot = seconds;
        self
    }

    pub fn idle(mut self, seconds: u32) -> Self {
        self.options.idle = Some(seconds);
        self
    }

    /// An azburst.yaml whose queues replace `eus-test`.
    pub fn config(mut self, file: std::path::PathBuf) -> Self {
        self.options.config = Some(file);
        self
    }

    /// Merges into azburst.yaml, such as `queues: {eus-test: {machines: 1}}`. Null removes a key.
    pub fn yaml(mut self, yaml: &str) -> Self {
        self.options.yaml.push(yaml.into());
        self
    }

    /// Adds a line to slurm.conf, in place of any that sets the same key, node or partition.
    pub fn slurm_conf(mut self, line: &str) -> Self {
        self.options.slurm_conf.push(line.into());
        self
    }

    /// Changes a setting of the simulator, such as `list_lag=60`.
    pub fn azure(mut self, setting: &str) -> Self {
        self.options.azure.push(setting.into());
        self
    }

    pub fn second_login(mut self) -> Self {
        self.options.second_login = true;
        self
    }

    /// A backup slurmctld, on the host `backup`.
    pub fn backup_controller(mut self) -> Self {
        self.options.backup_controller = true;
        self
    }

    /// Whatever AZBURST_AUTH says. A release that is too old for it gives way to the usual one.
    pub fn auth(mut self, auth: Auth) -> Self {
        self.options.auth = auth;
        if (auth, self.options.slurm) == (Auth::Slurm, Release::V22_05) {
            self.options.slurm = Release::default();
        }
        self
    }

    pub fn without_burstd(mut self) -> Self {
        self.options.without_burstd = true;
        self
    }

    pub fn without_mover(mut self) -> Self {
        self.options.without_mover = true;
        self
    }

    /// Another folder of built programs.
    pub fn programs(mut self, folder: std::path::PathBuf) -> Self {
        self.programs = folder;
        self
    }

    /// A site that has yet to install azburst.
    pub fn bare(mut self) -> Self {
        self.options.bare = true;
        self
    }

    /// The login node, the file server and the VMs are guests, with the packages in this folder.
    pub fn guests(mut self, packages: &std::path::Path) -> Self {
        self.options.guests = Some(packages.into());
        self
    }

    #[track_caller]
    pub fn up(self) -> Sandbox {
        let (name, release) = (Sandbox::fresh_name(), self.options.slurm);
        let auth = self.options.auth;
        let lease = Lease::up(&name, &self.programs, self.options).unwrap();
        Sandbox {
            handle: Handle::open(&name).unwrap(),
            release,
            auth,
            _lease: lease,
        }
    }
}

impl Sandbox {
    /// A name that no other test's sandbox has.
    pub fn fresh_name() -> String {
        static COUNT: AtomicU32 = AtomicU32::new(0);
        format!(
            "test-{}-{}",
            std::process::id(),
            COUNT.fetch_add(1, Ordering::Relaxed)
        )
    }
}
