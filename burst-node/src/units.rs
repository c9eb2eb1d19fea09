//! Has systemd start the units, which give each daemon its own cgroup and limits, and power off.

use std::process::Command;

use anyhow::{Context, Result, ensure};

pub const BOOTED: &str = "azburst-booted.target";
pub const BURST_NODE: &str = "burst-node.service";
pub const MUNGED: &str = "azburst-munged.service";
pub const SLURMD: &str = "azburst-slurmd.service";

pub fn systemctl(verb: &[&str], unit: &str) -> Command {
    let mut command = Command::new("systemctl");
    command.args(verb).arg(unit);
    command
}

pub fn start(unit: &str) -> Result<()> {
    run(&mut systemctl(&["start"], unit)).with_context(|| format!("cannot start {unit}"))
}

pub fn power_off() -> Result<()> {
    run(Command::new("systemctl").arg("poweroff")).context("cannot power off")
}

fn run(systemctl: &mut Command) -> Result<()> {
    let status = systemctl.status().context("cannot run systemctl")?;
    ensure!(status.success(), "systemctl ended with {status}");
    Ok(())
}
