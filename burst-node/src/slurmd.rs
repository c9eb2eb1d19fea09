//! Runs slurmd's unit, and starts it again if it stops.

use std::fs::File;
use std::process::Child;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use azburst_api::machine::JoinReply;
use azburst_model::Power;
use azburst_policy::NodeName;
use azburst_slurm::Slurm;

use crate::{files, key, units};

/// As the unit has them.
const LOG: &str = "/var/log/azburst-slurmd.log";
const ENVIRONMENT: &str = "/run/azburst/slurmd.env";

/// A slurmd that has lasted this long has had its configuration, and may have jobs.
const SETTLED: Duration = Duration::from_secs(60);
const FALSE_STARTS: u32 = 3;
/// How long slurmd has to register before Slurm is asked whether it has.
const TO_REGISTER: Duration = Duration::from_secs(10);
/// Slurm works a boot's time out from two clocks that both count whole seconds.
const ROUNDING: Duration = Duration::from_secs(2);

/// What slurmd gives as the time of the boot. slurmctld ignores a node that booted before it was asked
/// for, and ends the jobs of one that booted after its last answer.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum BootTime {
    Kernel,
    /// `slurmd -b`. That is the second of its first answer too, so until the node has answered again,
    /// rounding can make a reconfigure look like a reboot.
    Slurmd,
}

impl BootTime {
    /// The kernel's, unless Azure had it running before the VM was asked for.
    pub fn for_a_machine_aged(age: Duration) -> Self {
        let uptime = Duration::from_secs(rustix::system::sysinfo().uptime.unsigned_abs());
        match uptime + ROUNDING < age {
            true => Self::Kernel,
            false => Self::Slurmd,
        }
    }
}

pub struct Slurmd {
    node: NodeName,
    options: String,
    search_path: String,
    boot_time: BootTime,
    /// The `systemctl` that waits for the unit's end.
    waiter: Child,
    started: Instant,
    /// `None` once it has settled.
    starts_left: Option<u32>,
    /// When to ask whether slurmctld has taken the kernel's boot.
    next_look: Option<Instant>,
}

impl Slurmd {
    pub fn start(
        node: &NodeName,
        joined: &JoinReply,
        search_path: String,
        boot_time: BootTime,
    ) -> Result<Self> {
        let controllers = std::iter::once(&joined.controller).chain(&joined.other_controllers);
        let controllers = Vec::from_iter(controllers.map(ToString::to_string)).join(",");
        let options = format!("-N {node} --conf-server {controllers}");
        Ok(Self {
            waiter: spawn(&options, &search_path, boot_time)?,
            node: node.clone(),
            options,
            search_path,
            boot_time,
            started: Instant::now(),
            starts_left: Some(FALSE_STARTS - 1),
            next_look: (boot_time == BootTime::Kernel).then(|| Instant::now() + TO_REGISTER),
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
        if self.starts_left.is_none() {
            self.boot_time = BootTime::Kernel;
        }
        self.starts_left = self.starts_left.map(|left| left - 1);
        self.start_again()
    }

    /// Slurm can have asked for the node a second time since the kernel started: after a repeated
    /// `power_up`, or a crash of slurmctld.
    pub fn restart_if_ignored(&mut self, slurm: &Slurm) -> Result<()> {
        if self.next_look.is_none_or(|time| Instant::now() < time) {
            return Ok(());
        }
        let Ok(nodes) = slurm.nodes() else {
            self.next_look = Some(Instant::now() + TO_REGISTER);
            return Ok(());
        };
        self.next_look = None;
        if (nodes.get(&self.node)).is_some_and(|node| node.power == Power::Starting) {
            tracing::warn!("Slurm still waits for this node to boot. Starting slurmd again");
            self.stop();
            self.boot_time = BootTime::Slurmd;
            self.start_again()?;
        }
        Ok(())
    }

    fn start_again(&mut self) -> Result<()> {
        self.waiter = spawn(&self.options, &self.search_path, self.boot_time)?;
        self.started = Instant::now();
        Ok(())
    }

    fn stop(&mut self) {
        if let Ok(None) = self.waiter.try_wait() {
            let _ = units::systemctl(&["kill", "--signal=KILL"], units::SLURMD).status();
            let _ = self.waiter.wait();
        }
    }
}

fn spawn(options: &str, search_path: &str, boot_time: BootTime) -> Result<Child> {
    let options = match boot_time {
        BootTime::Kernel => options.to_owned(),
        BootTime::Slurmd => format!("{options} -b"),
    };
    let environment = format!("OPTIONS={options:?}\nPATH={search_path:?}\n");
    files::replace(ENVIRONMENT, environment + &key::for_slurmd(), 0o644)?;
    File::create(LOG)?;
    let waiter = units::systemctl(&["start", "--wait"], units::SLURMD).spawn();
    waiter.context("cannot run systemctl")
}

impl Drop for Slurmd {
    fn drop(&mut self) {
        self.stop();
    }
}
