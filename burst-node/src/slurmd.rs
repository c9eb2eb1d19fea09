//! Runs slurmd, and starts it again if it stops.

use std::fs::File;
use std::process::{Child, Command};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use azburst_policy::NodeName;
use azburst_policy::config::HostPort;

use crate::files;

const LOG: &str = "/var/log/azburst-slurmd.log";
/// A slurmd that has lasted this long has had its configuration, and may have jobs.
const SETTLED: Duration = Duration::from_secs(60);
const FALSE_STARTS: u32 = 3;

pub struct Slurmd {
    arguments: [String; 5],
    child: Child,
    started: Instant,
    /// `None` once it has settled.
    starts_left: Option<u32>,
}

impl Slurmd {
    pub fn start(node: &NodeName, controller: &HostPort) -> Result<Self> {
        let arguments = [
            "-D",
            "-N",
            node.as_str(),
            "--conf-server",
            &controller.to_string(),
        ]
        .map(String::from);
        Ok(Self {
            child: spawn(&arguments, true)?,
            arguments,
            started: Instant::now(),
            starts_left: Some(FALSE_STARTS - 1),
        })
    }

    /// An error means that it has never worked here. Once it has, it is restarted for ever.
    pub fn keep_running(&mut self) -> Result<()> {
        let Some(status) = self.child.try_wait()? else {
            self.starts_left = self
                .starts_left
                .filter(|_| self.started.elapsed() < SETTLED);
            return Ok(());
        };
        let words = files::last_words(LOG);
        if self.starts_left == Some(0) {
            bail!("slurmd ended with {status}: {words}");
        }
        tracing::warn!("slurmd ended with {status}: {words}. Starting it again");
        self.child = spawn(&self.arguments, self.starts_left.is_some())?;
        self.starts_left = self.starts_left.map(|left| left - 1);
        self.started = Instant::now();
        Ok(())
    }
}

/// slurmctld ignores a node whose boot predates the request for it. `-b` says that it has just
/// booted, which on a restart would end the node's jobs.
fn spawn(arguments: &[String], booting: bool) -> Result<Child> {
    let log = File::create(LOG)?;
    let mut command = Command::new("slurmd");
    command.args(arguments).args(booting.then_some("-b"));
    command
        .stdout(log.try_clone()?)
        .stderr(log)
        .spawn()
        .context("cannot run slurmd")
}

impl Drop for Slurmd {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
