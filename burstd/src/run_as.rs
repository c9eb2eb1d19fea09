//! Runs programs as one of the site's users, in an empty home that is thrown away afterwards.
//!
//! The file server and the machines treat root as nobody, so only a user can try them. The user's
//! own home is never read, and need not be mounted on the controller.

use std::ffi::OsStr;
use std::os::unix::fs::chown;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};

use anyhow::{Context, Result, ensure};
use azburst_policy::passwd::{User, effective_uid};
use azburst_policy::{Config, RegionName};
use tempfile::TempDir;

pub struct RunAs {
    pub user: User,
    home: TempDir,
    config_path: PathBuf,
    azsync: PathBuf,
}

impl RunAs {
    pub fn new(user: User, config: &Config, config_path: &Path) -> Result<Self> {
        ensure!(effective_uid() == 0, "only root can act as {}", user.name);
        // Not under root's TMPDIR, which the user may be unable to enter.
        let home = tempfile::Builder::new()
            .prefix("azburst-")
            .tempdir_in("/tmp")?;
        chown(home.path(), Some(user.uid), Some(user.gid))?;
        Ok(Self {
            user,
            home,
            config_path: std::path::absolute(config_path)?,
            azsync: config.programs.bin_dir.join("azsync"),
        })
    }

    /// Runs a command that brings its own environment.
    pub fn output_of(&self, command: &mut Command) -> Result<Output> {
        command
            .uid(self.user.uid)
            .gid(self.user.gid)
            .current_dir(self.home.path())
            .env("AZBURST_CONFIG", &self.config_path)
            .stdin(Stdio::null())
            .output()
            .with_context(|| format!("cannot run {}", command.get_program().display()))
    }

    /// What a program that must succeed printed.
    pub fn run(&self, program: impl AsRef<OsStr>, arguments: &[&str]) -> Result<String> {
        let kept = std::env::vars_os().filter(|(name, _)| name == "PATH" || name == "SLURM_CONF");
        let output = self.output_of(
            Command::new(program)
                .args(arguments)
                .env_clear()
                .envs(kept)
                .env("HOME", self.home.path())
                .env("USER", &self.user.name),
        )?;
        let [printed, complaint] =
            [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
        let cause = if complaint.is_empty() {
            &printed
        } else {
            &complaint
        };
        ensure!(output.status.success(), "{}", cause.trim());
        Ok(printed.into_owned())
    }

    pub fn azsync(&self, region: &RegionName, arguments: &[&str]) -> Result<String> {
        self.run(
            &self.azsync,
            &[&["--region", region.as_str()], arguments].concat(),
        )
    }

    /// Written by the user, who could otherwise point root at any file with a link.
    pub fn write(&self, path: &str, text: &str) -> Result<()> {
        let script = r#"mkdir -p "${1%/*}" && printf %s "$2" >"$1""#;
        self.run("/bin/sh", &["-c", script, "sh", path, text])
            .map(drop)
    }
}
