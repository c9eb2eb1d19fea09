//! Runs slurmd's unit, and starts it again if it stops.

use std::fs::File;
use std::process::Child;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use azburst_api::machine::JoinReply;
use azburst_policy::NodeName;

use crate::{files, key, units};

/// As the unit has them.
const LOG: &str = "/var/log/azburst-slurmd.log";
const ENVIRONMENT: &str = "/run/azburst/slurmd.env";

/// A slurmd that has lasted this long has had its configuration, and may have jobs.
const SETTLED: Duration = Duration::from_secs(60);
const FALSE_STARTS: u32 = 3;

pub struct Slurmd {
    options: String,
    search_path: String,
    /// The `systemctl` that waits for the unit's end.
    waiter: Child,
    started: Instant,
    /// `None` once it has settled.
    starts_left: Option<u32>,
}

impl Slurmd {
    pub fn start(node: &NodeName, joined: &JoinReply, search_path: String) -> Result<Self> {
        let controllers = std::iter::once(&joined.controller).chain(&joined.other_controllers);
        let controllers = Vec::from_iter(controllers.map(ToString::to_string)).join(",");
        let options = format!("-N {node} --conf-server {controllers}");
        Ok(Self {
            waiter: spawn(&options, &search_path, true)?,
            options,
            search_path,
            started: Instant::now(),
            starts_left: Some(FALSE_STARTS - 1),
        })
    }

    /// An error means that it has never worked here. Once it has, it is restarted for ever.
    pub fn keep_running(&mut self) -> Result<()> {
        if self.waiter.try_wait()?.is_none() {
            self.starts_left = self
                .starts_left
                .filter(|_| self.started.elapsed() < SETTLED);
            return Ok(());
        }
        let words = files::log_tail(LOG);
        if self.starts_left == Some(0) {
            bail!("slurmd ended: {words}");
        }
        tracing::warn!("slurmd ended: {words}. Starting it again");
        self.waiter = spawn(&self.options, &self.search_path, self.starts_left.is_some())?;
        self.starts_left = self.starts_left.map(|left| left - 1);
        self.started = Instant::now();
        Ok(())
    }
}

/// slurmctld ignores a node whose boot predates the request for it. `-b` says that it has just
/// booted, which on a restart would end the node's jobs.
fn spawn(options: &str, search_path: &str, booting: bool) -> Result<Child> {
    let options = format!("{options}{}", if booting { " -b" } else { "" });
    let environment = format!("OPTIONS={options:?}\nPATH={search_path:?}\n");
    files::replace(ENVIRONMENT, environment + &key::for_slurmd(), 0o644)?;
    File::create(LOG)?;
    let waiter = units::systemctl(&["start", "--wait"], units::SLURMD).spawn();
    waiter.context("cannot run systemctl")
}

impl Drop for Slurmd {
    fn drop(&mut self) {
        if let Ok(None) = self.waiter.try_wait() {
            let _ = units::systemctl(&["kill", "--signal=KILL"], units::SLURMD).status();
            let _ = self.waiter.wait();
        }
    }
}
